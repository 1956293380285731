use ndspace_array::{bail, raw};

use super::{Init, Layer, Mode, State};
use crate::{
    Float, Result,
    autograd::{LayerSpan, Param, Var},
};

/// Batch normalisation of `[batch, channels, ..]`, as PyTorch's `BatchNorm1d` and `BatchNorm2d`.
///
/// A training pass uses the batch's statistics and moves the running ones towards them, also if
/// the layer is frozen. Any other pass uses the running ones, and so does a layer in [`Mode::Eval`].
#[derive(Clone, Debug)]
pub struct BatchNorm<T: Float = f32> {
    /// The factor of each channel.
    pub weight: Param<T>,
    /// What is added to each channel.
    pub bias: Param<T>,
    /// The running mean of each channel.
    pub running_mean: State<T>,
    /// The running unbiased variance of each channel.
    pub running_var: State<T>,
    mode: Mode,
    momentum: f64,
    eps: f64,
}
crate::module!(BatchNorm<T> { weight, bias, running_mean, running_var, mode; skip momentum, eps });

impl<T: Float> BatchNorm<T> {
    /// A layer for this many channels, with momentum 0.1 and epsilon 1e-5.
    pub fn new(channels: usize, init: &mut Init<T>) -> Result<Self> {
        let mut state = |value| {
            init.full([channels], value)?
                .value()
                .detach()
                .map(State::new)
        };
        Ok(Self {
            running_mean: state(0.0)?,
            running_var: state(1.0)?,
            weight: init.full([channels], 1.0)?,
            bias: init.full([channels], 0.0)?,
            mode: Mode::Follow,
            momentum: 0.1,
            eps: 1e-5,
        })
    }

    /// Sets the share of a batch in the running statistics.
    #[must_use]
    pub fn momentum(self, momentum: f64) -> Self {
        Self { momentum, ..self }
    }

    /// Sets what is added to the variance.
    #[must_use]
    pub fn eps(self, eps: f64) -> Self {
        Self { eps, ..self }
    }
}

impl<T: Float> Layer<T> for BatchNorm<T> {
    #[track_caller]
    fn forward<'s>(&'s self, x: &Var<'s, T>) -> Result<Var<'s, T>> {
        let _span = LayerSpan::of(self, x.tape().scope());
        let (tape, momentum) = (x.tape(), self.momentum);
        let (weight, bias) = (tape.param(&self.weight), tape.param(&self.bias));
        let (mean, variance) = (self.running_mean.value(), self.running_var.value());
        if !tape.is_training_in(self.mode) || x.value().is_empty() {
            return x.batch_norm_by([&mean, &variance], &weight, &bias, self.eps);
        }
        if !(0.0..=1.0).contains(&momentum) {
            bail!(
                Argument,
                "batch_norm: the momentum is {momentum}, but must be from 0 to 1"
            );
        }
        let (y, statistics) = x.batch_norm(&weight, &bias, self.eps)?;
        raw::per_channel(
            x.value(),
            &[("running mean", &mean), ("running variance", &variance)],
        )?;
        if tape.is_replay() || momentum == 0.0 {
            return Ok(y);
        }
        // An update would copy an array that these still share.
        drop((mean, variance));
        for (state, batch) in [&self.running_mean, &self.running_var]
            .into_iter()
            .zip(statistics)
        {
            state.update(|running| {
                // Zero times an infinite old value would be NaN.
                if momentum == 1.0 {
                    return running.assign(&batch);
                }
                raw::scale(running, T::from_f64(1.0 - momentum))?;
                running.add_scaled(T::from_f64(momentum), &batch)
            })?;
        }
        Ok(y)
    }
}
