//! Losses. Each saves the gradient of its mean, so the backward rule only scales it.

use ndspace_array::{
    bail,
    raw::{self, Binary},
};

use crate::{
    Array, Float, Result,
    autograd::{Backward, Forward, Var, graph::Rule},
};

/// The input's gradient is the saved array, times this factor, times `dy`.
struct Scaled(f64);

impl<T: Float> Rule<T> for Scaled {
    fn backward<'s>(&self, dy: Array<'s, T>, pass: &mut Backward<'_, 's, T>) -> Result<()> {
        let factor = raw::binary(Binary::Mul, dy, T::from_f64(self.0))?;
        let dx = raw::binary(Binary::Mul, pass.saved::<T>()?, factor)?;
        pass.give(0, dx)
    }
}

impl<'s, T: Float> Var<'s, T> {
    /// The mean squared difference from `target`, which has the same shape.
    #[track_caller]
    pub fn mse(&self, target: &Array<'s, T>) -> Result<Self> {
        if self.shape() != target.shape() {
            bail!(
                Shape,
                "mse: the prediction has shape {:?} but the target {:?}; reshape one, since \
                 broadcasting them would give a wrong loss",
                self.shape(),
                target.shape()
            );
        }
        let (difference, mut pass) = (self.value().sub(target)?, Forward::of([self]));
        pass.save(&difference);
        let loss = raw::mean_square(&difference)?;
        Ok(pass.finish(Scaled(2.0 / target.len() as f64), loss, [self]))
    }

    /// The mean cross-entropy of these logits, shaped `[.., classes]`, against `labels`, shaped `[..]`.
    #[track_caller]
    pub fn cross_entropy(&self, labels: &Array<'s, u32>) -> Result<Self> {
        let mut pass = Forward::of([self]);
        let (loss, grad) = raw::cross_entropy(self.value(), labels, pass.is_recording())?;
        if let Some(grad) = &grad {
            pass.save(grad);
        }
        Ok(pass.finish(Scaled(1.0), loss, [self]))
    }
}
