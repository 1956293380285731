use super::Layer;
use crate::{Float, Result, autograd::Var};

/// [`Var::dropout`] as a layer.
#[derive(Clone, Copy, Debug)]
pub struct Dropout {
    rate: f64,
}
crate::module!(@impl [T: Float] Dropout, T, ; skip rate);

impl Dropout {
    /// A layer that drops each element with probability `rate`.
    pub fn new(rate: f64) -> Self {
        Self { rate }
    }
}

impl<T: Float> Layer<T> for Dropout {
    #[track_caller]
    fn forward<'s>(&'s self, x: &Var<'s, T>) -> Result<Var<'s, T>> {
        x.dropout(self.rate)
    }
}
