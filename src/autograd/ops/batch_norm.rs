//! Batch normalisation.

use ndspace_array::{bail, raw};

use crate::{
    Array, Float, Result,
    autograd::{Backward, Forward, Op, Var},
};

/// Of an input, a weight and a bias, with the mean and the variance as extra inputs.
struct Normalise {
    eps: f64,
    /// If the statistics are the batch's own, the share that each value has in them.
    share: Option<f64>,
}

impl<T: Float> Op<3, T> for Normalise {
    fn forward<'s>(
        &self,
        [x, weight, bias]: [&Array<'s, T>; 3],
        pass: &mut Forward<'s>,
    ) -> Result<Array<'s, T>> {
        let (mean, variance) = (pass.extra::<T>(3)?, pass.extra::<T>(4)?);
        let inverse = variance.add(T::from_f64(self.eps))?.sqrt()?.recip()?;
        let scale = inverse.mul(weight)?;
        pass.save(&scale);
        // With given statistics, only the weight's gradient reads the input.
        for array in [x, &mean, &inverse] {
            match self.share {
                Some(_) => pass.save(array),
                None => pass.save_for(1, array),
            }
        }
        raw::centred_affine(x, [&mean, &scale, bias], None)
    }

    fn cost(&self, _: [&Array<'_, T>; 3], _: &Array<'_, T>) -> Option<u64> {
        Some(0)
    }

    fn backward<'s>(&self, mut dy: Array<'s, T>, pass: &mut Backward<'_, 's, T>) -> Result<()> {
        let scale = pass.saved::<T>()?;
        let mut next = || match self.share {
            Some(_) => pass.saved::<T>().map(Some),
            None => pass.saved_for::<T>(1),
        };
        let centred = next()?.zip(next()?).zip(next()?);
        dy = dy.contiguous()?;
        let dbias = raw::sum_per_channel(&dy)?;
        if let Some(((x, mean), inverse)) = centred {
            let dweight = raw::centred_dot(&x, &mean, Some(&dy))?.mul(&inverse)?;
            if let Some(share) = self.share.filter(|_| pass.needs(0)) {
                let back = scale.mul(T::from_f64(-share))?;
                let (slope, shift) = (back.mul(&dweight)?.mul(&inverse)?, back.mul(&dbias)?);
                let dx = raw::centred_affine(&x, [&mean, &slope, &shift], Some([&dy, &scale]))?;
                pass.give(0, dx)?;
            }
            pass.give(1, dweight)?;
        }
        if self.share.is_none() && pass.needs(0) {
            let zeros = scale.zeros_like()?;
            pass.give(0, raw::centred_affine(&dy, [&zeros, &scale, &zeros], None)?)?;
        }
        pass.give(2, dbias)
    }
}

impl<'s, T: Float> Var<'s, T> {
    /// Normalises each channel of `[batch, channels, ..]` by its mean and variance in this batch,
    /// then multiplies it by its `weight` and adds its `bias`.
    ///
    /// It also gives those means and the unbiased variances, which are 0 for an empty batch.
    /// A single value per channel is an error.
    #[track_caller]
    pub fn batch_norm(
        &self,
        weight: &Self,
        bias: &Self,
        eps: f64,
    ) -> Result<(Self, [Array<'s, T>; 2])> {
        let dims @ [batch, channels, plane] = raw::per_channel(self.value(), &[])?;
        let count = batch * plane;
        if count == 1 {
            bail!(
                Shape,
                "batch_norm: shape {:?} has 1 value per channel, which gives no variance; \
                 train on larger batches (`Loader::drop_last` leaves out a short one), or use \
                 `Tape::eval` or `set_mode(Mode::Eval)`",
                self.shape()
            );
        }
        let (x, share) = (self.value().contiguous()?, 1.0 / count.max(1) as f64);
        let over = |count: usize| T::from_f64(count.max(1) as f64);
        let mean = match (count, plane) {
            (0, _) => raw::sum_per_channel(&x)?,
            (_, 1) => x.reshape([batch, channels])?.mean_axis(0)?,
            _ => x.reshape(dims)?.mean_axis([0, 2])?,
        };
        let squares = raw::centred_dot(&x, &mean, None)?;
        let statistics = [&mean, &squares.div(over(count))?];
        let y = normalise([self, weight, bias], statistics, eps, Some(share))?;
        Ok((y, [mean, squares.div(over(count.saturating_sub(1)))?]))
    }

    /// As [`batch_norm`](Self::batch_norm), by a given mean and variance for each channel.
    #[track_caller]
    pub fn batch_norm_by(
        &self,
        statistics: [&Array<'s, T>; 2],
        weight: &Self,
        bias: &Self,
        eps: f64,
    ) -> Result<Self> {
        normalise([self, weight, bias], statistics, eps, None)
    }
}

#[track_caller]
fn normalise<'s, T: Float>(
    inputs: [&Var<'s, T>; 3],
    [mean, variance]: [&Array<'s, T>; 2],
    eps: f64,
    share: Option<f64>,
) -> Result<Var<'s, T>> {
    if !(0.0..f64::INFINITY).contains(&eps) {
        bail!(
            Argument,
            "batch_norm: epsilon is {eps}; use a small positive number, such as 1e-5"
        );
    }
    let [x, weight, bias] = inputs.map(Var::value);
    raw::per_channel(
        x,
        &[
            ("weight", weight),
            ("bias", bias),
            ("mean", mean),
            ("variance", variance),
        ],
    )?;
    let variance = variance.within(inputs[0].tape().scope());
    // With no epsilon at all, a constant channel would give 0 / 0.
    let eps = if eps == 0.0 {
        f32::MIN_POSITIVE.into()
    } else {
        eps
    };
    Normalise { eps, share }.apply_with(inputs, [mean, &variance])
}
