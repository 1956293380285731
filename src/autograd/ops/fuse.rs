//! An element-wise expression as one op, and the functions and losses that are such expressions.

use std::array;

use ndspace_array::raw::{self, Entry, Expression, MAX_FUSED_INPUTS, MAX_FUSED_STEPS, Operation};

use super::per_element;
use crate::{
    Array, Float, Result, Term,
    autograd::{Backward, Forward, Op, Var},
};

/// Most expressions have no more entries than this, and so take a small record in the graph.
const SHORT: usize = 32;
const LONG: usize = MAX_FUSED_INPUTS + MAX_FUSED_STEPS;

/// An expression of at most `ROOM` entries.
struct Fused<const ROOM: usize> {
    name: &'static str,
    entries: [Entry; ROOM],
    len: usize,
}

impl<const ROOM: usize> Fused<ROOM> {
    fn new(name: &'static str, traced: &[Entry]) -> Self {
        let (mut entries, len) = ([Entry::Input(0); ROOM], traced.len());
        entries[..len].copy_from_slice(traced);
        Self { name, entries, len }
    }

    fn entries(&self) -> &[Entry] {
        &self.entries[..self.len]
    }
}

impl<T: Float, const N: usize, const ROOM: usize> Op<N, T> for Fused<ROOM> {
    fn forward<'s>(
        &self,
        inputs: [&Array<'s, T>; N],
        pass: &mut Forward<'s>,
    ) -> Result<Array<'s, T>> {
        inputs.iter().for_each(|input| pass.save(input));
        raw::evaluate(self.name, self.entries(), &inputs)
    }

    fn cost(&self, _: [&Array<'_, T>; N], result: &Array<'_, T>) -> Option<u64> {
        let each = self.entries().iter().map(|entry| match entry {
            Entry::Apply(Operation::Unary(_) | Operation::Pow, _) => 16,
            Entry::Apply(..) => 1,
            Entry::Input(_) | Entry::Number(_) => 0,
        });
        per_element(result, each.sum())
    }

    /// It takes one pass for each gradient, so that a broadcast input's is summed and freed before
    /// the next is made.
    fn backward<'s>(&self, dy: Array<'s, T>, pass: &mut Backward<'_, 's, T>) -> Result<()> {
        let mut saved = [const { None }; N];
        for input in &mut saved {
            *input = Some(pass.saved::<T>()?);
        }
        let arrays: [_; MAX_FUSED_INPUTS + 1] =
            array::from_fn(|at| saved.get(at).and_then(Option::as_ref).unwrap_or(&dy));
        for input in 0..N {
            if pass.needs(input) {
                let grad = raw::evaluate_gradient(self.name, self.entries(), &arrays[..=N], input)?;
                pass.give(input, grad)?;
            }
        }
        Ok(())
    }
}

impl<'s, T: Float> Var<'s, T> {
    /// As [`Array::fuse`], with the gradients that the separate ops would give.
    ///
    /// It saves only its inputs. The backward pass computes the values between them and the result
    /// again, in one pass for each input that needs a gradient.
    ///
    /// ```
    /// # use ndspace::prelude::*;
    /// let scope = Workspace::new(&Config::learning())?.enter();
    /// let tape = Tape::eval(&scope);
    /// let x = tape.watch(&Array::from_slice([2], &[1.0f32, -2.0])?);
    /// let scale = tape.input(&Array::full([], 3.0)?);
    /// let y = Var::fuse([&x, &scale], |[x, scale]| (x * scale).relu().square())?;
    /// let [dx] = y.sum()?.gradients([&x])?;
    /// assert_eq!(dx.to_vec()?, [18.0, 0.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn fuse<const N: usize>(
        inputs: [&Self; N],
        expression: impl for<'e> FnOnce([Term<'e, T>; N]) -> Term<'e, T>,
    ) -> Result<Self> {
        Self::fuse_as("fuse", inputs, expression)
    }

    /// [`fuse`](Self::fuse), under the name that errors and recordings give it.
    #[track_caller]
    pub(crate) fn fuse_as<const N: usize>(
        name: &'static str,
        inputs: [&Self; N],
        expression: impl for<'e> FnOnce([Term<'e, T>; N]) -> Term<'e, T>,
    ) -> Result<Self> {
        let mut traced = Expression::default();
        let entries = raw::trace(&mut traced, expression)?;
        match entries.len() <= SHORT {
            true => Fused::<SHORT>::new(name, entries).apply(inputs),
            false => Fused::<LONG>::new(name, entries).apply(inputs),
        }
    }

    /// As [`Array::leaky_relu`]. The gradient at 0 is `slope`.
    #[track_caller]
    pub fn leaky_relu(&self, slope: T) -> Result<Self> {
        Self::fuse_as("leaky_relu", [self], |[x]| x.leaky_relu(slope))
    }

    /// The mean [Huber loss](Term::huber) against `target`, which has the same shape. For another
    /// reduction, or for a target with a gradient, use the term's method in [`fuse`](Self::fuse).
    #[track_caller]
    pub fn huber(&self, target: &Array<'s, T>, delta: T) -> Result<Self> {
        self.mean_loss("huber", target, |[x, y]| x.huber(y, delta))
    }

    /// The mean [binary cross-entropy](Term::binary_cross_entropy_with_logits) of these logits against
    /// the probabilities in `target`, which has the same shape. For weights or another reduction, use
    /// the term's method in [`fuse`](Self::fuse).
    #[doc(alias = "bce")]
    #[track_caller]
    pub fn binary_cross_entropy_with_logits(&self, target: &Array<'s, T>) -> Result<Self> {
        self.mean_loss("binary_cross_entropy_with_logits", target, |[x, y]| {
            x.binary_cross_entropy_with_logits(y)
        })
    }

    #[track_caller]
    fn mean_loss(
        &self,
        name: &'static str,
        target: &Array<'s, T>,
        loss: impl for<'e> FnOnce([Term<'e, T>; 2]) -> Term<'e, T>,
    ) -> Result<Self> {
        raw::check_target(name, self.value(), target)?;
        Self::fuse_as(name, [self, &self.tape().input(target)], loss)?.mean()
    }
}
