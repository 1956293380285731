//! Picking and adding with an index for each element. The kernels check each index.

use ndspace_arena::Result;

use super::{Cuda, CudaKernel, LaunchGrid, gather::launch_scatter};
use crate::backend::{
    ScratchView,
    along_axis::{GatherAlongCall, ScatterAlongCall},
};

impl CudaKernel for GatherAlongCall<'_> {
    fn queue(self, cuda: Cuda, _: ScratchView<'_>) -> Result<()> {
        let Self {
            x,
            dims: [outer, len, inner],
            picks,
            indices,
            out,
        } = self;
        let grid = LaunchGrid::each(indices.len());
        cuda.0.checking(|fault| {
            let parameters = parameters![outer, len, inner, picks, indices, x, out, fault];
            cuda.launch("gather_along", x.dtype(), grid, parameters)
        })
    }
}

impl CudaKernel for ScatterAlongCall<'_> {
    fn queue(self, cuda: Cuda, _: ScratchView<'_>) -> Result<()> {
        let inputs = [self.indices, self.x];
        launch_scatter(
            cuda,
            "scatter_along",
            self.dims,
            self.picks,
            inputs,
            self.out,
        )
    }
}
