use ndspace_array::{bail, raw};

use super::per_element;
use crate::{
    Array, Float, Result,
    autograd::{Backward, Forward, Op, Var},
    model::Mode,
};

/// The mask is drawn again from the key, so it takes no memory.
struct DropoutOp {
    rate: f64,
    key: u64,
}

impl<T: Float> Op<1, T> for DropoutOp {
    fn forward<'s>(&self, [x]: [&Array<'s, T>; 1], _: &mut Forward<'s>) -> Result<Array<'s, T>> {
        raw::dropout(x, self.rate, self.key)
    }

    fn cost(&self, _: [&Array<'_, T>; 1], result: &Array<'_, T>) -> Option<u64> {
        per_element(result, 16)
    }

    fn backward<'s>(&self, dy: Array<'s, T>, pass: &mut Backward<'_, 's, T>) -> Result<()> {
        pass.give(0, raw::dropout(&dy, self.rate, self.key)?)
    }
}

impl<T: Float> Var<'_, T> {
    /// In training, zeroes each element with probability `rate` and divides the rest by `1 - rate`.
    /// In evaluation it does nothing. The mask follows [`Tape::seed`](crate::autograd::Tape::seed).
    #[track_caller]
    pub fn dropout(&self, rate: f64) -> Result<Self> {
        self.dropout_in(Mode::Follow, rate)
    }

    #[track_caller]
    pub(crate) fn dropout_in(&self, mode: Mode, rate: f64) -> Result<Self> {
        if !(0.0..=1.0).contains(&rate) {
            bail!(
                Argument,
                "dropout: the rate must lie between 0 and 1, not {rate}"
            );
        }
        if rate == 0.0 || !self.tape().is_training_in(mode) {
            return Ok(self.clone());
        }
        DropoutOp {
            rate,
            key: self.tape().rng().next_u64(),
        }
        .apply([self])
    }
}
