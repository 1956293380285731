//! Drawing classes by their weights, which lie along the last axis.

use ndspace_arena::Result;
use ndspace_ops::{Float, Team};

use super::{CpuKernel, Output, PlainView, ScratchSize, ScratchView, lanes::zeroed};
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

/// For each of `shares`, which are `f64`, the first class at which the running sum of its row's
/// `weights` is above that share of their total. `out` is not empty.
///
/// The sums are in `f64` too, since a long one in `f32` would swallow the small weights.
pub(crate) struct DrawClassesCall<'a> {
    pub(crate) weights: PlainView<'a>,
    pub(crate) shares: PlainView<'a>,
    pub(crate) out: Output<'a>,
}

impl CpuKernel for DrawClassesCall<'_> {
    fn scratch(&self) -> ScratchSize {
        ScratchSize::of::<f64>(self.weights.columns().div_ceil(self.stretch()))
    }

    fn run(self, scratch: ScratchView<'_>) -> Result<()> {
        with_float!(self.weights.dtype(), T => self.draw::<T>(scratch));
        Ok(())
    }
}

impl DrawClassesCall<'_> {
    /// Only the sum before each stretch of this many classes is kept. A draw adds up one stretch again.
    fn stretch(&self) -> usize {
        (self.weights.columns() / self.shares.columns() / 4).clamp(1, 32)
    }

    fn draw<T: Float>(self, scratch: ScratchView<'_>) {
        let (classes, draws) = (self.weights.columns(), self.shares.columns());
        let (weights, shares) = (self.weights.values::<T>(), self.shares.values::<f64>());
        let (stretch, kept) = (self.stretch(), CpuKernel::scratch(&self).len);
        self.out.fill(|out| {
            let out = zeroed::<u32>(out);
            let cost = weights
                .len()
                .saturating_add(shares.len().saturating_mul(16));
            let team = Team::gather::<f64>(cost, kept);
            let each = (out.len() / draws).div_ceil(team.size());
            let parts = out.chunks_mut(each * draws).enumerate();
            team.share(parts, scratch.slots::<f64>(), |(at, part), room| {
                let sums = zeroed(&mut room[..kept]);
                for (row, out) in (at * each..).zip(part.chunks_exact_mut(draws)) {
                    let weights = &weights[row * classes..][..classes];
                    draw_row(weights, stretch, &shares[row * draws..], sums, out);
                }
            });
            out
        });
    }
}

fn draw_row<T: Float>(
    weights: &[T],
    stretch: usize,
    shares: &[f64],
    sums: &mut [f64],
    out: &mut [u32],
) {
    let (mut total, mut rest) = (0.0, weights);
    for sum in &mut *sums {
        *sum = total;
        let part;
        (part, rest) = rest.split_at(stretch.min(rest.len()));
        total = part
            .iter()
            .fold(total, |total, weight| total + weight.to_f64());
    }
    // A share of a subnormal total can round up to it.
    let most = total.next_down();
    for (out, share) in out.iter_mut().zip(shares) {
        let target = (share * total).min(most);
        let part = sums[1..].partition_point(|&sum| sum <= target);
        let mut class = part * stretch;
        // These are the same additions as above, so the sum passes the target within the stretch.
        let mut sum = sums[part] + weights[class].to_f64();
        while sum <= target {
            class += 1;
            sum += weights[class].to_f64();
        }
        *out = class as u32;
    }
}
