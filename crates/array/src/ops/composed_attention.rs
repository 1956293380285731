//! Attention out of batched matrix products, for a device without a fused kernel. It holds the
//! whole matrix of scores.

use ndspace_arena::Result;
use ndspace_ops::Float;

use super::{Mask, attention, matmul::matmul_into};
use crate::{
    Array,
    backend::attention::{ScoresCall, ScoresPass},
    context::OpContext,
};

pub(super) fn attention<'s, T: Float>(
    context: &OpContext<'s>,
    [q, k, v]: [&Array<'s, T>; 3],
    mask: Mask,
    out: &mut Array<'s, T>,
) -> Result<()> {
    matmul_into(out, &weights(context, q, k, mask)?, v, false)
}

pub(super) fn attention_grad<'s, T: Float>(
    context: &OpContext<'s>,
    [q, k, v]: [&Array<'s, T>; 3],
    mask: Mask,
    dy: &Array<'s, T>,
    [dq, dk, dv]: &mut [Array<'s, T>; 3],
) -> Result<()> {
    let weights = weights(context, q, k, mask)?;
    matmul_into(dv, &transposed(context, &weights)?, dy, false)?;
    let mut scores = dy.matmul(&transposed(context, v)?)?;
    context.run(ScoresCall {
        pass: ScoresPass::Grad {
            weights: weights.as_view(),
        },
        scale: scale(q),
        scores: scores.output(context.op)?,
    })?;
    matmul_into(dq, &scores, k, false)?;
    matmul_into(dk, &transposed(context, &scores)?, q, false)
}

pub(super) fn self_attention<'s, T: Float>(
    stacked: &Array<'s, T>,
    mask: Mask,
    dy: Option<&Array<'s, T>>,
) -> Result<Array<'s, T>> {
    let heads = |which| stacked.index(2, which)?.swap_axes(1, 2);
    let (q, k, v) = (heads(0)?, heads(1)?, heads(2)?);
    let Some(dy) = dy else {
        return q.attention(&k, &v, mask)?.swap_axes(1, 2)?.contiguous();
    };
    let grads = attention::attention_grad([&q, &k, &v], mask, &dy.swap_axes(1, 2)?)?;
    let [dq, dk, dv] = grads.map(|grad| grad.swap_axes(1, 2));
    Array::stack(2, &[dq?, dk?, dv?])
}

fn weights<'s, T: Float>(
    context: &OpContext<'s>,
    q: &Array<'s, T>,
    k: &Array<'s, T>,
    mask: Mask,
) -> Result<Array<'s, T>> {
    let (mut scores, causal) = (q.matmul(&transposed(context, k)?)?, mask == Mask::Causal);
    context.run(ScoresCall {
        pass: ScoresPass::Weights { causal },
        scale: scale(q),
        scores: scores.output(context.op)?,
    })?;
    Ok(scores)
}

fn scale<T: Float>(q: &Array<'_, T>) -> f64 {
    (q.shape()[q.ndim() - 1] as f64).sqrt().recip()
}

/// Each matrix of `x` transposed, with its products going to the op's home.
fn transposed<'s, T: Float>(context: &OpContext<'s>, x: &Array<'s, T>) -> Result<Array<'s, T>> {
    Ok(Array {
        home: context.home,
        ..x.swap_axes(x.ndim() - 2, x.ndim() - 1)?
    })
}
