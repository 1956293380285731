//! Reductions.

use ndspace_arena::Result;
use ndspace_ops::{self as ops, Extreme, Number, Reduce, reduce_all};

use super::{
    CpuKernel, Output, PlainView, ScratchView,
    strided::read_runs,
    strided_reduce::{reduce, reduce_view},
};
use crate::storage::ElementsMut;

/// Folds all of `x`, of any layout, into `result`, which is one element on the host.
pub(crate) struct FoldCall<'a> {
    pub(crate) how: Reduce,
    pub(crate) x: PlainView<'a>,
    pub(crate) result: ElementsMut<'a>,
}

impl CpuKernel for FoldCall<'_> {
    /// Only the way to the kernel for a contiguous operand is inlined, where its type is known.
    #[inline(always)]
    fn run(self, _: ScratchView<'_>) -> Result<()> {
        let Self { how, x, result } = self;
        if x.layout.is_contiguous() {
            with_number!(x.dtype(), T => result.values::<T>()[0] = reduce_all(how, x.values()));
        } else {
            Self { how, x, result }.run_strided();
        }
        Ok(())
    }
}

impl FoldCall<'_> {
    #[inline(never)]
    fn run_strided(self) {
        let Self { how, x, result } = self;
        with_number!(x.dtype(), T => result.values::<T>()[0] = fold_strided(how, x));
    }
}

fn fold_strided<T: Number>(how: Reduce, x: PlainView<'_>) -> T {
    // Partial results merge like the digits of a binary counter, which keeps a sum pairwise.
    let (mut partials, mut depth, mut parts) = ([T::ZERO; usize::BITS as usize], 0, 0usize);
    let layout = &x.layout.in_memory_order();
    read_runs(PlainView { layout, ..x }, &mut |part| {
        partials[depth] = reduce_all(how, part.values());
        let first = depth - parts.trailing_ones() as usize;
        partials[first] = reduce_all(how, &partials[first..=depth]);
        (depth, parts) = (first + 1, parts + 1);
    });
    reduce_all(how, &partials[..depth])
}

/// Sums the products of `a` and `b` into `result`, which is one element on the host.
pub(crate) struct DotCall<'a> {
    pub(crate) a: PlainView<'a>,
    pub(crate) b: PlainView<'a>,
    pub(crate) result: ElementsMut<'a>,
}

impl CpuKernel for DotCall<'_> {
    fn run(self, _: ScratchView<'_>) -> Result<()> {
        let Self { a, b, result } = self;
        with_float!(a.dtype(), T => result.values::<T>()[0] = ops::dot(a.values(), b.values()));
        Ok(())
    }
}

/// On the CPU, `x` has any layout.
pub(crate) struct ReduceCall<'a> {
    pub(crate) how: Reduce,
    pub(crate) x: PlainView<'a>,
    pub(crate) dims: [usize; 3],
    pub(crate) out: Output<'a>,
}

impl CpuKernel for ReduceCall<'_> {
    fn run(self, _: ScratchView<'_>) -> Result<()> {
        let Self { how, x, dims, out } = self;
        match x.layout.is_contiguous() {
            true => reduce(how, x.elements(), dims, out.buffer),
            false => reduce_view(how, x, dims, out.buffer),
        }
        Ok(())
    }
}

pub(crate) struct ArgReduceCall<'a> {
    pub(crate) how: Extreme,
    pub(crate) x: PlainView<'a>,
    pub(crate) dims: [usize; 3],
    pub(crate) out: Output<'a>,
}

impl CpuKernel for ArgReduceCall<'_> {
    fn run(self, _: ScratchView<'_>) -> Result<()> {
        let Self { how, x, dims, out } = self;
        out.fill(
            |out| with_number!(x.dtype(), T => ops::arg_reduce::<T>(how, x.values(), dims, out)),
        );
        Ok(())
    }
}
