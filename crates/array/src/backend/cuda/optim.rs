//! Optimiser updates.

use ndspace_arena::Result;
use ndspace_ops::{self as ops, Element};

use super::{Cuda, CudaKernel, LaunchGrid, Parameter};
use crate::backend::{
    ScratchView,
    optim::{Adam8BitCall, AdamCall, SgdCall},
};

impl CudaKernel for AdamCall<'_> {
    fn queue(self, cuda: Cuda, _: ScratchView<'_>) -> Result<()> {
        let (grad, [param, m, v]) = (self.grad, self.state);
        with_float!(grad.dtype(), T => {
            let constants = self.step.constants(T::DTYPE).map(T::from_f64);
            let parameters = parameters![grad.len(), Parameter::of(&constants), grad, param, m, v];
            cuda.launch("adam", T::DTYPE, LaunchGrid::each(grad.len()), parameters)
        })
    }
}

impl CudaKernel for Adam8BitCall<'_> {
    fn queue(self, cuda: Cuda, _: ScratchView<'_>) -> Result<()> {
        let (grad, param) = (self.grad, self.param);
        let [[m_codes, m_scales], [v_codes, v_scales]] = self.moments;
        let blocks = grad.len().div_ceil(ops::MOMENT_BLOCK);
        let grid = LaunchGrid::teams(blocks, ops::MOMENT_BLOCK as u32);
        with_float!(grad.dtype(), T => {
            let constants = self.step.constants(T::DTYPE).map(T::from_f64);
            let for_codes = self.step.code_constants(T::DTYPE).map(T::from_f64);
            let parameters = parameters![
                grad.len(), Parameter::of(&constants), Parameter::of(&for_codes),
                grad, param, m_codes, m_scales, v_codes, v_scales
            ];
            cuda.launch("adam_8bit", T::DTYPE, grid, parameters)
        })
    }
}

impl CudaKernel for SgdCall<'_> {
    fn queue(self, cuda: Cuda, _: ScratchView<'_>) -> Result<()> {
        let (grad, param, velocity) = (self.grad, self.param, self.velocity);
        with_float!(grad.dtype(), T => {
            let constants = self.step.constants(T::DTYPE).map(T::from_f64);
            let parameters = parameters![grad.len(), Parameter::of(&constants), grad, param, velocity];
            cuda.launch("sgd", T::DTYPE, LaunchGrid::each(grad.len()), parameters)
        })
    }
}
