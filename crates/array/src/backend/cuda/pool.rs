//! Pooling and its gradients.

use ndspace_arena::Result;
use ndspace_ops::{PoolPass, Window};

use super::{Address, Cuda, CudaKernel, LaunchGrid, Parameter};
use crate::backend::{
    ScratchView,
    pool::{MaxPoolGradCall, PoolCall},
};

/// `Window` in `pool.cu`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Sliding {
    window: Window,
    output: [usize; 2],
}

impl Sliding {
    fn new(&window: &Window) -> Self {
        let output = window.output().expect("the op checks the window");
        Self { window, output }
    }
}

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
