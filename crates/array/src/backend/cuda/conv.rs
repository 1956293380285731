//! Convolution and its gradients.

use ndspace_arena::Result;
use ndspace_ops::{ConvPass, Convolution, Reduce, Window};

use super::{Cuda, CudaKernel, GpuScratch, LaunchGrid, Parameter, reduce::reduce_to_parts};
use crate::backend::{ScratchView, conv::ConvCall};

/// `CHANNELS` in `conv.cu`.
const CHANNELS: usize = 8;
/// The weights' gradient is not split into shares of fewer windows than this per thread.
const LEAST_SHARE: usize = 16;

/// `Window` in `window.cuh`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Sliding {
    window: Window,
    output: [usize; 2],
}

impl Sliding {
    pub(super) fn new(&window: &Window) -> Self {
        let output = window.output().expect("the op checks the window");
        Self { window, output }
    }
}

impl CudaKernel for ConvCall<'_> {
    fn queue(self, cuda: Cuda, _: ScratchView<'_>) -> Result<()> {
        let Convolution {
            batch,
            groups,
            inputs,
            outputs,
            ..
        } = *self.conv;
        let sliding = Sliding::new(&self.conv.window);
        let (w, [a, b]) = (Parameter::of(&sliding), self.operands);
        let (dtype, len, out) = (a.dtype(), self.out.len(), self.out.into_address());
        let bundled = |channels: usize| len / channels.max(1) * channels.div_ceil(CHANNELS);
        match self.pass {
            ConvPass::Forward => {
                let grid = LaunchGrid::each(bundled(outputs));
                let parameters =
                    parameters![batch, groups, inputs, outputs, w, a, b, self.bias, out];
                cuda.launch("conv2d", dtype, grid, parameters)
            }
            ConvPass::InputGrad => {
                let grid = LaunchGrid::each(bundled(inputs));
                let parameters = parameters![batch, groups, inputs, outputs, w, a, b, out];
                cuda.launch("conv2d_input_grad", dtype, grid, parameters)
            }
            ConvPass::WeightGrad => {
                let windows = batch * sliding.output[0] * sliding.output[1];
                let team = LaunchGrid::team_size(windows);
                let sum = |parts: usize, to| {
                    let grid = LaunchGrid::teams(parts * bundled(outputs), team);
                    let parameters =
                        parameters![batch, groups, inputs, outputs, w, parts, team, a, b, to];
                    cuda.launch("conv2d_weight_grad", dtype, grid, parameters)
                };
                let room = GpuScratch::BYTES / dtype.size() / len.max(1);
                let parts = (windows / (team as usize * LEAST_SHARE)).min(room);
                if parts <= 1 {
                    return sum(1, out);
                }
                let scratch = cuda.0.scratch()?;
                let partials = scratch.address();
                sum(parts, partials)?;
                reduce_to_parts(cuda, Reduce::Sum, dtype, [1, parts, len], 1, partials, out)
            }
        }
    }
}
