//! A long reduction takes two passes, through the GPU's own scratch memory.

use ndspace_arena::Result;
use ndspace_cuda::THREADS;
use ndspace_ops::{DType, Reduce};

use super::{Address, Cuda, CudaKernel, GpuScratch, LaunchGrid, Walk};
use crate::{
    backend::{
        PlainView, ScratchView,
        reduce::{ArgReduceCall, DotCall, FoldCall, ReduceCall},
    },
    geometry::{Layout, Shape},
    storage::ElementsMut,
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

pub(super) fn reduce(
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
pub(super) fn reduce_to_parts(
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
