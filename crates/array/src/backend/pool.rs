//! Pooling and its gradients.

use ndspace_arena::Result;
use ndspace_ops::{self as ops, Float, PoolPass, Window};

use super::{CpuKernel, Output, PlainView, ScratchSize, ScratchView};

/// `pool2d` of `ndspace-ops`. Only a maximum has winners.
pub(crate) struct PoolCall<'a> {
    pub(crate) window: &'a Window,
    pub(crate) pass: PoolPass,
    pub(crate) from: PlainView<'a>,
    pub(crate) out: Output<'a>,
    pub(crate) winners: Option<Output<'a>>,
}

impl CpuKernel for PoolCall<'_> {
    fn scratch(&self) -> ScratchSize {
        if self.out.len() == 0 {
            return ScratchSize::NONE;
        }
        with_float!(self.out.dtype(), T => {
            ScratchSize::of::<T>(ops::pool2d_scratch::<T>(self.window, self.pass))
        })
    }

    fn run(self, scratch: ScratchView<'_>) -> Result<()> {
        if self.out.len() > 0 {
            with_float!(self.out.dtype(), T => self.run_as::<T>(scratch));
        }
        Ok(())
    }
}

impl PoolCall<'_> {
    fn run_as<T: Float>(self, scratch: ScratchView<'_>) {
        let (out, out_receipt) = self.out.buffer.slots::<T>();
        let (winners, winners_receipt) = self.winners.map(|out| out.buffer.slots()).unzip();
        let (from, scratch) = (self.from.values(), scratch.slots());
        let (out, winners) = ops::pool2d(self.window, self.pass, from, out, winners, scratch);
        out_receipt.accept(out);
        if let Some((receipt, winners)) = winners_receipt.zip(winners) {
            receipt.accept(winners);
        }
    }
}

pub(crate) struct MaxPoolGradCall<'a> {
    pub(crate) window: &'a Window,
    pub(crate) dy: PlainView<'a>,
    pub(crate) winners: PlainView<'a>,
    pub(crate) dx: Output<'a>,
}

impl CpuKernel for MaxPoolGradCall<'_> {
    fn run(self, _: ScratchView<'_>) -> Result<()> {
        with_float!(self.dy.dtype(), T => {
            let (dy, winners) = (self.dy.values::<T>(), self.winners.values());
            self.dx.fill(|dx| ops::max_pool2d_grad(self.window, dy, winners, dx));
        });
        Ok(())
    }
}
