use super::{Layer, Mode};
use crate::{Float, Result, autograd::Var};

/// [`Var::dropout`] as a layer, with a [`Mode`].
#[derive(Clone, Copy, Debug)]
pub struct Dropout {
    rate: f64,
    mode: Mode,
}
crate::module!(@impl [T: Float] Dropout, T, mode; skip rate);

impl Dropout {
    /// A layer that drops each element with probability `rate`.
    pub fn new(rate: f64) -> Self {
        let mode = Mode::Follow;
        Self { rate, mode }
    }

    /// As [`Module::set_mode`](super::Module::set_mode), which could not infer this layer's element type.
    pub fn set_mode(&mut self, mode: Mode) {
        self.mode = mode;
    }
}

impl<T: Float> Layer<T> for Dropout {
    #[track_caller]
    fn forward<'s>(&'s self, x: &Var<'s, T>) -> Result<Var<'s, T>> {
        x.dropout_in(self.mode, self.rate)
    }
}
