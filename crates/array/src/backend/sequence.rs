//! The kernels of sequence models that every device provides.

use ndspace_arena::Result;
use ndspace_ops::{DropMask, Float};

use super::Output;
use crate::{Array, site::Site};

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
}
