use super::{Init, Layer};
use crate::{
    Float, Result,
    autograd::{LayerSpan, Param, Var},
};

/// `x · weightᵀ + bias` over the last axis, with PyTorch's names, orientation and initialisation.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Linear<T: Float = f32> {
    /// Shaped `[outputs, inputs]`.
    pub weight: Param<T>,
    /// Shaped `[outputs]`.
    pub bias: Option<Param<T>>,
}
crate::module!(Linear<T> { weight, bias });

impl<T: Float> Linear<T> {
    /// A layer with a bias.
    pub fn new(inputs: usize, outputs: usize, init: &mut Init<T>) -> Result<Self> {
        let weight = init.fan_in([outputs, inputs], inputs)?;
        Ok(Self {
            weight,
            bias: Some(init.fan_in([outputs], inputs)?),
        })
    }

    /// A layer with the given values.
    pub fn from_params(weight: Param<T>, bias: Option<Param<T>>) -> Self {
        Self { weight, bias }
    }

    /// The same layer without its bias.
    #[must_use]
    pub fn without_bias(self) -> Self {
        Self { bias: None, ..self }
    }
}

impl<T: Float> Layer<T> for Linear<T> {
    #[track_caller]
    fn forward<'s>(&'s self, x: &Var<'s, T>) -> Result<Var<'s, T>> {
        let _span = LayerSpan::of(self, x.tape().scope());
        let tape = x.tape();
        x.linear(
            &tape.param(&self.weight),
            self.bias.as_ref().map(|bias| tape.param(bias)).as_ref(),
        )
    }
}
