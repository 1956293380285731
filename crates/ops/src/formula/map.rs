//! The one loop behind every element-wise op.
#![allow(unsafe_code)]

use std::marker::PhantomData;

use crate::simd::{Backend, MAX_LANES, Vector};
use crate::{Dst, Element, Src};

/// Checked operands. Each input is a pointer and a step, so that one loop serves slices,
/// scalars and ops in place.
///
/// Invariant: `out` is writable for `len` elements. An input with step `LANES` is readable
/// for `len` elements, and is `out` or apart from it; one with step 0, for a whole vector.
pub(super) struct Operands<'a, B: Backend, const N: usize> {
    inputs: [*const B::Scalar; N],
    steps: [usize; N],
    out: *mut B::Scalar,
    len: usize,
    borrows: PhantomData<&'a mut [B::Scalar]>,
}

impl<B: Backend, const N: usize> Operands<'_, B, N> {
    /// Checks the operands and lends them to `body`.
    #[inline(always)]
    pub(super) fn with(
        sources: &[Src<'_, B::Scalar>; N],
        mut dst: Dst<'_, B::Scalar>,
        body: impl FnOnce(&Operands<'_, B, N>),
    ) {
        let (len, is_init, out) = (dst.len(), dst.is_init(), dst.as_mut_ptr());
        let mut inputs = [out.cast_const(); N];
        let mut steps = [B::LANES; N];
        let mut splats = [None; N];
        for (i, splat) in splats.iter_mut().enumerate() {
            match sources[i] {
                Src::Slice(slice) => {
                    assert_eq!(slice.len(), len, "an input's length is not the output's");
                    inputs[i] = slice.as_ptr();
                }
                Src::Scalar(value) => {
                    inputs[i] = splat.insert([value; MAX_LANES]).as_ptr();
                    steps[i] = 0;
                }
                Src::Dst => assert!(is_init, "Src::Dst needs Dst::Init"),
            }
        }
        body(&Operands {
            inputs,
            steps,
            out,
            len,
            borrows: PhantomData,
        });
    }

    /// Writes `formula` of the inputs to every element of the output.
    #[inline(always)]
    pub(super) fn map(&self, cpu: B, formula: impl Fn([Vector<B>; N]) -> Vector<B>) {
        cpu.enter(
            #[inline(always)]
            move || {
                let Self {
                    mut inputs,
                    steps,
                    mut out,
                    len,
                    ..
                } = *self;
                // Unlike zero, one is a cheap argument for every formula.
                let fill = Vector::splat(cpu, B::Scalar::ONE);
                let mut values = [fill; N];
                // SAFETY: by the invariant; the counts add up to `len`, and each chunk is
                // read before it is written.
                unsafe {
                    for _ in 0..len / B::LANES {
                        for i in 0..N {
                            values[i] = fill.load(inputs[i], B::LANES);
                            inputs[i] = inputs[i].wrapping_add(steps[i]);
                        }
                        formula(values).store(out, B::LANES);
                        out = out.wrapping_add(B::LANES);
                    }
                    let rest = len % B::LANES;
                    if rest > 0 {
                        for i in 0..N {
                            values[i] = fill.load(inputs[i], rest);
                        }
                        formula(values).store(out, rest);
                    }
                }
            },
        );
    }
}
