//! The passes over the scores of an attention that is composed.

use ndspace_arena::Result;

use super::{Cuda, CudaKernel, Parameter, RowTeams};
use crate::backend::{
    ScratchView,
    attention::{AttentionCall, AttentionGradCall, ScoresCall, ScoresPass, SelfAttentionCall},
};

macro_rules! not_fused {
    ($($call:ident),*) => {$(
        impl CudaKernel for $call<'_> {
            fn queue(self, _: Cuda, _: ScratchView<'_>) -> Result<()> {
                unreachable!("a GPU's attention is composed")
            }
        }
    )*};
}
not_fused!(AttentionCall, AttentionGradCall, SelfAttentionCall);

impl CudaKernel for ScoresCall<'_> {
    fn queue(self, cuda: Cuda, _: ScratchView<'_>) -> Result<()> {
        let (dtype, scores) = (self.scores.dtype(), self.scores);
        let &[.., keys] = &**scores.layout.shape() else {
            unreachable!("scores are matrices");
        };
        let RowTeams {
            rows, team, grid, ..
        } = RowTeams::new(scores.len(), keys);
        let scale = Parameter::float(dtype, self.scale);
        match self.pass {
            ScoresPass::Weights {
                queries,
                causal,
                keep,
            } => {
                let run = keep.map_or(rows, |keep| rows / (keep.len() / keys));
                let parameters =
                    parameters![rows, queries, keys, team, causal, keep, run, scale, scores];
                cuda.launch("attention_weights", dtype, grid, parameters)
            }
            ScoresPass::Grad { weights } => {
                let parameters = parameters![rows, keys, team, scale, weights, scores];
                cuda.launch("attention_score_grad", dtype, grid, parameters)
            }
        }
    }
}
