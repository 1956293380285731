//! Drawing classes by their weights.

use ndspace_arena::Result;
use ndspace_ops::Float;

use super::sort::{SortOrder, first_in_order};
use crate::{
    Array, Rng,
    backend::multinomial::{CheckWeightsCall, DrawClassesCall},
    bail,
    context::OpContext,
};

/// Whether [`Array::multinomial`] may draw a class again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Replacement {
    /// The draws are independent.
    With,
    /// Each draw is among the classes that its row has not drawn yet.
    Without,
}

impl<'s, T: Float> Array<'s, T> {
    /// Draws `count` classes for each row of weights, which lie along the last axis and need not sum
    /// to 1. The draws replace that axis. A class of weight 0 is never drawn.
    ///
    /// ```
    /// # use {ndspace_arena::*, ndspace_array::*};
    /// let logits = Array::from_slice([1, 3], &[-90.0f32, 90.0, 0.0])?;
    /// let token = logits.softmax(1)?.multinomial(1, Replacement::With, &mut Rng::seed(0))?;
    /// assert_eq!(token.item()?, 1);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If a weight is negative, infinite or NaN, or if a row has too few positive weights for its
    /// draws. A GPU reports these at the next read.
    #[doc(alias("categorical", "choice"))]
    #[track_caller]
    pub fn multinomial(
        &self,
        count: usize,
        replacement: Replacement,
        rng: &mut Rng,
    ) -> Result<Array<'s, u32>> {
        let (op, last) = ("multinomial", self.ndim().saturating_sub(1));
        let classes = self.shape().last().copied().unwrap_or(0);
        let needed = if replacement == Replacement::With {
            1
        } else {
            count.max(1)
        };
        if classes < needed || u32::try_from(classes).is_err() {
            bail!(
                Argument,
                "{op}: the last axis of shape {:?} has {classes} classes, and the draws need from {needed} to {}",
                self.shape(),
                u32::MAX
            );
        }
        let context = OpContext::of(op, self);
        let (shape, x) = (
            self.dims().replace(op, last, &[count])?,
            self.dense(&context)?,
        );
        let weights = x.as_view();
        context.run(CheckWeightsCall { weights, needed })?;
        if replacement == Replacement::Without {
            // Each class arrives after an exponential wait, at the rate of its weight.
            let noise = context.generate(x.shape(), |_| rng.uniform::<T>())?;
            let waits = Self::fuse_as(op, [&*x, &noise], |[weight, u]| {
                let wait = (-(-u).log1p()).ln() - weight.ln();
                weight
                    .greater(T::ZERO)
                    .select(wait, T::from_f64(f64::INFINITY))
            })?;
            return first_in_order(op, &waits, last, Some(count), SortOrder::Ascending);
        }
        if shape.size() == 0 {
            return context.full(&shape, 0);
        }
        let shares = context.generate(&shape, |_| rng.uniform::<f64>())?;
        context.compute(&shape, |out| {
            let (weights, shares) = (x.as_view(), shares.as_view());
            context.run(DrawClassesCall {
                weights,
                shares,
                out,
            })
        })
    }
}
