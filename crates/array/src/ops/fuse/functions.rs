//! Element-wise functions that are made of the basic ones, on terms and on arrays.

use ndspace_arena::{Error, ErrorKind, Result};
use ndspace_ops::{Float, Operation};

use super::{Term, TermOperand};
use crate::{Array, bail};

impl<'e, T: Float> Term<'e, T> {
    /// The value, limited to `low..=high`. The gradient passes where it lies within them.
    pub fn clamp(self, low: impl TermOperand<'e, T>, high: impl TermOperand<'e, T>) -> Self {
        let clamped = self.maximum(low).minimum(high);
        clamped.equal(self).select(self, clamped)
    }

    /// As [`Array::pow`].
    pub fn pow(self, exponent: T) -> Self {
        let lower = if exponent == T::ZERO {
            T::ZERO
        } else {
            exponent - T::ONE
        };
        let power = self.power(lower.to_f64());
        let mut slope = power * exponent;
        if exponent.to_f64().is_infinite() {
            // Where the power has vanished, so has its slope.
            slope = power.equal(T::ZERO).select(T::ZERO, slope);
        }
        let value = self.power(exponent.to_f64());
        value.stop_gradient().with_slope(self, slope)
    }

    /// The steps of [`Array::pow`], so that both give the same bits.
    fn power(self, p: f64) -> Self {
        if p == 0.0 {
            return self.number(1.0);
        }
        if p.fract() != 0.0 || p.abs() >= u64::MAX as f64 {
            return self.apply(Operation::Pow, &[self.number(p)]);
        }
        let (whole, mut power) = (p.abs() as u64, self);
        for bit in (0..whole.ilog2()).rev() {
            power = power.square();
            if whole >> bit & 1 == 1 {
                power *= self;
            }
        }
        if p < 0.0 { power.recip() } else { power }
    }

    /// The value where it is positive, and `slope` times it elsewhere. The gradient at 0 is `slope`.
    pub fn leaky_relu(self, slope: impl TermOperand<'e, T>) -> Self {
        let scaled = self * slope;
        self.greater(T::ZERO).select(self, scaled)
    }

    /// The Huber loss of the difference `d` from `target`: `d² / 2` up to `|d| = delta`, and
    /// `delta (|d| - delta / 2)` beyond. `fuse` fails unless `delta` is positive.
    pub fn huber(self, target: impl TermOperand<'e, T>, delta: T) -> Self {
        if delta <= T::ZERO || delta.to_f64().is_nan() {
            let message = format!("huber: delta is {delta}; it must be positive, and is usually 1");
            self.recorder.fail(Error::new(ErrorKind::Argument, message));
        }
        let difference = self - target;
        let slope = difference.maximum(-delta).minimum(delta);
        let loss = slope.mul_add(T::from_f64(-0.5), difference) * slope;
        loss.stop_gradient().with_slope(difference, slope)
    }

    /// The cross-entropy between the probability `sigmoid(self)` and the probability `target`. It
    /// neither overflows nor cancels, and its gradient is `sigmoid(self) - target` everywhere.
    #[doc(alias = "bce")]
    pub fn binary_cross_entropy_with_logits(self, target: impl TermOperand<'e, T>) -> Self {
        let target = target.beside(self);
        let error = self.greater(T::ZERO).select(T::ONE, T::ZERO) - target;
        // An infinite logit on the right side costs nothing.
        let linear = error.equal(T::ZERO).select(T::ZERO, error * self);
        let loss = ((-self.abs()).softplus() + linear).stop_gradient();
        (loss.with_slope(self, self.sigmoid() - target)).with_slope(target, -self)
    }
}

impl<T: Float> Array<'_, T> {
    /// Each element where it is positive, and `slope` times it elsewhere. PyTorch's default is 0.01.
    #[track_caller]
    pub fn leaky_relu(&self, slope: T) -> Result<Self> {
        // The usual slopes allow a shorter formula, which differs only in its gradient at 0.
        let is_usual = T::ZERO < slope && slope <= T::ONE;
        Self::fuse_as("leaky_relu", [self], |[x]| match is_usual {
            true => (x * slope).maximum(x),
            false => x.leaky_relu(slope),
        })
    }

    /// The mean [Huber loss](Term::huber) against `target`, which has the same shape.
    #[track_caller]
    pub fn huber(&self, target: &Self, delta: T) -> Result<T> {
        check_target("huber", self, target)?;
        Self::fuse_in_memory_order("huber", [self, target], |[x, y]| x.huber(y, delta))?.mean()
    }

    /// The mean [binary cross-entropy](Term::binary_cross_entropy_with_logits) of these logits against
    /// the probabilities in `target`, which has the same shape.
    #[doc(alias = "bce")]
    #[track_caller]
    pub fn binary_cross_entropy_with_logits(&self, target: &Self) -> Result<T> {
        let op = "binary_cross_entropy_with_logits";
        check_target(op, self, target)?;
        Self::fuse_in_memory_order(op, [self, target], |[x, y]| {
            x.binary_cross_entropy_with_logits(y)
        })?
        .mean()
    }
}

/// Checks that the two sides of a loss have one shape.
pub fn check_target<T: Float>(
    op: &str,
    prediction: &Array<'_, T>,
    target: &Array<'_, T>,
) -> Result<()> {
    if prediction.dims() != target.dims() {
        bail!(
            Shape,
            "{op}: the prediction has shape {:?} but the target {:?}; reshape one, since \
             broadcasting them would give a wrong loss",
            prediction.shape(),
            target.shape()
        );
    }
    Ok(())
}
