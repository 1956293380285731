use std::fmt;

use super::{Grads, Tape, graph::Producer, walk::differentiate};
use crate::{Array, Float, Result};

/// An array in a forward pass, with the graph that made it.
///
/// It has the differentiable ops and the operators of [`Array`], but its reductions give a `Var`, so
/// that none cuts the gradient. For the other ops, use its [`value`](Self::value). It stays on its thread, and a clone shares everything.
///
/// ```
/// # use ndspace::prelude::*;
/// let scope = Workspace::new(&Config::learning())?.enter();
/// let x = Tape::eval(&scope).watch(&Array::from_slice([2], &[1.0f32, 3.0])?);
/// let y = (x.square()? * 0.5 + &x).sum()?;
/// assert_eq!(y.item()?, 9.0);
/// let [dx] = y.gradients([&x])?;
/// assert_eq!(dx.to_vec()?, [2.0, 4.0]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
pub struct Var<'s, T: Float = f32> {
    pub(super) value: Array<'s, T>,
    pub(super) source: Producer<'s, T>,
    pub(super) tape: Tape<'s>,
}

impl<'s, T: Float> Var<'s, T> {
    /// The pass that this belongs to.
    pub fn tape(&self) -> Tape<'s> {
        self.tape
    }

    /// The value, without its graph.
    pub fn value(&self) -> &Array<'s, T> {
        &self.value
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        self.value.shape()
    }

    /// The number of axes.
    pub fn ndim(&self) -> usize {
        self.value.ndim()
    }

    /// The only element. It is an error if there are more or none.
    pub fn item(&self) -> Result<T> {
        self.value.item()
    }

    /// The same value as a constant.
    #[must_use]
    #[doc(alias = "detach")]
    pub fn stop_gradient(&self) -> Self {
        self.tape.input(&self.value)
    }

    /// Applies `op`, and then drops this value, as [`Array::then`] does.
    ///
    /// A value that a variable or a temporary holds stays in memory, and no
    /// [budget](crate::Config::budget) can evict it. So chain with the `into_` methods, operators
    /// on values, [`through`](Self::through) and `then`.
    #[doc(alias = "pipe")]
    #[inline]
    pub fn then<R>(self, op: impl FnOnce(&Self) -> Result<R>) -> Result<R> {
        op(&self)
    }

    /// Adds the gradient of this loss for each parameter that it used to `into`, and frees the graph.
    ///
    /// # Errors
    ///
    /// If the loss has several elements, if there is no such parameter (as after [`Tape::eval`]), or
    /// if `into` was made for another model. A pass that fails or panics midway empties `into`, so that no
    /// update uses half a gradient.
    #[track_caller]
    pub fn backward(self, into: &mut Grads<T>) -> Result<()> {
        self.backward_with(into, []).map(|[]| ())
    }

    /// As [`backward`](Self::backward), and also gives the [`gradients`](Self::gradients) of `inputs`.
    #[track_caller]
    pub fn backward_with<const N: usize>(
        self,
        into: &mut Grads<T>,
        inputs: [&Self; N],
    ) -> Result<[Array<'s, T>; N]> {
        differentiate(self, Some(into), inputs)
    }

    /// The gradients of this loss for `inputs`, each made by [`Tape::watch`] or computed from a
    /// watched value or a parameter. It frees the graph, and gives parameters nothing.
    #[track_caller]
    pub fn gradients<const N: usize>(self, inputs: [&Self; N]) -> Result<[Array<'s, T>; N]> {
        differentiate(self, None, inputs)
    }

    pub(super) fn needs_gradient(&self) -> bool {
        self.source.needs_gradient()
    }
}

/// Prints the value, as [`Array`] does.
impl<T: Float> fmt::Display for Var<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.value.fmt(f)
    }
}

impl<T: Float> fmt::Debug for Var<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{:?}{}",
            self.value,
            if self.needs_gradient() {
                ", with a gradient"
            } else {
                ""
            }
        )
    }
}
