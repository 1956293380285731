//! Scaled dot-product attention.

use std::borrow::Cow;

use ndspace_arena::Result;
use ndspace_ops::Float;

use super::matmul::forwards;
use crate::{
    Array,
    backend::{
        Output,
        attention::{AttentionCall, AttentionGradCall, Heads, SelfAttentionCall},
    },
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

/// A [`Mask`], and which keys are not padding.
pub type Masks<'a, 's> = (Mask, Option<&'a Array<'s, bool>>);

impl<T: Float> Array<'_, T> {
    /// `softmax(self · keysᵀ / √width) · values`, where all three are `[.., heads, positions, width]`
    /// with the same leading axes, or `[positions, width]`.
    ///
    /// The keys and values may have fewer heads, which then divide those of the queries. Each serves
    /// a group of neighbouring heads, as under PyTorch's `enable_gqa`, and is not copied.
    ///
    /// The scores never exist all at once, in the backward pass either: the CPU holds those of 32
    /// queries, and a GPU none outside its registers.
    #[doc(alias = "scaled_dot_product_attention")]
    #[track_caller]
    pub fn attention(&self, keys: &Self, values: &Self, mask: Mask) -> Result<Self> {
        self.attend(keys, values, (mask, None))
    }
}

impl<'s, T: Float> Array<'s, T> {
    /// As [`attention`](Self::attention), where no query sees a key at which `keep` is false. A query
    /// that sees no key gives zeros.
    ///
    /// `keep` is `[batch, keys]` for queries of `[batch, heads, positions, width]`. In general it has
    /// any number of the queries' first axes, and then one for the keys.
    ///
    /// ```
    /// # use {ndspace_arena::*, ndspace_array::*};
    /// let ids = Array::from_slice([2, 2], &[7u32, 9, 4, 0])?; // 0 is padding
    /// let x = Array::from_slice([2, 1, 2, 1], &[1.0f32, 1.0, 3.0, 8.0])?;
    /// let y = x.padded_attention(&x, &x, Mask::None, &ids.not_equal(0)?)?;
    /// assert_eq!(y.to_vec()?, [1.0, 1.0, 3.0, 3.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias("attention_mask", "key_padding_mask"))]
    #[track_caller]
    pub fn padded_attention(
        &self,
        keys: &Self,
        values: &Self,
        mask: Mask,
        keep: &Array<'s, bool>,
    ) -> Result<Self> {
        self.attend(keys, values, (mask, Some(keep)))
    }

    #[track_caller]
    fn attend(&self, keys: &Self, values: &Self, masks: Masks<'_, 's>) -> Result<Self> {
        let context = OpContext::of("attention", self).and(keys)?.and(values)?;
        let shape = result_shape([self, keys, values], masks)?;
        let (context, keep) = with_padding(context, masks)?;
        if shape.size() == 0 || keys.is_empty() {
            return context.full(&shape, T::ZERO);
        }
        let (q, k, v) = (
            forwards(&context, self)?,
            forwards(&context, keys)?,
            forwards(&context, values)?,
        );
        let heads = heads([&*q, &*k, &*v], (masks.0, keep.as_deref()));
        Ok(result(&context, &shape, |out| {
            context.run(AttentionCall { heads, out })
        })?
        .0)
    }
}

/// An array that `kernel` writes. The CPU's kernels add to zeros, while a GPU's write each element once.
fn result<'s, T: Float, R>(
    context: &OpContext<'s>,
    shape: &Shape,
    kernel: impl FnOnce(Output<'_>) -> Result<R>,
) -> Result<(Array<'s, T>, R)> {
    if !context.device.is_cpu() {
        return context.compute_with(shape, kernel);
    }
    let mut zeros = context.full(shape, T::ZERO)?;
    let second = kernel(zeros.output(context.op)?)?;
    Ok((zeros, second))
}

/// The gradients of the queries, keys and values of [`Array::attention`].
#[track_caller]
pub fn attention_grad<'s, T: Float>(
    [q, k, v]: [&Array<'s, T>; 3],
    masks: Masks<'_, 's>,
    dy: &Array<'s, T>,
) -> Result<[Array<'s, T>; 3]> {
    let context = OpContext::of("attention", dy).and(q)?.and(k)?.and(v)?;
    let shape = result_shape([q, k, v], masks)?;
    let (context, keep) = with_padding(context, masks)?;
    let masks = (masks.0, keep.as_deref());
    if shape != *dy.dims() {
        bail!(
            Shape,
            "attention: the result has shape {shape:?}, but its gradient {:?}",
            dy.shape()
        );
    }
    if dy.is_empty() || k.is_empty() {
        let zeros = |x: &Array<'s, T>| context.full(x.shape(), T::ZERO);
        return Ok([zeros(q)?, zeros(k)?, zeros(v)?]);
    }
    let (q, k, v, dy) = (
        forwards(&context, q)?,
        forwards(&context, k)?,
        forwards(&context, v)?,
        forwards(&context, dy)?,
    );
    let (dq, (dk, (dv, ()))) = result(&context, q.dims(), |dq| {
        result(&context, k.dims(), |dk| {
            result(&context, v.dims(), |dv| {
                context.run(AttentionGradCall {
                    heads: heads([&*q, &*k, &*v], masks),
                    dy: dy.as_view(),
                    grads: [dq, dk, dv],
                })
            })
        })
    })?;
    Ok([dq, dk, dv])
}

