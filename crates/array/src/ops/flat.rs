//! The fast path for a small element-wise op whose operands a kernel can read as they lie.
//!
//! It is the only work that does not become a call. Most of it is inlined into the op, where the
//! kind of each operand is known.

use std::{array, mem, ptr};

use ndspace_arena::{Result, raw::Home};
use ndspace_ops::{Dst, Element, Formula, Src};

use super::operand::Arg;
use crate::{Array, context::OpContext, geometry::Shape, storage::Storage};

/// Beyond this many elements, making a call costs about a hundredth of the work or less.
const MAX_LEN: usize = 1 << 16;
/// This loop is compiled in the user's crate, perhaps without optimisation.
const MAX_FILLED: usize = 64;

/// Operands whose arrays are small, on the CPU, contiguous, and of the first one's shape or without axes.
#[derive(Clone, Copy)]
pub(super) struct Flat<'s> {
    /// Where the result goes.
    home: Home<'s>,
    rank: usize,
    len: usize,
}

impl<'s> Flat<'s> {
    #[inline(always)]
    pub(super) fn of<T: Element, const N: usize>(args: &[Arg<'_, 's, T>; N]) -> Option<Self> {
        let first = first_array(args);
        let (mut home, mut is_flat) = (first.home, true);
        unrolled::<N>(
            #[inline(always)]
            |at| {
                if let Some(array) = args[at].array() {
                    let fits = ptr::eq(array, first) || array.dims() == first.dims();
                    is_flat &= fits || array.ndim() == 0;
                    is_flat &= array.is_contiguous() && array.is_on_host();
                    home = home.newest(array.home);
                }
            },
        );
        let (rank, len) = (first.ndim(), first.len());
        (is_flat && len <= MAX_LEN).then_some(Self { home, rank, len })
    }

    /// Applies `formula`, over an owned operand if one can hold the result.
    #[inline(always)]
    #[track_caller]
    pub(super) fn apply<T: Element, const N: usize>(
        self,
        formula: impl Formula<T, N>,
        args: &mut [Arg<'_, 's, T>; N],
    ) -> Result<Array<'s, T>> {
        let mut reused = None;
        unrolled::<N>(
            #[inline(always)]
            |at| {
                if let (None, Arg::Owned(array)) = (reused, &args[at])
                    && array.ndim() == self.rank
                    && array.can_be_reused(self.home)
                {
                    reused = Some(at);
                }
            },
        );
        let Some(at) = reused else {
            let layout = &first_array(args).layout;
            return Ok(Array {
                storage: store(formula, self.sources(args), self, layout.shape())?,
                home: self.home,
                layout: layout.rewound(),
            });
        };
        let Arg::Owned(mut result) = mem::replace(&mut args[at], Arg::Scalar(T::ZERO)) else {
            unreachable!()
        };
        let mut srcs = self.sources(args);
        srcs[at] = Src::Dst;
        let writer = result.storage.writer().expect("the buffer is not shared");
        let values = &mut writer.host()?[result.layout.offset()..][..self.len];
        formula.run(srcs, Dst::Init(values));
        result.home = self.home;
        Ok(result)
    }

    /// Overwrites `array` with `formula` of itself and `rhs`, if both are flat and no copy is needed.
    #[inline(always)]
    pub(super) fn try_update<T: Element>(
        formula: impl Formula<T, 2>,
        array: &mut Array<'s, T>,
        rhs: &Arg<'_, '_, T>,
    ) -> bool {
        let (home, rank, len) = (array.home, array.ndim(), array.len());
        let is_flat = |x: &Array<'_, T>| x.is_contiguous() && x.is_on_host();
        let fits = |x: &Array<'_, T>| is_flat(x) && (x.dims() == array.dims() || x.ndim() == 0);
        if len > MAX_LEN || !is_flat(array) || !rhs.array().is_none_or(fits) {
            return false;
        }
        let Some(writer) = array.storage.writer() else {
            return false;
        };
        let values = &mut writer.elements_mut().values()[array.layout.offset()..][..len];
        let [rhs] = Self { home, rank, len }.sources(array::from_ref(rhs));
        formula.run([Src::Dst, rhs], Dst::Init(values));
        true
    }

    #[inline(always)]
    fn sources<'a, T: Element, const N: usize>(
        self,
        args: &'a [Arg<'_, '_, T>; N],
    ) -> [Src<'a, T>; N] {
        let mut srcs = [Src::Dst; N];
        unrolled::<N>(
            #[inline(always)]
            |at| {
                srcs[at] = match &args[at] {
                    Arg::Owned(array) => self.source(array),
                    Arg::Borrowed(array) => self.source(array),
                    Arg::Scalar(value) => Src::Scalar(*value),
                }
            },
        );
        srcs
    }

    #[inline(always)]
    fn source<'a, T: Element>(self, array: &'a Array<'_, T>) -> Src<'a, T> {
        let values = array.storage.host().expect("it is on the CPU");
        let values = &values[array.layout.offset()..];
        if array.ndim() == self.rank {
            Src::Slice(&values[..self.len])
        } else {
            Src::Scalar(values[0])
        }
    }
}

