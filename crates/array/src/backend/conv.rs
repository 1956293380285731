//! Convolution and its gradients.

use ndspace_arena::Result;
use ndspace_ops::{self as ops, ConvPass, Convolution};

use super::{CpuKernel, Output, PlainView, ScratchSize, ScratchView};

/// `conv2d` of `ndspace-ops`, which says what each pass's operands are. Neither is empty.
pub(crate) struct ConvCall<'a> {
    pub(crate) conv: &'a Convolution,
    pub(crate) pass: ConvPass,
    pub(crate) operands: [PlainView<'a>; 2],
    pub(crate) bias: Option<PlainView<'a>>,
    pub(crate) out: Output<'a>,
}

impl CpuKernel for ConvCall<'_> {
    fn scratch(&self) -> ScratchSize {
        with_float!(self.out.dtype(), T => {
            ScratchSize::of::<T>(ops::conv2d_scratch::<T>(self.conv, self.pass))
        })
    }

    fn run(self, scratch: ScratchView<'_>) -> Result<()> {
        with_float!(self.out.dtype(), T => {
            let operands = self.operands.map(|operand| operand.values::<T>());
            let (bias, scratch) = (self.bias.as_ref().map(PlainView::values), scratch.slots());
            self.out.fill(|out| ops::conv2d(self.conv, self.pass, operands, bias, out, scratch));
        });
        Ok(())
    }
}
