use ndspace_array::raw;

use super::{ConvOptions, Init, Layer};
use crate::{
    Float, Result,
    autograd::{LayerSpan, Param, Var},
};

/// [`Var::conv1d`] as a layer, with PyTorch's names, layout and initialisation.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Conv1d<T: Float = f32> {
    /// Shaped `[outputs, inputs / groups, width]`.
    pub weight: Param<T>,
    /// Shaped `[outputs]`.
    pub bias: Option<Param<T>>,
    /// The stride, padding, dilation and groups.
    pub options: ConvOptions,
}
crate::module!(Conv1d<T> { weight, bias; skip options });

impl<T: Float> Conv1d<T> {
    /// A layer with a bias, from `inputs` to `outputs` channels.
    pub fn new(
        inputs: usize,
        outputs: usize,
        kernel: usize,
        options: ConvOptions,
        init: &mut Init<T>,
    ) -> Result<Self> {
        let [_, per_group, ..] =
            raw::conv2d_weight_shape(inputs, outputs, [1, kernel], raw::along_rows(options)?)?;
        let fan_in = per_group.saturating_mul(kernel);
        Ok(Self {
            weight: init.fan_in([outputs, per_group, kernel], fan_in)?,
            bias: Some(init.fan_in([outputs], fan_in)?),
            options,
        })
    }

    /// The same layer without its bias.
    #[must_use]
    pub fn without_bias(self) -> Self {
        Self { bias: None, ..self }
    }
}

impl<T: Float> Layer<T> for Conv1d<T> {
    #[track_caller]
    fn forward<'s>(&'s self, x: &Var<'s, T>) -> Result<Var<'s, T>> {
        let (_span, tape) = (LayerSpan::of(self, x.tape().scope()), x.tape());
        let bias = self.bias.as_ref().map(|bias| tape.param(bias));
        x.conv1d(&tape.param(&self.weight), bias.as_ref(), self.options)
    }
}
