//! The one loop behind every element-wise op.
#![allow(unsafe_code)]

use std::marker::PhantomData;

use crate::simd::{MAX_LANES, Simd, Vector, enter};
use crate::{Dst, Element, Src};

/// Checked operands. Each input is a pointer and a step, so that one loop serves slices,
/// scalars and ops in place.
///
/// Invariant: `out` is writable for `len` elements. An input with step `LANES` is readable
/// for `len` elements, and is `out` or apart from it; one with step 0, for a whole vector.
pub(super) struct Operands<'a, S: Simd, const N: usize> {
    inputs: [*const S::Scalar; N],
    steps: [usize; N],
    out: *mut S::Scalar,
    len: usize,
    borrows: PhantomData<&'a mut [S::Scalar]>,
}

impl<S: Simd, const N: usize> Operands<'_, S, N> {
    /// Checks the operands and lends them to `body`, which maps them.
    #[inline(always)]
    pub(super) fn with(
        cpu: S,
        sources: &[Src<'_, S::Scalar>; N],
        mut dst: Dst<'_, S::Scalar>,
        body: impl Fn(&Operands<'_, S, N>),
    ) {
        let (len, is_init, out) = (dst.len(), dst.is_init(), dst.as_mut_ptr());
        let mut inputs = [out.cast_const(); N];
        let mut steps = [S::LANES; N];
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
        let operands = Operands::<S, N> {
            inputs,
            steps,
            out,
            len,
            borrows: PhantomData,
        };
        if const { !S::UNROLLED } && !len.is_multiple_of(S::LANES) {
            operands.pad_the_end(cpu, &body);
        } else {
            body(&operands);
        }
    }

    /// Writes `formula` of the inputs to the output. Unless [`Simd::UNROLLED`], it leaves out the
    /// elements after the last whole vector.
    #[inline(always)]
    pub(super) fn map(&self, cpu: S, formula: impl Fn([Vector<S>; N]) -> Vector<S>) {
        let Self {
            mut inputs,
            steps,
            mut out,
            len,
            ..
        } = *self;
        let fill = Self::fill(cpu);
        let mut values = [fill; N];
        // SAFETY: by the invariant; the counts add up to at most `len`, and each chunk is
        // read before it is written.
        unsafe {
            for _ in 0..len / S::LANES {
                for i in 0..N {
                    values[i] = fill.load(inputs[i], S::LANES);
                    inputs[i] = inputs[i].wrapping_add(steps[i]);
                }
                formula(values).store(out, S::LANES);
                out = out.wrapping_add(S::LANES);
            }
            if const { S::UNROLLED } {
                let rest = len % S::LANES;
                if rest > 0 {
                    for i in 0..N {
                        values[i] = fill.load(inputs[i], rest);
                    }
                    formula(values).store(out, rest);
                }
            }
        }
    }

    /// Lends `body` these operands, and then a padded copy of what follows their last whole vector.
    fn pad_the_end(&self, cpu: S, body: &dyn Fn(&Operands<'_, S, N>)) {
        enter!(S, cpu, {
            let (vectors, rest) = (self.len / S::LANES, self.len % S::LANES);
            if vectors > 0 {
                body(self);
            }
            let (mut values, mut result) = ([Self::fill(cpu); N], Self::fill(cpu));
            let mut inputs = self.inputs;
            // SAFETY: by the invariant, `rest` elements follow the whole vectors. The copy keeps the
            // invariant, since a vector is laid out as its lanes.
            unsafe {
                for (i, value) in values.iter_mut().enumerate() {
                    *value = value.load(inputs[i].add(vectors * self.steps[i]), rest);
                    inputs[i] = std::ptr::from_ref(value).cast();
                }
                let out = (&raw mut result).cast();
                body(&Operands {
                    inputs,
                    out,
                    len: S::LANES,
                    ..*self
                });
                result.store(self.out.add(vectors * S::LANES), rest);
            }
        });
    }

    /// The value of spare lanes. Unlike zero, one is a cheap argument for every formula.
    #[inline(always)]
    fn fill(cpu: S) -> Vector<S> {
        Vector::splat(cpu, S::Scalar::ONE)
    }
}

/// [`Operands::map`], in a function that a profile shows under `$name`.
macro_rules! named_map {
    ($name:ident, $cpu:expr, $operands:expr, $formula:expr) => {{
        mod $name {
            use $crate::formula::map::Operands;
            use $crate::simd::{Simd, Vector, enter};

            #[inline(always)]
            pub(super) fn map<S: Simd, const N: usize>(
                cpu: S,
                operands: &Operands<'_, S, N>,
                formula: impl Fn([Vector<S>; N]) -> Vector<S>,
            ) {
                enter!(S, cpu, operands.map(cpu, formula))
            }
        }
        $name::map(
            $cpu,
            $operands,
            #[inline(always)]
            $formula,
        )
    }};
}
pub(super) use named_map;