/// A small array of one value on the CPU, or `None` for any other.
#[inline(always)]
pub(crate) fn full<'s, T: Element>(
    context: &OpContext<'s>,
    shape: &Shape,
    value: T,
) -> Option<Result<Array<'s, T>>> {
    (context.device.is_cpu() && shape.size() <= MAX_FILLED).then(|| {
        context.compute(shape, |out| {
            out.buffer.write_each(|_| value);
            Ok(())
        })
    })
}

/// Overwrites `array` with `from` if both are flat and of one shape, and says whether it did.
#[inline(always)]
pub(crate) fn try_assign<T: Element>(array: &mut Array<'_, T>, from: &Array<'_, T>) -> bool {
    let (len, is_flat) = (array.len(), |x: &Array<'_, T>| {
        x.is_contiguous() && x.is_on_host()
    });
    if len > MAX_LEN || array.dims() != from.dims() || !is_flat(array) || !is_flat(from) {
        return false;
    }
    let Some(writer) = array.storage.writer() else {
        return false;
    };
    let values = &from.storage.elements().values::<T>()[from.layout.offset()..][..len];
    writer.elements_mut().values()[array.layout.offset()..][..len].copy_from_slice(values);
    true
}

/// Visits `0..N`. A loop would be unrolled too late for the operands' kinds to fold away.
#[inline(always)]
fn unrolled<const N: usize>(mut visit: impl FnMut(usize)) {
    const { assert!(matches!(N, 1..=3)) };
    visit(0);
    if N > 1 {
        visit(1);
    }
    if N > 2 {
        visit(2);
    }
}

#[inline(always)]
fn first_array<'a, 's, T: Element, const N: usize>(
    args: &'a [Arg<'_, 's, T>; N],
) -> &'a Array<'s, T> {
    let mut first = None;
    unrolled::<N>(
        #[inline(always)]
        |at| first = first.or(args[at].array()),
    );
    first.expect("an operand is an array")
}

/// Its result fits two registers, so the array around it is built only once.
#[inline]
#[track_caller]
fn store<'s, T: Element, const N: usize>(
    formula: impl Formula<T, N>,
    srcs: [Src<'_, T>; N],
    Flat { home, len, .. }: Flat<'s>,
    shape: &Shape,
) -> Result<Storage<'s, T>> {
    let fresh = OpContext::on_host(formula.name(), home).allocate_counted(shape, len, T::DTYPE)?;
    let filled = fresh.fill(
        #[inline(always)]
        |room| {
            // This lets the optimiser drop the kernel's path for several threads.
            assert!(room.len() <= MAX_LEN);
            room.fill(|slots| formula.run(srcs, Dst::Uninit(slots)));
            Ok(())
        },
    );
    Ok(filled?.0)
}
