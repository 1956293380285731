//! Cross-entropy over a tile of logits at a time.

use ndspace_arena::Result;

use super::{Cuda, CudaKernel, LaunchGrid, Parameter, RowTeams};
use crate::backend::{
    ScratchView,
    tiled_loss::{LossTermsCall, LossTileCall, TilePass},
};

impl CudaKernel for LossTileCall<'_> {
    fn queue(self, cuda: Cuda, _: ScratchView<'_>) -> Result<()> {
        let (rule, first, logits) = (self.rule, self.first, self.logits);
        let (labels, weights) = (rule.labels, rule.class_weights);
        let (dtype, count) = (logits.dtype(), logits.len());
        let cols = count / labels.len();
        match self.pass {
            TilePass::Fold { totals } => {
                let RowTeams {
                    rows, team, grid, ..
                } = RowTeams::new(count, cols);
                let smoothed = rule.smoothing > 0.0;
                let parameters = parameters![
                    rows, cols, team, first, labels, weights, smoothed, logits, totals
                ];
                cuda.launch("loss_fold", dtype, grid, parameters)
            }
            TilePass::Gradient { terms, scale } => {
                let parameters =
                    parameters![count, cols, first, labels, weights, terms, scale, logits];
                cuda.launch("loss_gradient", dtype, LaunchGrid::each(count), parameters)
            }
        }
    }
}

impl CudaKernel for LossTermsCall<'_> {
    fn queue(self, cuda: Cuda, _: ScratchView<'_>) -> Result<()> {
        let (rule, dtype) = (self.rule, self.totals.dtype());
        let rows = rule.labels.len();
        // The kernel checks each label.
        cuda.0.checking(|fault| {
            let parameters = parameters![
                rows,
                rule.classes,
                rule.labels,
                rule.class_weights,
                rule.ignored.is_some(),
                rule.ignored.unwrap_or(0),
                Parameter::float(dtype, rule.smoothing),
                self.totals,
                self.terms,
                fault
            ];
            cuda.launch("loss_terms", dtype, LaunchGrid::each(rows), parameters)
        })
    }
}
