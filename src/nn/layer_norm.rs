use super::{Init, Layer};
use crate::{
    Float, Result,
    autograd::{LayerSpan, Param, Var},
};

/// Normalises the last axis to mean 0 and variance 1, then scales and shifts it.
#[derive(Clone, Debug)]
pub struct LayerNorm<T: Float = f32> {
    /// Starts at 1.
    pub weight: Param<T>,
    /// Starts at 0.
    pub bias: Param<T>,
    eps: f64,
}
crate::module!(LayerNorm<T> { weight, bias; skip eps });

impl<T: Float> LayerNorm<T> {
    /// A layer for a last axis of `width`, with epsilon 1e-5.
    pub fn new(width: usize, init: &mut Init<T>) -> Result<Self> {
        Ok(Self {
            weight: init.full([width], 1.0)?,
            bias: init.full([width], 0.0)?,
            eps: 1e-5,
        })
    }

    /// Sets what is added to the variance.
    #[must_use]
    pub fn eps(self, eps: f64) -> Self {
        Self { eps, ..self }
    }
}

impl<T: Float> Layer<T> for LayerNorm<T> {
    #[track_caller]
    fn forward<'s>(&'s self, x: &Var<'s, T>) -> Result<Var<'s, T>> {
        let _span = LayerSpan::of(self, x.tape().scope());
        x.layer_norm(
            &x.tape().param(&self.weight),
            &x.tape().param(&self.bias),
            self.eps,
        )
    }
}
