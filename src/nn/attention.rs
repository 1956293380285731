use ndspace_array::bail;

use super::{Init, Layer, Linear};
use crate::{
    Array, Float, Mask, Result,
    autograd::{LayerSpan, Param, Var},
};

/// Multi-head self-attention over `[.., positions, width]`, with the names and initialisation of
/// PyTorch's `MultiheadAttention`. For cross-attention, build on [`Var::attention`].
#[derive(Clone, Debug)]
pub struct MultiHeadAttention<T: Float = f32> {
    /// The query, key and value projections, shaped `[3 * width, width]`.
    pub in_proj_weight: Param<T>,
    /// Shaped `[3 * width]`.
    pub in_proj_bias: Param<T>,
    /// Mixes the heads' results.
    pub out_proj: Linear<T>,
    heads: usize,
    mask: Mask,
}
crate::module!(MultiHeadAttention<T> { in_proj_weight, in_proj_bias, out_proj; skip heads, mask });

impl<T: Float> MultiHeadAttention<T> {
    /// A layer that splits `width` evenly among `heads`, in which every position sees every other.
    pub fn new(width: usize, heads: usize, init: &mut Init<T>) -> Result<Self> {
        if width == 0 || !width.is_multiple_of(heads) {
            bail!(
                Argument,
                "attention: a width of {width} cannot be split among {heads} heads; make it a positive multiple"
            );
        }
        let (stacked, xavier_bound) = (width.saturating_mul(3), (1.5 / width as f64).sqrt());
        Ok(Self {
            in_proj_weight: init.uniform([stacked, width], xavier_bound)?,
            in_proj_bias: init.full([stacked], 0.0)?,
            out_proj: Linear::from_params(
                init.fan_in([width, width], width)?,
                Some(init.full([width], 0.0)?),
            ),
            heads,
            mask: Mask::None,
        })
    }

    /// Lets no position see a later one.
    #[must_use]
    pub fn causal(self) -> Self {
        Self {
            mask: Mask::Causal,
            ..self
        }
    }

    /// As [`forward`](Layer::forward), where no position sees one at which `keep` is false. That has
    /// the shape `[.., positions]`, and is the opposite of PyTorch's `key_padding_mask`.
    ///
    /// A position that sees none gives the bias of [`out_proj`](Self::out_proj).
    #[track_caller]
    pub fn forward_padded<'s>(
        &'s self,
        x: &Var<'s, T>,
        keep: &Array<'s, bool>,
    ) -> Result<Var<'s, T>> {
        self.attend(x, Some(keep))
    }

    #[track_caller]
    fn attend<'s>(&'s self, x: &Var<'s, T>, keep: Option<&Array<'s, bool>>) -> Result<Var<'s, T>> {
        let _span = LayerSpan::of(self, x.tape().scope());
        let &[ref batch @ .., positions, width] = x.shape() else {
            bail!(
                Shape,
                "attention: the input has shape {:?}, not [.., positions, width]",
                x.shape()
            );
        };
        if let Some(keep) = keep.filter(|keep| keep.shape() != &x.shape()[..x.ndim() - 1]) {
            bail!(
                Shape,
                "attention: the padding mask has shape {:?}, but the input {:?}; \
                 it needs all of the input's axes but the last",
                keep.shape(),
                x.shape()
            );
        }
        let by_head = [
            batch.iter().product(),
            positions,
            3,
            self.heads,
            width / self.heads,
        ];
        let keep = keep.map(|keep| keep.within(x.tape().scope()).reshape(&by_head[..2]));
        let stacked = (x.linear_by(&self.in_proj_weight, false, Some(&self.in_proj_bias))?)
            .reshape(by_head)?;
        let mixed = stacked
            .self_attention(self.mask, keep.transpose()?.as_ref())?
            .reshape(x.shape())?;
        drop(stacked);
        mixed.through(&self.out_proj)
    }
}

impl<T: Float> Layer<T> for MultiHeadAttention<T> {
    #[track_caller]
    fn forward<'s>(&'s self, x: &Var<'s, T>) -> Result<Var<'s, T>> {
        self.attend(x, None)
    }
}
