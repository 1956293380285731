//! The trait through which every op joins the graph.

use super::{
    Backward, Forward, Var,
    apply::{apply, tape_of},
    forward::out_of_memory,
    graph::{Producer, list, push},
};
use crate::{AnyArray, Array, Element, Float, Result};

/// A differentiable function of `N` arrays: its forward and its backward rule, together.
/// Every built-in op is written with this trait.
///
/// ```
/// use ndspace::autograd::{Backward, Forward, Op};
/// use ndspace::prelude::*;
///
/// struct Cube;
///
/// impl Op<1> for Cube {
///     fn forward<'s>(&self, [x]: [&Array<'s>; 1], pass: &mut Forward<'s>) -> Result<Array<'s>> {
///         pass.save(x);
///         x.map(|x| x * x * x)
///     }
///
///     fn backward<'s>(&self, dy: Array<'s>, pass: &mut Backward<'_, 's>) -> Result<()> {
///         let x: Array<'s> = pass.saved()?;
///         pass.give(0, x.zip_map(&dy, |x, dy| 3.0 * x * x * dy)?)
///     }
/// }
///
/// let scope = Workspace::new(&Config::learning())?.enter();
/// let x = Tape::eval(&scope).watch(&Array::full([], 2.0)?);
/// let [slope] = Cube.apply([&x])?.gradients([&x])?;
/// assert_eq!(slope.item()?, 12.0);
/// # Ok::<(), Error>(())
/// ```
pub trait Op<const N: usize, T: Float = f32>: Sized + 'static {
    /// Computes the result, and saves what `backward` will read.
    #[track_caller]
    fn forward<'s>(
        &self,
        inputs: [&Array<'s, T>; N],
        pass: &mut Forward<'s>,
    ) -> Result<Array<'s, T>>;

    /// Gives each input its gradient, from `dy`, the gradient of the result.
    #[track_caller]
    fn backward<'s>(&self, dy: Array<'s, T>, pass: &mut Backward<'_, 's, T>) -> Result<()>;

    /// Lets a [budget](crate::Config::budget) drop what this op made, and run it again when the
    /// backward pass needs that. The number is a rough count of its arithmetic operations. The
    /// bytes that it reads and writes are added for you, so `Some(0)` suits a simple op.
    ///
    /// Give one only if [`forward`](Self::forward) makes the same arrays from the same inputs and
    /// has no other effect. By default an op never runs twice.
    fn cost(&self, _inputs: [&Array<'_, T>; N], _result: &Array<'_, T>) -> Option<u64> {
        None
    }

    /// Runs the op, and records it if an input needs a gradient.
    #[track_caller]
    fn apply<'s>(self, inputs: [&Var<'s, T>; N]) -> Result<Var<'s, T>> {
        const { assert!(N > 0, "an op needs an input") };
        let tape = tape_of(&inputs);
        let pass = Forward::new(tape.scope(), inputs.map(Var::needs_gradient));
        apply(self, inputs, (tape, pass), &[])
    }

    /// As [`apply`](Self::apply), with any number of extra inputs: `Var`s, or arrays of any type
    /// as constants. They are numbered from `N` on, and the forward rule reads them with
    /// [`Forward::extra`].
    ///
    /// ```
    /// use ndspace::autograd::{Backward, Forward, Op};
    /// use ndspace::prelude::*;
    ///
    /// /// The rows of a table that an array of indices names.
    /// struct Rows;
    ///
    /// impl Op<1> for Rows {
    ///     fn forward<'s>(&self, [table]: [&Array<'s>; 1], pass: &mut Forward<'s>) -> Result<Array<'s>> {
    ///         let rows = pass.extra::<u32>(1)?;
    ///         pass.save(&rows);
    ///         table.take(0, &rows)
    ///     }
    ///
    ///     fn backward<'s>(&self, dy: Array<'s>, pass: &mut Backward<'_, 's>) -> Result<()> {
    ///         let rows = pass.saved::<u32>()?;
    ///         pass.give_in_place(0, &dy, |sum| {
    ///             for (from, to) in rows.iter()?.enumerate() {
    ///                 let mut row = sum.view_mut()?.index(0, to as usize)?;
    ///                 row += dy.index(0, from)?;
    ///             }
    ///             Ok(())
    ///         })
    ///     }
    /// }
    ///
    /// let scope = Workspace::new(&Config::learning())?.enter();
    /// let table = Tape::eval(&scope).watch(&Array::ones([3, 1])?);
    /// let picked = Rows.apply_with([&table], [&Array::from_slice([3], &[2u32, 0, 2])?])?;
    /// let [grad] = picked.sum()?.gradients([&table])?;
    /// assert_eq!(grad.to_vec()?, [1.0, 0.0, 2.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    fn apply_with<'s>(
        self,
        inputs: [&Var<'s, T>; N],
        extras: impl IntoIterator<Item: Into<Extra<'s, T>>>,
    ) -> Result<Var<'s, T>> {
        const { assert!(N > 0, "an op needs an input") };
        let mut tape = tape_of(&inputs);
        let scope = tape.scope();
        let mut pass = Forward::new(scope, inputs.map(Var::needs_gradient));
        let mut sources = list(0, scope).map_err(|_| out_of_memory(scope))?;
        for extra in extras {
            let extra: Extra<'s, T> = extra.into();
            tape = extra.tape.map_or(tape, |other| tape.or(other));
            (pass.add_extra(extra.value, extra.source.needs_gradient()))
                .and_then(|()| push(&mut sources, extra.source))
                .map_err(|_| out_of_memory(scope))?;
        }
        pass.scope = tape.scope();
        apply(self, inputs, (tape, pass), &sources)
    }
}

/// An extra input for [`Op::apply_with`], made from a `&Var` or from an `&Array` of any type.
/// Name it only to mix the two in one list.
pub struct Extra<'s, T: Float = f32> {
    value: AnyArray<'s>,
    source: Producer<'s, T>,
    tape: Option<super::Tape<'s>>,
}

impl<'s, T: Float> From<&Var<'s, T>> for Extra<'s, T> {
    fn from(var: &Var<'s, T>) -> Self {
        Self {
            value: var.value().into(),
            source: var.source.clone(),
            tape: Some(var.tape),
        }
    }
}

impl<'s, T: Float, U: Element> From<&Array<'s, U>> for Extra<'s, T> {
    fn from(array: &Array<'s, U>) -> Self {
        Self {
            value: array.into(),
            source: Producer::Constant,
            tape: None,
        }
    }
}

impl<T: Float> std::fmt::Debug for Extra<'_, T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Extra").field(&self.value).finish()
    }
}
