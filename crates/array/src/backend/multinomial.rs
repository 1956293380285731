//! Drawing classes by their weights, which lie along the last axis.

use ndspace_arena::Result;
use ndspace_ops::Float;

use super::{CpuKernel, Output, PlainView, ScratchView};
use crate::bail;

/// Fails unless each weight can be summed, and each row has `needed` positive ones. Rows are not empty.
pub(crate) struct CheckWeightsCall<'a> {
    pub(crate) weights: PlainView<'a>,
    pub(crate) needed: usize,
}

impl CheckWeightsCall<'_> {
    /// No sum of a row of these overflows.
    pub(super) fn largest(&self) -> f64 {
        f64::MAX / 2.0 / self.weights.columns() as f64
    }

    fn check<T: Float>(&self) -> Result<()> {
        let (needed, largest) = (self.needed, self.largest());
        let is_valid = |weight: T| (weight >= T::ZERO) & (weight.to_f64() <= largest);
        for (row, weights) in (self
            .weights
            .values::<T>()
            .chunks_exact(self.weights.columns()))
        .enumerate()
        {
            let (valid, positive) =
                weights
                    .iter()
                    .fold((true, 0u32), |(valid, positive), &weight| {
                        (
                            valid & is_valid(weight),
                            positive + u32::from(weight > T::ZERO),
                        )
                    });
            if !valid && let Some(class) = weights.iter().position(|&weight| !is_valid(weight)) {
                bail!(
                    Argument,
                    "multinomial: class {class} in row {row} has weight {:?}; weights are finite and \
                     not negative, so pass logits through `softmax`",
                    weights[class]
                );
            }
            if (positive as usize) < needed {
                bail!(
                    Argument,
                    "multinomial: row {row} has {positive} positive weights, and the draws need {needed}"
                );
            }
        }
        Ok(())
    }
}

impl CpuKernel for CheckWeightsCall<'_> {
    fn run(self, _: ScratchView<'_>) -> Result<()> {
        with_float!(self.weights.dtype(), T => self.check::<T>())
    }
}

/// For each of `shares`, the first of its row's running `sums` that is above that share of the last.
/// Both are `f64`.
pub(crate) struct SearchSumsCall<'a> {
    pub(crate) sums: PlainView<'a>,
    pub(crate) shares: PlainView<'a>,
    pub(crate) out: Output<'a>,
}

impl CpuKernel for SearchSumsCall<'_> {
    fn run(self, _: ScratchView<'_>) -> Result<()> {
        let (classes, draws) = (self.sums.columns(), self.shares.columns());
        let (sums, shares) = (self.sums.values::<f64>(), self.shares.values::<f64>());
        self.out.buffer.write_each(|i| {
            let sums = &sums[i / draws * classes..][..classes];
            let total = sums[classes - 1];
            // A share of a subnormal total can round up to it.
            let target = (shares[i] * total).min(total.next_down());
            sums.partition_point(|&sum| sum <= target) as u32
        });
        Ok(())
    }
}
