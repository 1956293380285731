//! Pooling and its gradients.

use ndspace_arena::Result;
use ndspace_ops::PoolPass;

use super::{Address, Cuda, CudaKernel, LaunchGrid, Parameter, conv::Sliding};
use crate::backend::{
    ScratchView,
    pool::{MaxPoolGradCall, PoolCall},
};

impl CudaKernel for PoolCall<'_> {
    fn queue(self, cuda: Cuda, _: ScratchView<'_>) -> Result<()> {
        let (sliding, from, count) = (Sliding::new(self.window), self.from, self.out.len());
        let (w, grid) = (Parameter::of(&sliding), LaunchGrid::each(count));
        if self.pass == PoolPass::MeanGrad {
            let parameters = parameters![count, w, from, Address::NULL, self.out];
            cuda.launch("pool2d_grad", from.dtype(), grid, parameters)
        } else {
            let is_mean = self.pass == PoolPass::Mean;
            let parameters = parameters![count, w, is_mean, from, self.out, self.winners];
            cuda.launch("pool2d", from.dtype(), grid, parameters)
        }
    }
}

impl CudaKernel for MaxPoolGradCall<'_> {
    fn queue(self, cuda: Cuda, _: ScratchView<'_>) -> Result<()> {
        let (sliding, dy, count) = (Sliding::new(self.window), self.dy, self.dx.len());
        // The kernel only compares with the winners, so they need no check.
        let parameters = parameters![count, Parameter::of(&sliding), dy, self.winners, self.dx];
        cuda.launch(
            "pool2d_grad",
            dy.dtype(),
            LaunchGrid::each(count),
            parameters,
        )
    }
}
