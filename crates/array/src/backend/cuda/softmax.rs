//! Softmax and cross-entropy.

use ndspace_arena::Result;

use super::{Cuda, CudaKernel, LaunchGrid, Parameter, RowTeams};
use crate::backend::{
    ScratchView,
    softmax::{CrossEntropyCall, SoftmaxCall},
};

impl CudaKernel for SoftmaxCall<'_> {
    fn queue(self, cuda: Cuda, _: ScratchView<'_>) -> Result<()> {
        let Self { x, log, out } = self;
        let RowTeams {
            rows,
            cols,
            team,
            grid,
        } = RowTeams::new(x.len(), x.columns());
        let parameters = parameters![rows, cols, team, log, x, out];
        cuda.launch("softmax", x.dtype(), grid, parameters)
    }
}

impl CudaKernel for CrossEntropyCall<'_> {
    fn queue(self, cuda: Cuda, _: ScratchView<'_>) -> Result<()> {
        let (logits, labels, losses, grad) = (self.logits, self.labels, self.losses, self.grad);
        let (rows, cols, dtype) = (labels.len(), logits.columns(), logits.dtype());
        let (team, scale) = (
            LaunchGrid::team_size(cols),
            Parameter::float(dtype, self.scale),
        );
        let grid = LaunchGrid::teams(rows, team);
        // The kernel checks each label.
        cuda.0.checking(|fault| {
            let parameters =
                parameters![rows, cols, team, logits, labels, losses, scale, grad, fault];
            cuda.launch("cross_entropy", dtype, grid, parameters)
        })
    }
}
