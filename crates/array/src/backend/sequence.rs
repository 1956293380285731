//! The kernels of sequence models that every device provides.

use ndspace_arena::Result;
use ndspace_ops::{DropMask, Float};

use super::Output;
use crate::{Array, Mask, raw::attention_grad, site::Site};

/// Queries, keys and values, shaped `[.., positions, width]` with the same leading axes. None is
/// empty, and the strides of the last two axes are not negative.
pub(crate) struct Heads<'a, 's, T> {
    pub(crate) qkv: [&'a Array<'s, T>; 3],
    pub(crate) causal: bool,
}

/// The terms of [`Backend`](super::Backend) hold here too.
pub(crate) trait SequenceBackend {
    fn dropout<T: Float>(
        &self,
        mask: &DropMask,
        x: &Array<'_, T>,
        out: Output<'_, T>,
    ) -> Result<()>;

    fn layer_norm<T: Float>(
        &self,
        inputs: [&Array<'_, T>; 3],
        eps: T,
        out: Output<'_, T>,
    ) -> Result<()>;

    /// From `[x, weight, dy]` to the gradients of `x`, and of the weight and bias, which hold zeros.
    fn layer_norm_grad<T: Float>(
        &self,
        site: &Site<'_>,
        inputs: [&Array<'_, T>; 3],
        eps: T,
        grads: [Output<'_, T>; 3],
    ) -> Result<()>;

    /// `out` exists.
    fn attention<'s, T: Float>(
        &self,
        site: &Site<'s>,
        heads: Heads<'_, 's, T>,
        out: &mut Array<'s, T>,
    ) -> Result<()>;

    /// `grads` hold zeros, and `dy` has strides as the heads do.
    fn attention_grad<'s, T: Float>(
        &self,
        site: &Site<'s>,
        heads: Heads<'_, 's, T>,
        dy: &Array<'s, T>,
        grads: &mut [Array<'s, T>; 3],
    ) -> Result<()>;

    /// From `[sequences, positions, 3, heads, width]`, which is contiguous and not empty, to
    /// `[sequences, positions, heads, width]`. Given the result's gradient, which is contiguous too, it
    /// gives that of `stacked` instead.
    fn self_attention<'s, T: Float>(
        &self,
        _: &Site<'s>,
        stacked: &Array<'s, T>,
        mask: Mask,
        dy: Option<&Array<'s, T>>,
    ) -> Result<Array<'s, T>> {
        let heads = |which| stacked.index(2, which)?.swap_axes(1, 2);
        let (q, k, v) = (heads(0)?, heads(1)?, heads(2)?);
        let Some(dy) = dy else {
            return q.attention(&k, &v, mask)?.swap_axes(1, 2)?.contiguous();
        };
        let grads = attention_grad([&q, &k, &v], mask, &dy.swap_axes(1, 2)?)?;
        let [dq, dk, dv] = grads.map(|grad| grad.swap_axes(1, 2));
        Array::stack(2, &[dq?, dk?, dv?])
    }
}
