//! Layers that enlarge images.

use ndspace_array::raw::{self, TransposedConv};

use super::{ConvOptions, Init, Layer, Pair};
use crate::{
    Float, Result,
    autograd::{LayerSpan, Param, Var},
};

/// [`Var::conv_transpose2d`] as a layer, with PyTorch's names, layout and initialisation.
///
/// ```
/// # use ndspace::prelude::*;
/// let options = ConvOptions::new().stride(2).padding(1);
/// let double = ConvTranspose2d::new(16, 3, 4, options, &mut Init::new(0, &Device::cpu()))?;
/// let scope = Workspace::new(&Config::learning())?.enter();
/// let images = Tape::eval(&scope).input(&Array::ones([5, 16, 8, 8])?);
/// assert_eq!(double.forward(&images)?.shape(), [5, 3, 16, 16]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct ConvTranspose2d<T: Float = f32> {
    /// Shaped `[inputs, outputs / groups, height, width]`.
    pub weight: Param<T>,
    /// Shaped `[outputs]`.
    pub bias: Option<Param<T>>,
    /// The stride, padding, dilation and groups.
    pub options: ConvOptions,
    output_padding: [usize; 2],
}
crate::module!(ConvTranspose2d<T> { weight, bias; skip options, output_padding });

impl<T: Float> ConvTranspose2d<T> {
    /// A layer with a bias, from `inputs` to `outputs` channels.
    pub fn new(
        inputs: usize,
        outputs: usize,
        kernel: impl Pair,
        options: ConvOptions,
        init: &mut Init<T>,
    ) -> Result<Self> {
        let shape = TransposedConv::new(options, 0)?.weight_shape(inputs, outputs, kernel)?;
        // PyTorch counts the weight's second axis here too, though that holds the outputs.
        let fan_in = raw::Shape::new("conv_transpose2d", &shape)?[1..]
            .iter()
            .product();
        Ok(Self {
            weight: init.fan_in(shape, fan_in)?,
            bias: Some(init.fan_in([outputs], fan_in)?),
            options,
            output_padding: [0; 2],
        })
    }

    /// Adds this many rows below the result and columns to its right. It must be less than the
    /// stride or the dilation.
    #[must_use]
    pub fn output_padding(self, padding: impl Pair) -> Self {
        Self {
            output_padding: raw::sides(padding),
            ..self
        }
    }

    /// The same layer without its bias.
    #[must_use]
    pub fn without_bias(self) -> Self {
        Self { bias: None, ..self }
    }
}

impl<T: Float> Layer<T> for ConvTranspose2d<T> {
    #[track_caller]
    fn forward<'s>(&'s self, x: &Var<'s, T>) -> Result<Var<'s, T>> {
        let (_span, tape) = (LayerSpan::of(self, x.tape().scope()), x.tape());
        let bias = self.bias.as_ref().map(|bias| tape.param(bias));
        let weight = tape.param(&self.weight);
        x.conv_transpose2d(&weight, bias.as_ref(), self.options, self.output_padding)
    }
}

/// [`Var::upsample_nearest2d`] as a layer.
#[derive(Clone, Copy, Debug)]
pub struct Upsample {
    factor: [usize; 2],
}
crate::module!(@impl [T: Float] Upsample, T, ; skip factor);

impl Upsample {
    /// A layer that repeats each pixel `factor` times down and across.
    pub fn nearest(factor: impl Pair) -> Self {
        Self {
            factor: raw::sides(factor),
        }
    }
}

impl<T: Float> Layer<T> for Upsample {
    #[track_caller]
    fn forward<'s>(&'s self, x: &Var<'s, T>) -> Result<Var<'s, T>> {
        x.upsample_nearest2d(self.factor)
    }
}
