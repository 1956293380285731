//! Picking by index, for whole rows or for each element. The kernels check each index.

use ndspace_arena::Result;

use super::{Cuda, CudaKernel, LaunchGrid, PACK, moved_as};
use crate::backend::{ScratchView, along_axis::GatherAlongCall, gather::GatherCall};

impl CudaKernel for GatherCall<'_> {
    fn queue(self, cuda: Cuda, _: ScratchView<'_>) -> Result<()> {
        let (x, [outer, len, inner], indices, out) = (self.x, self.dims, self.indices, self.out);
        let grid = LaunchGrid::each(out.len() / inner.max(1) * inner.div_ceil(PACK));
        cuda.0.checking(|fault| {
            let parameters = parameters![outer, len, inner, indices.len(), indices, x, out, fault];
            cuda.launch("gather", moved_as(x.dtype()), grid, parameters)
        })
    }
}

impl CudaKernel for GatherAlongCall<'_> {
    fn queue(self, cuda: Cuda, _: ScratchView<'_>) -> Result<()> {
        let (x, [outer, len, inner], indices, out) = (self.x, self.dims, self.indices, self.out);
        let grid = LaunchGrid::each(indices.len());
        cuda.0.checking(|fault| {
            let parameters = parameters![outer, len, inner, self.picks, indices, x, out, fault];
            cuda.launch("gather_along", moved_as(x.dtype()), grid, parameters)
        })
    }
}
