//! Attention out of batched matrix products, for a device without a fused kernel. It holds the
//! whole matrix of scores.

use ndspace_arena::Result;
use ndspace_ops::Float;

use super::{
    Mask,
    attention::{self, Masks},
    matmul::matmul_into,
};
use crate::{
    Array,
    backend::attention::{ScoresCall, ScoresPass},
    context::OpContext,
    geometry::{Layout, Shape},
};

/// `out` is row-major.
pub(super) fn attention<'s, T: Float>(
    context: &OpContext<'s>,
    [q, k, v]: [&Array<'s, T>; 3],
    masks: Masks<'_, 's>,
    out: &mut Array<'s, T>,
) -> Result<()> {
    let (weights, _) = weights(context, q, k, masks)?;
    grouped_product(out, &weights, v)
}

/// The gradients are row-major.
pub(super) fn attention_grad<'s, T: Float>(
    context: &OpContext<'s>,
    [q, k, v]: [&Array<'s, T>; 3],
    masks: Masks<'_, 's>,
    dy: &Array<'s, T>,
    [dq, dk, dv]: &mut [Array<'s, T>; 3],
) -> Result<()> {
    let ((weights, q), dy) = (weights(context, q, k, masks)?, grouped(context, dy, k)?);
    matmul_into(dv, &transposed(context, &weights)?, &dy, false)?;
    let mut scores = dy.matmul(&transposed(context, v)?)?;
    context.run(ScoresCall {
        pass: ScoresPass::Grad {
            weights: weights.as_view(),
        },
        scale: scale(&q),
        scores: scores.output(context.op)?,
    })?;
    grouped_product(dq, &scores, k)?;
    matmul_into(dk, &transposed(context, &scores)?, &q, false)
}

pub(super) fn self_attention<'s, T: Float>(
    stacked: &Array<'s, T>,
    masks: Masks<'_, 's>,
    dy: Option<&Array<'s, T>>,
) -> Result<Array<'s, T>> {
    let heads = |which| stacked.index(2, which)?.swap_axes(1, 2);
    let (q, k, v) = (heads(0)?, heads(1)?, heads(2)?);
    let Some(dy) = dy else {
        return q.attend(&k, &v, masks)?.swap_axes(1, 2)?.contiguous();
    };
    let grads = attention::attention_grad([&q, &k, &v], masks, &dy.swap_axes(1, 2)?)?;
    let [dq, dk, dv] = grads.map(|grad| grad.swap_axes(1, 2));
    Array::stack(2, &[dq?, dk?, dv?])
}

/// The weights and the queries, both [`grouped`].
fn weights<'s, T: Float>(
    context: &OpContext<'s>,
    q: &Array<'s, T>,
    k: &Array<'s, T>,
    (mask, keep): Masks<'_, 's>,
) -> Result<(Array<'s, T>, Array<'s, T>)> {
    let pass = ScoresPass::Weights {
        queries: q.shape()[q.ndim() - 2],
        causal: mask == Mask::Causal,
        keep: keep.map(Array::as_view),
    };
    let q = grouped(context, q, k)?;
    let mut scores = q.matmul(&transposed(context, k)?)?;
    context.run(ScoresCall {
        pass,
        scale: scale(&q),
        scores: scores.output(context.op)?,
    })?;
    Ok((scores, q))
}

/// The shape of `x` with the leading axes of `k`, so that the heads of a group are one tall matrix.
fn grouped_shape<T: Float>(x: &Array<'_, T>, k: &Array<'_, T>) -> Result<Shape> {
    let (leading, width) = (&k.shape()[..k.ndim() - 2], x.shape()[x.ndim() - 1]);
    let rows = x.len() / width / leading.iter().product::<usize>();
    Shape::joined("attention", &[leading, &[rows, width]])
}

fn grouped<'s, T: Float>(
    context: &OpContext<'s>,
    x: &Array<'s, T>,
    k: &Array<'s, T>,
) -> Result<Array<'s, T>> {
    let shape = grouped_shape(x, k)?;
    match shape == *x.dims() {
        true => Ok(x.clone()),
        false => x.dense(context)?.reshape(shape),
    }
}

/// Writes `a · b`, where `a` is [`grouped`] and `out` is not.
fn grouped_product<'s, T: Float>(
    out: &mut Array<'s, T>,
    a: &Array<'s, T>,
    b: &Array<'s, T>,
) -> Result<()> {
    let layout = out.layout;
    out.layout = Layout::row_major(&grouped_shape(out, b)?);
    let outcome = matmul_into(out, a, b, false);
    out.layout = layout;
    outcome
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
