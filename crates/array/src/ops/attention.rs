//! Scaled dot-product attention.

use ndspace_arena::Result;
use ndspace_ops::Float;

use super::matmul::forwards;
use crate::{
    Array,
    backend::{
        dispatch,
        sequence::{Heads, SequenceBackend as _},
    },
    bail,
    geometry::Shape,
    site::Site,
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
        let site = Site::of("attention", self).and(keys)?.and(values)?;
        let mut out = site.full(&result_shape([self, keys, values], mask)?, T::ZERO)?;
        if !out.is_empty() && !keys.is_empty() {
            let (q, k, v) = (
                forwards(&site, self)?,
                forwards(&site, keys)?,
                forwards(&site, values)?,
            );
            let heads = Heads {
                qkv: [&*q, &*k, &*v],
                causal: mask == Mask::Causal,
            };
            dispatch!(site.device, attention(&site, heads, &mut out))?;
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
    let site = Site::of("attention", dy).and(q)?.and(k)?.and(v)?;
    let shape = result_shape([q, k, v], mask)?;
    if shape != *dy.dims() {
        bail!(
            Shape,
            "attention: the result has shape {shape:?}, but its gradient {:?}",
            dy.shape()
        );
    }
    let zeros = |x: &Array<'s, T>| site.full(x.shape(), T::ZERO);
    let mut grads = [zeros(q)?, zeros(k)?, zeros(v)?];
    if !dy.is_empty() && !k.is_empty() {
        let (q, k, v) = (
            forwards(&site, q)?,
            forwards(&site, k)?,
            forwards(&site, v)?,
        );
        let heads = Heads {
            qkv: [&*q, &*k, &*v],
            causal: mask == Mask::Causal,
        };
        dispatch!(
            site.device,
            attention_grad(&site, heads, &*forwards(&site, dy)?, &mut grads)
        )?;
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
    let site = dy
        .into_iter()
        .try_fold(Site::of("attention", stacked), |site, dy| site.and(dy))?;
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
    if stacked.is_empty() {
        return site.full(dy.map_or(&shape, |_| stacked.shape()), T::ZERO);
    }
    let (stacked, dy) = (
        stacked.dense(&site)?,
        dy.map(|dy| dy.dense(&site)).transpose()?,
    );
    dispatch!(
        site.device,
        self_attention(&site, &stacked, mask, dy.as_deref())
    )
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
