//! Optimiser updates, and the passes that clip their gradients. Small tensors share a launch.

use std::slice;

use ndspace_arena::Result;
use ndspace_cuda::{BatchedTensor, TensorBatch};
use ndspace_ops::{self as ops, DType, Element, Reduce};

use super::{
    Cuda, CudaKernel, GpuScratch, Lanes, LaunchGrid, Parameter, float_bits, reduce::reduce_parts,
};
use crate::{
    backend::{
        Output, PlainView, ScratchView,
        optim::{Adam8BitCall, AdamCall, ScaleCall, SgdCall, SquaresCall},
    },
    storage::ElementsMut,
};

/// Queues `kernel` on `targets`, of which there is at least one.
fn update<'a>(
    cuda: Cuda,
    kernel: &'static str,
    constants: &[f64],
    source: Option<PlainView<'_>>,
    targets: impl IntoIterator<Item = Output<'a>>,
) -> Result<()> {
    let (mut tensor, mut dtype) = (BatchedTensor::EMPTY, DType::F32);
    tensor.source = source.map_or(tensor.source, |source| source.address());
    for (address, target) in tensor.targets.iter_mut().zip(targets) {
        (tensor.count, dtype) = (target.len(), target.dtype());
        *address = target.into_address();
    }
    for (bits, &constant) in tensor.constants.iter_mut().zip(constants) {
        *bits = float_bits(dtype, constant);
    }
    cuda.launch_batched(kernel, dtype, tensor)
}

impl CudaKernel for AdamCall<'_> {
    fn queue(self, cuda: Cuda, _: ScratchView<'_>) -> Result<()> {
        let constants = self.step.constants(self.grad.dtype());
        update(cuda, "adam", &constants, Some(self.grad), self.state)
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
        let constants = self.step.constants(self.grad.dtype());
        let kernel = self.velocity.as_ref().map_or("sgd", |_| "momentum");
        let targets = [self.param].into_iter().chain(self.velocity);
        update(cuda, kernel, &constants, Some(self.grad), targets)
    }
}

impl CudaKernel for ScaleCall<'_> {
    fn queue(self, cuda: Cuda, _: ScratchView<'_>) -> Result<()> {
        update(cuda, "scale", &[self.factor], None, [self.x])
    }
}

const _: () = assert!((1 + TensorBatch::MOST_BLOCKS) * size_of::<f64>() <= GpuScratch::BYTES);

/// The scratch holds the total so far, and then the sum of each block of a batch.
impl CudaKernel for SquaresCall<'_, '_> {
    fn queue(self, cuda: Cuda, _: ScratchView<'_>) -> Result<()> {
        let scratch = cuda.0.scratch()?;
        let (total, mut held) = (scratch.address(), 0);
        let mut arrays = self.arrays.filter(|x| x.len() > 0).peekable();
        while let Some(dtype) = arrays.peek().map(PlainView::dtype) {
            let mut batch = TensorBatch::EMPTY;
            while !batch.is_full()
                && let Some(x) = arrays.next()
            {
                batch.push(BatchedTensor {
                    source: x.address(),
                    count: x.len(),
                    ..BatchedTensor::EMPTY
                });
            }
            let (grid, sums) = (batch.grid(), total.offset(held * size_of::<f64>()));
            let parameters = parameters![Parameter::of(&batch), sums];
            cuda.launch("squares", dtype, grid, parameters)?;
            let all = Lanes::whole([1, held + grid.0, 1]);
            reduce_parts(cuda, Reduce::Sum, DType::F64, &all, total, total)?;
            held = 1;
        }
        let mut sum = 0.0f64;
        if held > 0 {
            cuda.read(total, ElementsMut::of(slice::from_mut(&mut sum)))?;
        }
        *self.total += sum;
        Ok(())
    }
}
