//! Cross-entropy over a tile of logits at a time. [`ops::LossTile`] explains the steps.

use ndspace_arena::Result;
use ndspace_ops::{self as ops, Float};

use super::{CpuKernel, Output, PlainView, ScratchView, softmax::refuse};

/// An [`ops::LossRule`] on either device.
#[derive(Clone, Copy)]
pub(crate) struct RuleView<'a> {
    pub(crate) labels: PlainView<'a>,
    pub(crate) classes: usize,
    pub(crate) class_weights: Option<PlainView<'a>>,
    pub(crate) ignored: Option<u32>,
    pub(crate) smoothing: f64,
}

impl<'a> RuleView<'a> {
    fn on_host<T: Float>(&self) -> ops::LossRule<'a, T> {
        ops::LossRule {
            labels: self.labels.values(),
            classes: self.classes,
            class_weights: self.class_weights.as_ref().map(PlainView::values),
            ignored: self.ignored,
            smoothing: self.smoothing,
        }
    }
}

/// Rewrites `logits`, which exist, are not empty, and belong to the classes from `first` on.
pub(crate) struct LossTileCall<'a> {
    pub(crate) rule: RuleView<'a>,
    pub(crate) first: usize,
    pub(crate) logits: Output<'a>,
    pub(crate) pass: TilePass<'a>,
}

pub(crate) enum TilePass<'a> {
    /// To exponentials, which are added to the existing `totals`.
    Fold { totals: Output<'a> },
    /// To their gradient, times the one element of `scale`.
    Gradient {
        terms: PlainView<'a>,
        scale: PlainView<'a>,
    },
}

impl CpuKernel for LossTileCall<'_> {
    fn run(self, _: ScratchView<'_>) -> Result<()> {
        with_float!(self.logits.dtype(), T => {
            let tile = ops::LossTile::<T> {
                logits: self.logits.values(),
                first: self.first,
                rule: self.rule.on_host(),
            };
            match self.pass {
                TilePass::Fold { totals } => tile.fold(totals.values()),
                TilePass::Gradient { terms, scale } => {
                    tile.gradient(terms.values(), scale.values()[0]);
                }
            }
        });
        Ok(())
    }
}

/// The terms of each row, from its totals. A label out of range is an error.
pub(crate) struct LossTermsCall<'a> {
    pub(crate) rule: RuleView<'a>,
    pub(crate) totals: PlainView<'a>,
    pub(crate) terms: Output<'a>,
}

impl CpuKernel for LossTermsCall<'_> {
    fn run(self, _: ScratchView<'_>) -> Result<()> {
        with_float!(self.totals.dtype(), T => {
            let (out, receipt) = self.terms.buffer.slots::<T>();
            match self.rule.on_host().terms(self.totals.values(), out) {
                Ok(terms) => receipt.accept(terms),
                Err(bad) => return refuse(bad, self.rule.classes),
            }
        });
        Ok(())
    }
}
