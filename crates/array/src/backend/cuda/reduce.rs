//! Reductions. A long one takes two passes, through the GPU's own scratch memory.

use ndspace_arena::Result;
use ndspace_cuda::THREADS;
use ndspace_ops::{DType, Extreme, Reduce};

use super::{Address, Cuda, CudaKernel, GpuScratch, Lanes, LaunchGrid, PackedWalk};
use crate::{
    backend::{
        PlainView, ScratchView,
        reduce::{ArgReduceCall, DotCall, FoldCall, ReduceCall},
    },
    storage::ElementsMut,
};

/// A whole array is not split into shares of fewer packs than this per thread.
const LEAST_SHARE: usize = 4;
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

/// Folds the elements of `a`, or sums their products with those of `b`.
fn fold(
    cuda: Cuda,
    how: Reduce,
    a: PlainView<'_>,
    b: Option<PlainView<'_>>,
    result: ElementsMut<'_>,
) -> Result<()> {
    let dtype = a.dtype();
    assert!(how != Reduce::Mean && (result.len(), result.dtype()) == (1, dtype));
    let walk = PackedWalk::new(a.shape(), [Some(a.layout), b.map(|b| b.layout)]);
    let parts = (walk.count.div_ceil(THREADS * LEAST_SHARE)).clamp(1, MOST_PARTS);
    let scratch = cuda.0.scratch()?;
    let (total, partials) = (scratch.address(), scratch.address().offset(dtype.size()));
    let to = if parts > 1 { partials } else { total };
    let parameters = parameters![how as u32, &walk, a, b, to];
    cuda.launch("fold", dtype, LaunchGrid(parts), parameters)?;
    if parts > 1 {
        let partial = Lanes::whole([1, parts, 1]);
        reduce_parts(cuda, how, dtype, &partial, partials, total)?;
    }
    cuda.read(total, result)
}

impl CudaKernel for ReduceCall<'_> {
    fn queue(self, cuda: Cuda, _: ScratchView<'_>) -> Result<()> {
        let (dtype, x, out) = (self.x.dtype(), self.x.address(), self.out.into_address());
        Lanes::cut(self.dims, dtype.size()).fold(cuda, |lanes, from, to| {
            let (from, to) = (from.unwrap_or(x), to.unwrap_or(out));
            reduce_parts(cuda, self.how, dtype, lanes, from, to)
        })
    }
}

/// One launch, which gives a result for each part of `lanes`.
pub(super) fn reduce_parts(
    cuda: Cuda,
    how: Reduce,
    dtype: DType,
    lanes: &Lanes,
    from: Address,
    to: Address,
) -> Result<()> {
    let parameters = parameters![how as u32, lanes, from, to];
    cuda.launch("reduce", dtype, lanes.grid(), parameters)
}

impl CudaKernel for ArgReduceCall<'_> {
    fn queue(self, cuda: Cuda, _: ScratchView<'_>) -> Result<()> {
        let (x, out) = (self.x, self.out.into_address());
        let is_max = matches!(self.how, Extreme::Max);
        let candidate_bytes = 2 * x.dtype().size().max(size_of::<u32>());
        Lanes::cut(self.dims, candidate_bytes).fold(cuda, |lanes, from, to| {
            let parameters = parameters![is_max, lanes, x, from, to, out];
            cuda.launch("arg_reduce", x.dtype(), lanes.grid(), parameters)
        })
    }
}
