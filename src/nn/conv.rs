use ndspace_array::raw;

use super::{ConvOptions, Init, Layer, Pair};
use crate::{
    Float, Result,
    autograd::{LayerSpan, Param, Var},
};

/// [`Var::conv2d`] as a layer, with PyTorch's names, layout and initialisation.
///
/// ```
/// use ndspace::prelude::*;
///
/// let init = &mut Init::new(0, &Device::cpu());
/// let model = Sequential::new()
///     .then(Conv2d::new(3, 16, 3, ConvOptions::new().padding(1), init)?)
///     .then(BatchNorm::new(16, init)?)
///     .then(Relu)
///     .then(MaxPool2d::new(2))
///     .then(Flatten)
///     .then(Linear::new(16 * 4 * 4, 10, init)?);
///
/// let images = Array::ones([5, 3, 8, 8])?;
/// let scope = Workspace::new(&Config::learning())?.enter();
/// let scores = model.forward(&Tape::eval(&scope).input(&images))?;
/// assert_eq!(scores.shape(), [5, 10]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Conv2d<T: Float = f32> {
    /// Shaped `[outputs, inputs / groups, height, width]`.
    pub weight: Param<T>,
    /// Shaped `[outputs]`.
    pub bias: Option<Param<T>>,
    /// The stride, padding, dilation and groups.
    pub options: ConvOptions,
}
crate::module!(Conv2d<T> { weight, bias; skip options });

impl<T: Float> Conv2d<T> {
    /// A layer with a bias, from `inputs` to `outputs` channels.
    pub fn new(
        inputs: usize,
        outputs: usize,
        kernel: impl Pair,
        options: ConvOptions,
        init: &mut Init<T>,
    ) -> Result<Self> {
        let shape = raw::conv2d_weight_shape(inputs, outputs, kernel, options)?;
        let fan_in = raw::Shape::new("conv2d", &shape)?[1..].iter().product();
        Ok(Self {
            weight: init.fan_in(shape, fan_in)?,
            bias: Some(init.fan_in([outputs], fan_in)?),
            options,
        })
    }

    /// A layer with the given values.
    pub fn from_params(weight: Param<T>, bias: Option<Param<T>>, options: ConvOptions) -> Self {
        Self {
            weight,
            bias,
            options,
        }
    }

    /// The same layer without its bias.
    #[must_use]
    pub fn without_bias(self) -> Self {
        Self { bias: None, ..self }
    }
}

impl<T: Float> Layer<T> for Conv2d<T> {
    #[track_caller]
    fn forward<'s>(&'s self, x: &Var<'s, T>) -> Result<Var<'s, T>> {
        let _span = LayerSpan::of(self, x.tape().scope());
        let tape = x.tape();
        let bias = self.bias.as_ref().map(|bias| tape.param(bias));
        x.conv2d(&tape.param(&self.weight), bias.as_ref(), self.options)
    }
}