/// Attention of queries, keys and values stacked as `[sequences, positions, 3, heads, width]`, as
/// `[sequences, positions, heads, width]`. Given that result's gradient, it gives that of `stacked`.
///
/// A padding mask is `[sequences, positions]`.
#[track_caller]
pub fn self_attention<'s, T: Float>(
    stacked: &Array<'s, T>,
    masks: Masks<'_, 's>,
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
    if let Some(keep) = masks.1.filter(|keep| keep.shape() != &shape[..2]) {
        bail!(
            Shape,
            "attention: the padding mask has shape {:?}, not {:?}",
            keep.shape(),
            &shape[..2]
        );
    }
    let (context, keep) = with_padding(context, masks)?;
    let shape = Shape::new(context.op, dy.map_or(&shape, |_| stacked.shape()))?;
    if stacked.is_empty() {
        return context.full(&shape, T::ZERO);
    }
    let (stacked, dy) = (
        stacked.dense(&context)?,
        dy.map(|dy| dy.dense(&context)).transpose()?,
    );
    context.compute(&shape, |out| {
        context.run(SelfAttentionCall {
            stacked: stacked.as_view(),
            causal: masks.0 == Mask::Causal,
            keep: keep.as_deref().map(Array::as_view),
            dy: dy.as_deref().map(Array::as_view),
            out,
        })
    })
}

/// Adds any padding mask to the operands of `context`, and makes it contiguous.
fn with_padding<'a, 's>(
    context: OpContext<'s>,
    (_, keep): Masks<'a, 's>,
) -> Result<(OpContext<'s>, Option<Cow<'a, Array<'s, bool>>>)> {
    let context = keep.into_iter().try_fold(context, OpContext::and)?;
    let keep = keep.map(|keep| keep.dense(&context)).transpose()?;
    Ok((context, keep))
}

fn heads<'a, T: Float>(qkv: [&'a Array<'_, T>; 3], (mask, keep): Masks<'a, '_>) -> Heads<'a> {
    Heads {
        qkv: qkv.map(Array::as_view),
        causal: mask == Mask::Causal,
        keep: keep.map(Array::as_view),
    }
}

/// Whether these leading axes are the same, but that the keys' heads may divide the queries'.
fn heads_fit(queries: &[usize], keys: &[usize]) -> bool {
    match (queries, keys) {
        ([batch @ .., heads], [k_batch @ .., k_heads]) => {
            batch == k_batch && heads.is_multiple_of(*k_heads)
        }
        _ => queries == keys,
    }
}

fn result_shape<T: Float>(qkv: [&Array<'_, T>; 3], (mask, keep): Masks<'_, '_>) -> Result<Shape> {
    let [q, k, v] = qkv.map(Array::shape);
    if let (
        [batch @ .., queries, width],
        [k_batch @ .., keys, k_width],
        [v_batch @ .., values, v_width],
    ) = (q, k, v)
        && (k_batch, width, keys) == (v_batch, k_width, values)
        && heads_fit(batch, k_batch)
        && *width > 0
    {
        if mask == Mask::Causal && queries > keys {
            bail!(
                Shape,
                "attention: {queries} queries but only {keys} keys; a causal mask needs a key for each query"
            );
        }
        if let Some(keep) = keep.map(Array::shape)
            && !matches!(keep, [first @ .., last] if last == keys && batch.starts_with(first))
        {
            bail!(
                Shape,
                "attention: a padding mask of shape {keep:?} does not fit queries {q:?} and keys {k:?}; \
                 it needs the first axes of the queries and then one of {keys}, as in [batch, keys]"
            );
        }
        return Shape::joined("attention", &[batch, &[*queries, *v_width]]);
    }
    bail!(
        Shape,
        "attention: queries {q:?}, keys {k:?} and values {v:?} do not fit; they must be [.., n, d], \
         [.., m, d] and [.., m, e], with d at least 1 and the same leading axes, except that the \
         heads of the keys and values may be any divisor of the queries'"
    )
}
