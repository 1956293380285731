//! Scaled dot-product attention.

use ndspace_arena::Result;
use ndspace_ops::Float;

use super::{composed_attention as composed, matmul::forwards};
use crate::{
    Array,
    backend::attention::{AttentionCall, AttentionGradCall, Heads, SelfAttentionCall},
    bail,
    context::OpContext,
    geometry::Shape,
};

/// Which keys each query attends to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mask {
    /// All of them.
    #[default]
    None,
    /// Those up to its own position. If there are more keys than queries, as with a key-value
    /// cache, the queries are the last positions.
    Causal,
}

impl<T: Float> Array<'_, T> {
    /// `softmax(self · keysᵀ / √width) · values`, where all three are `[.., positions, width]` with
    /// the same leading axes.
    ///
    /// On the CPU the scores of only 32 queries exist at a time, in the backward pass too.
    #[doc(alias = "scaled_dot_product_attention")]
    #[track_caller]
    pub fn attention(&self, keys: &Self, values: &Self, mask: Mask) -> Result<Self> {
        let context = OpContext::of("attention", self).and(keys)?.and(values)?;
        let mut out = context.full(&result_shape([self, keys, values], mask)?, T::ZERO)?;
        if !out.is_empty() && !keys.is_empty() {
            let (q, k, v) = (
                forwards(&context, self)?,
                forwards(&context, keys)?,
                forwards(&context, values)?,
            );
            let qkv = [&*q, &*k, &*v];
            if context.device.is_cpu() {
                let (heads, out) = (heads(qkv, mask), out.output(context.op)?);
                context.run(AttentionCall { heads, out })?;
            } else {
                composed::attention(&context, qkv, mask, &mut out)?;
            }
        }
        Ok(out)
    }
}

/// The gradients of the queries, keys and values of [`Array::attention`].
#[track_caller]
pub fn attention_grad<'s, T: Float>(
    [q, k, v]: [&Array<'s, T>; 3],
    mask: Mask,
    dy: &Array<'s, T>,
) -> Result<[Array<'s, T>; 3]> {
    let context = OpContext::of("attention", dy).and(q)?.and(k)?.and(v)?;
    let shape = result_shape([q, k, v], mask)?;
    if shape != *dy.dims() {
        bail!(
            Shape,
            "attention: the result has shape {shape:?}, but its gradient {:?}",
            dy.shape()
        );
    }
    let zeros = |x: &Array<'s, T>| context.full(x.shape(), T::ZERO);
    let mut grads = [zeros(q)?, zeros(k)?, zeros(v)?];
    if !dy.is_empty() && !k.is_empty() {
        let (q, k, v) = (
            forwards(&context, q)?,
            forwards(&context, k)?,
            forwards(&context, v)?,
        );
        let (qkv, dy, op) = ([&*q, &*k, &*v], forwards(&context, dy)?, context.op);
        if context.device.is_cpu() {
            let [dq, dk, dv] = &mut grads;
            context.run(AttentionGradCall {
                heads: heads(qkv, mask),
                dy: dy.as_view(),
                grads: [dq.output(op)?, dk.output(op)?, dv.output(op)?],
            })?;
        } else {
            composed::attention_grad(&context, qkv, mask, &dy, &mut grads)?;
        }
    }
    Ok(grads)
}

/// Attention of queries, keys and values stacked as `[sequences, positions, 3, heads, width]`, as
/// `[sequences, positions, heads, width]`. Given that result's gradient, it gives that of `stacked`.
#[track_caller]
pub fn self_attention<'s, T: Float>(
    stacked: &Array<'s, T>,
    mask: Mask,
    dy: Option<&Array<'s, T>>,
) -> Result<Array<'s, T>> {
    let context = dy
        .into_iter()
        .try_fold(OpContext::of("attention", stacked), |context, dy| {
            context.and(dy)
        })?;
    let shape = match *stacked.shape() {
        [sequences, positions, 3, heads, width]
            if dy.is_none_or(|dy| dy.shape() == [sequences, positions, heads, width]) =>
        {
            [sequences, positions, heads, width]
        }
        _ => bail!(
            Shape,
            "attention: the input {:?} and the gradient {:?} are not [n, positions, 3, heads, width] \
             and [n, positions, heads, width]",
            stacked.shape(),
            dy.map(Array::shape)
        ),
    };
    let shape = Shape::new(context.op, dy.map_or(&shape, |_| stacked.shape()))?;
    if stacked.is_empty() {
        return context.full(&shape, T::ZERO);
    }
    let (stacked, dy) = (
        stacked.dense(&context)?,
        dy.map(|dy| dy.dense(&context)).transpose()?,
    );
    if !context.device.is_cpu() {
        return composed::self_attention(&stacked, mask, dy.as_deref());
    }
    context.compute(&shape, |out| {
        context.run(SelfAttentionCall {
            stacked: stacked.as_view(),
            causal: mask == Mask::Causal,
            dy: dy.as_deref().map(Array::as_view),
            out,
        })
    })
}

fn heads<'a, T: Float>(qkv: [&'a Array<'_, T>; 3], mask: Mask) -> Heads<'a> {
    Heads {
        qkv: qkv.map(Array::as_view),
        causal: mask == Mask::Causal,
    }
}

fn result_shape<T: Float>(qkv: [&Array<'_, T>; 3], mask: Mask) -> Result<Shape> {
    let [q, k, v] = qkv.map(Array::shape);
    if let (
        [batch @ .., queries, width],
        [k_batch @ .., keys, k_width],
        [v_batch @ .., values, v_width],
    ) = (q, k, v)
        && (batch, batch, width, keys) == (k_batch, v_batch, k_width, values)
        && *width > 0
    {
        if mask == Mask::Causal && queries > keys {
            bail!(
                Shape,
                "attention: {queries} queries but only {keys} keys; a causal mask needs a key for each query"
            );
        }
        return Shape::joined("attention", &[batch, &[*queries, *v_width]]);
    }
    bail!(
        Shape,
        "attention: queries {q:?}, keys {k:?} and values {v:?} do not fit; they must be [.., n, d], \
         [.., m, d] and [.., m, e], with the same leading axes and d at least 1"
    )
}
