use ndspace_array::bail;

use super::{Init, Layer, Linear};
use crate::{
    Float, Mask, Result,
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
}

impl<T: Float> Layer<T> for MultiHeadAttention<T> {
    #[track_caller]
    fn forward<'s>(&'s self, x: &Var<'s, T>) -> Result<Var<'s, T>> {
        let _span = LayerSpan::of(self, x.tape().scope());
        let &[ref batch @ .., positions, width] = x.shape() else {
            bail!(
                Shape,
                "attention: the input has shape {:?}, not [.., positions, width]",
                x.shape()
            );
        };
        let tape = x.tape();
        let (weight, bias) = (
            tape.param(&self.in_proj_weight),
            tape.param(&self.in_proj_bias),
        );
        let by_head = [
            batch.iter().product(),
            positions,
            3,
            self.heads,
            width / self.heads,
        ];
        let stacked = x.linear(&weight, Some(&bias))?.reshape(by_head)?;
        let mixed = stacked.self_attention(self.mask)?.reshape(x.shape())?;
        drop(stacked);
        mixed.through(&self.out_proj)
    }
}
