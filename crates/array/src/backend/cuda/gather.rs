//! Picking rows by index, and adding to them. The kernels check each index.

use ndspace_arena::Result;

use super::{Cuda, CudaKernel, LaunchGrid};
use crate::backend::{
    Output, PlainView, ScratchView,
    gather::{GatherCall, ScatterAddCall},
};

impl CudaKernel for GatherCall<'_> {
    fn queue(self, cuda: Cuda, _: ScratchView<'_>) -> Result<()> {
        let (x, [outer, len, inner], indices, out) = (self.x, self.dims, self.indices, self.out);
        let grid = LaunchGrid::each(out.len());
        cuda.0.checking(|fault| {
            let parameters = parameters![outer, len, inner, indices.len(), indices, x, out, fault];
            cuda.launch("gather", x.dtype(), grid, parameters)
        })
    }
}

impl CudaKernel for ScatterAddCall<'_> {
    fn queue(self, cuda: Cuda, _: ScratchView<'_>) -> Result<()> {
        let (inputs, picks) = ([self.indices, self.x], self.indices.len());
        launch_scatter(cuda, "scatter_add", self.dims, picks, inputs, self.out)
    }
}

/// Launches a `kernel` that adds `picks` values to each lane of `out`.
pub(super) fn launch_scatter(
    cuda: Cuda,
    kernel: &'static str,
    [outer, len, inner]: [usize; 3],
    picks: usize,
    [indices, x]: [PlainView<'_>; 2],
    out: Output<'_>,
) -> Result<()> {
    // Each share reads every index of its lane, so more would cost more than they gain.
    const MOST_SHARES: usize = 64;
    let shares = len.min(picks).min(MOST_SHARES).next_power_of_two();
    let grid = LaunchGrid::each(x.len().min(outer * inner) * shares);
    cuda.0.checking(|fault| {
        let shares = shares as u32;
        let parameters = parameters![outer, len, inner, picks, shares, indices, x, out, fault];
        cuda.launch(kernel, x.dtype(), grid, parameters)
    })
}
