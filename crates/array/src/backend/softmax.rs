//! Softmax and cross-entropy.

use ndspace_arena::Result;
use ndspace_ops::{self as ops, BadLabel, Float};

use super::{CpuKernel, Output, PlainView, ScratchView};
use crate::bail;

/// Along the last axis.
pub(crate) struct SoftmaxCall<'a> {
    pub(crate) x: PlainView<'a>,
    pub(crate) log: bool,
    pub(crate) out: Output<'a>,
}

impl CpuKernel for SoftmaxCall<'_> {
    fn run(self, _: ScratchView<'_>) -> Result<()> {
        let Self { x, log, out } = self;
        with_float!(x.dtype(), T => {
            let kernel = if log { ops::log_softmax::<T> } else { ops::softmax };
            out.fill(|out| kernel(x.values(), x.columns(), out));
        });
        Ok(())
    }
}

/// Along any other axis. Only the CPU takes it.
pub(crate) struct ColumnSoftmaxCall<'a> {
    pub(crate) x: PlainView<'a>,
    pub(crate) dims: [usize; 3],
    pub(crate) log: bool,
    pub(crate) out: Output<'a>,
}

impl CpuKernel for ColumnSoftmaxCall<'_> {
    fn run(self, _: ScratchView<'_>) -> Result<()> {
        let Self { x, dims, log, out } = self;
        with_float!(x.dtype(), T => out.fill(|out| ops::softmax_columns::<T>(x.values(), dims, log, out)));
        Ok(())
    }
}

#[cfg(feature = "cuda")]
impl super::CudaKernel for ColumnSoftmaxCall<'_> {
    fn queue(self, cuda: super::cuda::Cuda, _: ScratchView<'_>) -> Result<()> {
        Err(cuda.needs_host())
    }
}

/// The loss of each row, and `scale` times its gradient. A label out of range is an error.
pub(crate) struct CrossEntropyCall<'a> {
    pub(crate) logits: PlainView<'a>,
    pub(crate) labels: PlainView<'a>,
    pub(crate) scale: f64,
    pub(crate) losses: Output<'a>,
    pub(crate) grad: Option<Output<'a>>,
}

impl CpuKernel for CrossEntropyCall<'_> {
    fn run(self, _: ScratchView<'_>) -> Result<()> {
        let classes = self.logits.columns();
        with_float!(self.logits.dtype(), T => self.run_as::<T>())
            .or_else(|bad| refuse(bad, classes))
    }
}

pub(super) fn refuse(BadLabel { label, row }: BadLabel, classes: usize) -> Result<()> {
    bail!(
        Index,
        "cross_entropy: label {label} in row {row} is out of range for {classes} classes; labels count from 0"
    )
}

impl CrossEntropyCall<'_> {
    fn run_as<T: Float>(self) -> Result<(), BadLabel> {
        let (losses, losses_receipt) = self.losses.buffer.slots::<T>();
        let (grad, grad_receipt) = self.grad.map(|grad| grad.buffer.slots()).unzip();
        let grad = grad.map(|grad| (T::from_f64(self.scale), grad));
        let (logits, classes) = (self.logits.values(), self.logits.columns());
        let (losses, grad) =
            ops::cross_entropy(logits, classes, self.labels.values(), losses, grad)?;
        losses_receipt.accept(losses);
        if let Some((receipt, grad)) = grad_receipt.zip(grad) {
            receipt.accept(grad);
        }
        Ok(())
    }
}
