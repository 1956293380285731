//! Running sums.

use ndspace_arena::Result;
use ndspace_cuda::THREADS;

use super::{Cuda, CudaKernel, LaunchGrid};
use crate::backend::{ScratchView, cumsum::CumsumCall};

impl CudaKernel for CumsumCall<'_> {
    fn queue(self, cuda: Cuda, _: ScratchView<'_>) -> Result<()> {
        let Self {
            x,
            dims: [outer, len, inner],
            reverse,
            out,
        } = self;
        // A block reads up to a warp's width of neighbouring lanes at once.
        let most = THREADS / inner.min(32).next_power_of_two();
        let team = LaunchGrid::team_size(len).min(most as u32);
        let parameters = parameters![outer, len, inner, team, reverse, x, out];
        cuda.launch(
            "cumsum",
            x.dtype(),
            LaunchGrid::teams(outer * inner, team),
            parameters,
        )
    }
}
