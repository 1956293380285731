//! A bitonic sort of the positions of each whole row.

use ndspace_arena::Result;

use super::{Cuda, CudaKernel, LaunchGrid, RowTeams, target};
use crate::backend::{ScratchSize, ScratchView, sort::ArgSortCall};

/// Runs of this many are sorted by one team. Longer ones take a launch for each step.
const TEAM_RUN: usize = 2048;

impl CudaKernel for ArgSortCall<'_> {
    fn scratch(&self, _: Cuda) -> Result<ScratchSize> {
        Ok(ScratchSize::of::<u32>(self.x.len()))
    }

    fn queue(self, cuda: Cuda, scratch: ScratchView<'_>) -> Result<()> {
        let Self {
            x,
            k,
            descending,
            out,
        } = self;
        let (order, dtype) = (target(scratch.0.expect("the call asked for it")), x.dtype());
        let RowTeams {
            rows, cols, team, ..
        } = RowTeams::new(x.len(), x.columns());
        let padded = cols.next_power_of_two();
        let mut run = padded.min(TEAM_RUN);
        let grid = LaunchGrid::teams(rows * cols.div_ceil(run), team);
        let parameters = parameters![rows, cols, run, team, descending, x, order];
        cuda.launch("sort_runs", dtype, grid, parameters)?;
        while run < cols {
            run *= 2;
            for gap in (0..run.ilog2()).rev().map(|bit| 1usize << bit) {
                let pairs = padded / 2;
                let parameters = parameters![rows, cols, pairs, run, gap, descending, x, order];
                cuda.launch(
                    "sort_step",
                    dtype,
                    LaunchGrid::each(rows * pairs),
                    parameters,
                )?;
            }
        }
        let parameters = parameters![rows, cols, k, order, out];
        cuda.launch("sort_first", dtype, LaunchGrid::each(rows * k), parameters)
    }
}
