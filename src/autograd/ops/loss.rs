//! Losses. Each saves the gradient of its mean, so the backward rule only scales it.

use ndspace_array::{
    bail,
    raw::{self, Binary},
};

use super::per_element;
use crate::{
    Array, Float, Result,
    autograd::{Backward, Forward, Op, Var},
};

/// The input's gradient is the saved array, times `factor`, times `dy`.
#[track_caller]
fn give_scaled<'s, T: Float>(
    factor: f64,
    dy: Array<'s, T>,
    pass: &mut Backward<'_, 's, T>,
) -> Result<()> {
    let (saved, factor) = (pass.saved::<T>()?, T::from_f64(factor));
    // Reading the number saves an op, but would make a GPU wait.
    let dx = if dy.device().is_cpu() {
        raw::binary(Binary::Mul, saved, dy.as_slice()?[0] * factor)?
    } else {
        raw::binary(Binary::Mul, saved, raw::binary(Binary::Mul, dy, factor)?)?
    };
    pass.give(0, dx)
}

/// Of a prediction and a constant target.
struct MeanSquaredError;

impl<T: Float> Op<2, T> for MeanSquaredError {
    fn forward<'s>(
        &self,
        [prediction, target]: [&Array<'s, T>; 2],
        pass: &mut Forward<'s>,
    ) -> Result<Array<'s, T>> {
        let difference = prediction.sub(target)?;
        pass.save(&difference);
        raw::mean_square(&difference)
    }

    fn cost(&self, _: [&Array<'_, T>; 2], _: &Array<'_, T>) -> Option<u64> {
        Some(0)
    }

    fn backward<'s>(&self, dy: Array<'s, T>, pass: &mut Backward<'_, 's, T>) -> Result<()> {
        let count: usize = pass.shape(0).iter().product();
        give_scaled(2.0 / count as f64, dy, pass)
    }
}

/// Of logits, with the labels as an extra input.
struct CrossEntropy;

impl<T: Float> Op<1, T> for CrossEntropy {
    fn forward<'s>(
        &self,
        [logits]: [&Array<'s, T>; 1],
        pass: &mut Forward<'s>,
    ) -> Result<Array<'s, T>> {
        let (loss, grad) = raw::cross_entropy(logits, &pass.extra(1)?, pass.is_recording())?;
        if let Some(grad) = &grad {
            pass.save(grad);
        }
        Ok(loss)
    }

    fn cost(&self, [logits]: [&Array<'_, T>; 1], _: &Array<'_, T>) -> Option<u64> {
        per_element(logits, 48)
    }

    fn backward<'s>(&self, dy: Array<'s, T>, pass: &mut Backward<'_, 's, T>) -> Result<()> {
        give_scaled(1.0, dy, pass)
    }
}

impl<'s, T: Float> Var<'s, T> {
    /// The mean squared difference from `target`, which has the same shape.
    #[track_caller]
    pub fn mse(&self, target: &Array<'s, T>) -> Result<Self> {
        if raw::shape_of(self.value()) != raw::shape_of(target) {
            bail!(
                Shape,
                "mse: the prediction has shape {:?} but the target {:?}; reshape one, since \
                 broadcasting them would give a wrong loss",
                self.shape(),
                target.shape()
            );
        }
        MeanSquaredError.apply([self, &self.tape().input(target)])
    }

    /// The mean cross-entropy of these logits, shaped `[.., classes]`, against `labels`, shaped `[..]`.
    #[track_caller]
    pub fn cross_entropy(&self, labels: &Array<'s, u32>) -> Result<Self> {
        CrossEntropy.apply_with([self], [labels])
    }
}
