//! A linear head and its cross-entropy as one op, which never holds all the logits.

use std::marker::PhantomData;

use ndspace_array::raw::{self, Binary, LinearLoss};

use super::{
    loss::{CrossEntropyOptions, LossSettings, save},
    per_element,
};
use crate::{
    Array, Element, Float, Result,
    autograd::{Backward, Extra, Forward, Op, Param, Var},
    bf16, f16,
    model::ParamValue,
};

const WEIGHT: usize = 1;
const BIAS: usize = 2;

/// Of the head's input. The extra inputs are the weight, stored as `W`, any bias, and the targets.
struct LinearCrossEntropy<W> {
    stored: PhantomData<W>,
    settings: LossSettings,
    classes: usize,
    has_bias: bool,
    /// Whether the weight or the bias trains. Only then are the logits made a second time.
    trains: bool,
}

impl<W> LinearCrossEntropy<W> {
    fn labels(&self) -> usize {
        BIAS + usize::from(self.has_bias)
    }
}

impl<T: Float, W: Element> Op<1, T> for LinearCrossEntropy<W> {
    fn forward<'s>(&self, [x]: [&Array<'s, T>; 1], pass: &mut Forward<'s>) -> Result<Array<'s, T>> {
        let targets = self.settings.targets(pass, self.labels())?;
        let weight = pass.extra::<W>(WEIGHT)?;
        let bias = self.has_bias.then(|| pass.extra(BIAS)).transpose()?;
        let head = LinearLoss::new(x, weight.clone(), bias.clone(), &targets)?;
        let (loss, terms, dx) = head.forward(pass.needs(0))?;
        save(pass, &targets, &terms);
        dx.iter().for_each(|dx| pass.save(dx));
        if self.trains {
            pass.save(x);
            pass.save(&weight);
            bias.iter().for_each(|bias| pass.save(bias));
        }
        Ok(loss)
    }

    fn cost(&self, [x]: [&Array<'_, T>; 1], _: &Array<'_, T>) -> Option<u64> {
        per_element(x, self.classes.saturating_mul(4))
    }

    fn backward<'s>(&self, dy: Array<'s, T>, pass: &mut Backward<'_, 's, T>) -> Result<()> {
        let (targets, terms) = self.settings.saved(pass, self.labels())?;
        let terms = terms.times(&dy)?;
        if let Some(dx) = pass.saved_for::<T>(0)? {
            let dx = raw::binary(Binary::Mul, dx, &terms.scale)?.reshape(pass.shape(0))?;
            pass.give(0, dx)?;
        }
        let needs_bias = self.has_bias && pass.needs(BIAS);
        if !needs_bias && !pass.needs(WEIGHT) {
            return Ok(());
        }
        let (x, weight) = (pass.saved()?, pass.saved::<W>()?);
        let bias = self.has_bias.then(|| pass.saved()).transpose()?;
        let head = LinearLoss::new(&x, weight, bias, &targets)?;
        let mut dbias = (needs_bias.then(|| dy.new_zeros([self.classes]))).transpose()?;
        if pass.needs(WEIGHT) {
            pass.give_in_place(WEIGHT, &dy, |sum| {
                head.add_gradients(&terms, Some(sum), dbias.as_mut())
            })?;
        } else {
            head.add_gradients(&terms, None, dbias.as_mut())?;
        }
        dbias.map_or(Ok(()), |dbias| pass.give(BIAS, dbias))
    }
}

impl<'s, T: Float> Var<'s, T> {
    /// The mean cross-entropy of the logits `self · weightᵀ + bias`, which never exist all at once.
    ///
    /// `self` is `[.., width]`, `weight` is `[classes, width]` and `labels` is `[..]`. The logits are
    /// made in tiles of 2¹⁹ values (2²² on a GPU), or of 256 classes if that is more. The weight may
    /// also be an embedding's, and its gradient is added where it lies. It may be
    /// [frozen in 16 bits](Param::freeze_as). A low-rank adapter of its layer plays no part.
    ///
    /// A head that trains makes its logits twice, so it costs four matrix products where
    /// [`linear`](Self::linear) and [`cross_entropy_with`](Self::cross_entropy_with) cost three. A
    /// frozen one costs two either way.
    ///
    /// ```
    /// # use ndspace::prelude::*;
    /// let tokens = Embedding::new(5000, 16, &mut Init::new(0, &Device::cpu()))?;
    /// let mut grads = Grads::new(&tokens)?;
    /// let text = Array::from_slice([5], &[7, 4021, 13, 7, 999])?;
    /// let (ids, next) = (text.slice(0, ..4)?, text.slice(0, 1..)?);
    /// Workspace::new(&Config::learning())?.scoped(|scope| {
    ///     let hidden = tokens.forward(Tape::train(scope), &ids)?;
    ///     let options = CrossEntropyOptions::new();
    ///     hidden.linear_cross_entropy(&tokens.weight, None, &next, &options)?.backward(&mut grads)
    /// })?;
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn linear_cross_entropy(
        &self,
        weight: &'s Param<T>,
        bias: Option<&'s Param<T>>,
        labels: &Array<'s, u32>,
        options: &CrossEntropyOptions<'s, T>,
    ) -> Result<Self> {
        let (tape, head) = (self.tape(), (weight, bias));
        match weight.any_value() {
            ParamValue::Full(_) => apply::<T, T>(self, head, &tape.param(weight), labels, options),
            ParamValue::F16(stored) => apply::<T, f16>(self, head, stored, labels, options),
            ParamValue::BF16(stored) => apply::<T, bf16>(self, head, stored, labels, options),
        }
    }
}

/// `stored` is the weight as an input of the op, and holds `W`.
#[track_caller]
fn apply<'s, T: Float, W: Element>(
    x: &Var<'s, T>,
    (weight, bias): (&'s Param<T>, Option<&'s Param<T>>),
    stored: impl Into<Extra<'s, T>>,
    labels: &Array<'s, u32>,
    options: &CrossEntropyOptions<'s, T>,
) -> Result<Var<'s, T>> {
    let tape = x.tape();
    let op = LinearCrossEntropy::<W> {
        stored: PhantomData,
        settings: options.settings,
        classes: weight.shape().first().map_or(0, |&classes| classes),
        has_bias: bias.is_some(),
        trains: tape.trains(weight) || bias.is_some_and(|bias| tape.trains(bias)),
    };
    let bias = bias.map(|bias| Extra::from(&tape.param(bias)));
    let head = [stored.into()].into_iter().chain(bias);
    op.apply_with([x], head.chain(options.extras(labels)))
}
