//! Cross-entropy over a tile of logits at a time.

use ndspace_arena::Result;
use ndspace_ops::Reduce;

use super::{Address, Cuda, CudaKernel, Lanes, LaunchGrid, PACK, Parameter, reduce::reduce_parts};
use crate::backend::{
    ScratchView,
    tiled_loss::{LossTermsCall, LossTileCall, TilePass},
};

impl CudaKernel for LossTileCall<'_> {
    fn queue(self, cuda: Cuda, _: ScratchView<'_>) -> Result<()> {
        let (rule, first, logits) = (self.rule, self.first, self.logits);
        let (labels, weights) = (rule.labels, rule.class_weights);
        let (dtype, cols) = (logits.dtype(), logits.len() / labels.len());
        let logits = logits.into_address();
        let totals = match self.pass {
            TilePass::Fold { totals } => totals.into_address(),
            TilePass::Gradient { terms, scale } => {
                let packs = labels.len() * cols.div_ceil(PACK);
                let parameters =
                    parameters![packs, cols, first, labels, weights, terms, scale, logits];
                return cuda.launch("loss_gradient", dtype, LaunchGrid::each(packs), parameters);
            }
        };
        // Each part of a row has its largest logit, and then five sums.
        let rows = &Lanes::cut([labels.len(), cols, 1], 6 * dtype.size());
        let smoothed = rule.smoothing > 0.0;
        let fold = |maxima, parts| {
            let parameters = parameters![
                rows, first, labels, weights, smoothed, maxima, logits, parts, totals
            ];
            cuda.launch("loss_fold", dtype, rows.grid(), parameters)
        };
        rows.with_results(cuda, |maxima| {
            let Some(maxima) = maxima else {
                return fold(Address::NULL, Address::NULL);
            };
            let (parts, of_parts) = (maxima.offset(rows.items() * dtype.size()), &rows.of_parts());
            reduce_parts(cuda, Reduce::Max, dtype, rows, logits, maxima)?;
            fold(maxima, parts)?;
            let parameters = parameters![of_parts, first, smoothed, parts, totals];
            cuda.launch("loss_merge", dtype, of_parts.grid(), parameters)
        })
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
