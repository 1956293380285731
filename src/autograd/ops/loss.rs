//! Losses. The plain ones save the gradient of their mean, so the backward rule only scales it.

use ndspace_array::{
    bail,
    raw::{self, Binary, LossTerms, Targets},
};

use super::per_element;
use crate::{
    Array, Float, Result,
    autograd::{Backward, Extra, Forward, Op, Var},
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
    } else if factor == T::ONE && pass.is_one(&dy) {
        saved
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

/// The settings of a cross-entropy, with PyTorch's meanings and defaults.
///
/// ```
/// # use ndspace::prelude::*;
/// const PADDING: u32 = u32::MAX;
/// let options = CrossEntropyOptions::new().ignore(PADDING).label_smoothing(0.1);
///
/// let scope = Workspace::new(&Config::learning())?.enter();
/// let logits = Tape::eval(&scope).input(&Array::<f32>::zeros([3, 4])?);
/// let labels = Array::from_slice([3], &[2, 0, PADDING])?;
/// let loss = logits.cross_entropy_with(&labels, &options)?;
/// assert!((loss.item()? - 4f32.ln()).abs() < 1e-6);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct CrossEntropyOptions<'s, T: Float = f32> {
    pub(super) settings: LossSettings,
    class_weights: Option<Array<'s, T>>,
}

impl<'s, T: Float> CrossEntropyOptions<'s, T> {
    /// Every label counts, and counts the same, with no smoothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Leaves out the rows with this label, which need not be a class. They get no gradient, and
    /// the mean is over the others. If there are none, the loss is NaN and every gradient 0.
    #[doc(alias = "ignore_index")]
    pub fn ignore(mut self, label: u32) -> Self {
        self.settings.ignored = Some(label);
        self
    }

    /// Spreads this share of each target, from 0 to 1, evenly over all classes.
    pub fn label_smoothing(mut self, share: f64) -> Self {
        self.settings.smoothing = share;
        self
    }

    /// Gives each class a weight, from an array of shape `[classes]`. The summed loss is then
    /// divided by the weights of the labels, not by their number.
    pub fn class_weights(mut self, weights: &Array<'s, T>) -> Self {
        self.class_weights = Some(weights.clone());
        self
    }

    /// The last extra inputs of an op.
    pub(super) fn extras(&self, labels: &Array<'s, u32>) -> impl Iterator<Item = Extra<'s, T>> {
        let class_weights = self.class_weights.as_ref().map(Extra::from);
        [Extra::from(labels)].into_iter().chain(class_weights)
    }
}

/// The options that an op can hold. The labels and any class weights are its last extra inputs.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct LossSettings {
    ignored: Option<u32>,
    smoothing: f64,
}

impl LossSettings {
    /// Reads the labels from the input `at`, and any class weights from the next.
    pub(super) fn targets<'s, T: Float>(
        self,
        pass: &Forward<'s>,
        at: usize,
    ) -> Result<Targets<'s, T>> {
        let class_weights = (pass.input_count() > at + 1).then(|| pass.extra(at + 1));
        Ok(self.with(pass.extra(at)?, class_weights.transpose()?))
    }

    /// Reads back what [`save`] has saved, where the labels were the input `at`.
    pub(super) fn saved<'s, T: Float>(
        self,
        pass: &mut Backward<'_, 's, T>,
        at: usize,
    ) -> Result<(Targets<'s, T>, LossTerms<'s, T>)> {
        let labels = pass.saved()?;
        let class_weights = (pass.input_count() > at + 1).then(|| pass.saved());
        let targets = self.with(labels, class_weights.transpose()?);
        let (rows, scale) = (pass.saved()?, pass.saved()?);
        Ok((targets, LossTerms { rows, scale }))
    }

    fn with<'s, T: Float>(
        self,
        labels: Array<'s, u32>,
        class_weights: Option<Array<'s, T>>,
    ) -> Targets<'s, T> {
        Targets {
            labels,
            class_weights,
            ignored: self.ignored,
            smoothing: self.smoothing,
        }
    }
}

/// Saves what turns logits into their gradient.
pub(super) fn save<'s, T: Float>(
    pass: &mut Forward<'s>,
    targets: &Targets<'s, T>,
    terms: &LossTerms<'s, T>,
) {
    pass.save(&targets.labels);
    targets.class_weights.iter().for_each(|it| pass.save(it));
    pass.save(&terms.rows);
    pass.save(&terms.scale);
}

/// Of logits. It saves them, and writes their gradient over them.
struct CrossEntropyWith(LossSettings);

impl<T: Float> Op<1, T> for CrossEntropyWith {
    fn forward<'s>(
        &self,
        [logits]: [&Array<'s, T>; 1],
        pass: &mut Forward<'s>,
    ) -> Result<Array<'s, T>> {
        let targets = self.0.targets(pass, 1)?;
        let (loss, terms) = targets.loss(logits)?;
        save(pass, &targets, &terms);
        pass.save(logits);
        Ok(loss)
    }

    fn cost(&self, [logits]: [&Array<'_, T>; 1], _: &Array<'_, T>) -> Option<u64> {
        per_element(logits, 48)
    }

    fn backward<'s>(&self, dy: Array<'s, T>, pass: &mut Backward<'_, 's, T>) -> Result<()> {
        let (targets, terms) = self.0.saved(pass, 1)?;
        let grad = targets.logits_grad(pass.saved()?, &terms.times(&dy)?)?;
        pass.give(0, grad)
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

    /// As [`cross_entropy`](Self::cross_entropy), with an ignored label, label smoothing or class
    /// weights.
    #[track_caller]
    pub fn cross_entropy_with(
        &self,
        labels: &Array<'s, u32>,
        options: &CrossEntropyOptions<'s, T>,
    ) -> Result<Self> {
        CrossEntropyWith(options.settings).apply_with([self], options.extras(labels))
    }
}
