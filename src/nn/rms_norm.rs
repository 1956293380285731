use super::{Init, Layer};
use crate::{
    Float, Result,
    autograd::{LayerSpan, Param, Var},
};

/// Divides the last axis by its root mean square, then scales it.
#[derive(Clone, Debug)]
pub struct RmsNorm<T: Float = f32> {
    /// Starts at 1.
    pub weight: Param<T>,
    eps: f64,
}
crate::module!(RmsNorm<T> { weight; skip eps });

impl<T: Float> RmsNorm<T> {
    /// A layer for a last axis of `width`, with epsilon 1e-6, as Llama has in `transformers`.
    pub fn new(width: usize, init: &mut Init<T>) -> Result<Self> {
        Ok(Self {
            weight: init.full([width], 1.0)?,
            eps: 1e-6,
        })
    }

    /// Sets what is added to the mean square.
    #[must_use]
    pub fn eps(self, eps: f64) -> Self {
        Self { eps, ..self }
    }
}

impl<T: Float> Layer<T> for RmsNorm<T> {
    #[track_caller]
    fn forward<'s>(&'s self, x: &Var<'s, T>) -> Result<Var<'s, T>> {
        let _span = LayerSpan::of(self, x.tape().scope());
        x.rms_norm(&x.tape().param(&self.weight), self.eps)
    }
}
