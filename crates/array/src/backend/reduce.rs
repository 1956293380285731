//! Reductions.

use ndspace_arena::Result;
use ndspace_ops::{self as ops, Extreme, Number, Reduce, reduce_all};

use super::{CpuKernel, Output, PlainView, ScratchView, strided::read_runs};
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

pub(crate) struct ReduceCall<'a> {
    pub(crate) how: Reduce,
    pub(crate) x: PlainView<'a>,
    pub(crate) dims: [usize; 3],
    pub(crate) out: Output<'a>,
}

impl CpuKernel for ReduceCall<'_> {
    fn run(self, _: ScratchView<'_>) -> Result<()> {
        let Self { how, x, dims, out } = self;
        with_number!(x.dtype(), T => out.fill(|out| ops::reduce::<T>(how, x.values(), dims, out)));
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

/// A long reduction takes two passes, through the GPU's own scratch memory.
#[cfg(feature = "cuda")]
pub(super) mod cuda {
    use ndspace_cuda::THREADS;
    use ndspace_ops::DType;

    use super::*;
    use crate::{
        backend::cuda::{Address, Cuda, CudaKernel, GpuScratch, LaunchGrid, Walk},
        geometry::{Layout, Shape},
    };

    /// Work is not split into shares of fewer values than this per thread.
    const LEAST_SHARE: usize = 16;
    const MOST_PARTS: usize = 1024;
    const _: () = assert!((1 + MOST_PARTS) * size_of::<f64>() <= GpuScratch::BYTES);

    impl CudaKernel for FoldCall<'_> {
        fn queue(self, cuda: Cuda, _: ScratchView<'_>) -> Result<()> {
            let (x, layout) = (self.x, &self.x.layout.in_memory_order());
            fold(cuda, self.how, PlainView { layout, ..x }, None, self.result)
        }
    }

    impl CudaKernel for DotCall<'_> {
        fn queue(self, cuda: Cuda, _: ScratchView<'_>) -> Result<()> {
            fold(cuda, Reduce::Sum, self.a, Some(self.b), self.result)
        }
    }

    /// Folds the elements of `a`, or their products with those of `b`.
    fn fold(
        cuda: Cuda,
        how: Reduce,
        a: PlainView<'_>,
        b: Option<PlainView<'_>>,
        result: ElementsMut<'_>,
    ) -> Result<()> {
        let (how, dtype) = (how as u32, a.dtype());
        assert!((result.len(), result.dtype()) == (1, dtype));
        let layouts = [Some(a.layout), Some(b.unwrap_or(a).layout), None, None];
        let walk = Walk::new(a.shape(), layouts);
        let parts = (walk.count.div_ceil(THREADS * LEAST_SHARE)).clamp(1, MOST_PARTS);
        let scratch = cuda.0.scratch()?;
        let (total, partials) = (scratch.address(), scratch.address().offset(dtype.size()));
        let first_pass = parameters![how, &walk, a, b, if parts > 1 { partials } else { total }];
        cuda.launch("fold", dtype, LaunchGrid(parts), first_pass)?;
        if parts > 1 {
            let row = Layout::row_major(&Shape::new("fold", &[parts])?);
            let walk = Walk::new(row.shape(), [Some(&row), None, None, None]);
            let second_pass = parameters![how, &walk, partials, Address::NULL, total];
            cuda.launch("fold", dtype, LaunchGrid(1), second_pass)?;
        }
        cuda.read(total, result)
    }

    impl CudaKernel for ReduceCall<'_> {
        fn queue(self, cuda: Cuda, _: ScratchView<'_>) -> Result<()> {
            let Self { how, x, dims, out } = self;
            reduce(cuda, how, x.dtype(), dims, x.address(), out.into_address())
        }
    }

    pub(in crate::backend) fn reduce(
        cuda: Cuda,
        how: Reduce,
        dtype: DType,
        dims @ [outer, len, inner]: [usize; 3],
        from: Address,
        to: Address,
    ) -> Result<()> {
        let room = GpuScratch::BYTES / dtype.size() / (outer * inner).max(1);
        let shares = len / (team_size(len, inner) as usize * LEAST_SHARE);
        let parts = shares.min(room).min(MOST_PARTS);
        if parts <= 1 {
            return reduce_to_parts(cuda, how, dtype, dims, 1, from, to);
        }
        let scratch = cuda.0.scratch()?;
        let partials = scratch.address();
        reduce_to_parts(cuda, how, dtype, dims, parts, from, partials)?;
        reduce_to_parts(cuda, how, dtype, [outer, parts, inner], 1, partials, to)
    }

    /// One pass, from `[outer, len, inner]` to `[outer, parts, inner]`.
    pub(in crate::backend) fn reduce_to_parts(
        cuda: Cuda,
        how: Reduce,
        dtype: DType,
        [outer, len, inner]: [usize; 3],
        parts: usize,
        from: Address,
        to: Address,
    ) -> Result<()> {
        let team = team_size(len, inner);
        let grid = LaunchGrid::teams(outer * parts * inner, team);
        let parameters = parameters![how as u32, outer, len, inner, parts, team, from, to];
        cuda.launch("reduce", dtype, grid, parameters)
    }

    impl CudaKernel for ArgReduceCall<'_> {
        fn queue(self, cuda: Cuda, _: ScratchView<'_>) -> Result<()> {
            let Self { how, x, dims, out } = self;
            let [outer, len, inner] = dims;
            let team = team_size(len, inner);
            let grid = LaunchGrid::teams(outer * inner, team);
            let parameters = parameters![how as u32, outer, len, inner, team, x, out];
            cuda.launch("arg_reduce", x.dtype(), grid, parameters)
        }
    }

    /// How many threads reduce each of the columns of `[len, inner]`.
    fn team_size(len: usize, inner: usize) -> u32 {
        // A block reads up to a warp's width of neighbouring columns at once.
        let columns = inner.clamp(1, 32).next_power_of_two();
        LaunchGrid::team_size(len).min((THREADS / columns) as u32)
    }
}
