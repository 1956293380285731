//! How an op joins the graph.

use std::fmt;

use allocator_api2::{boxed::Box, unsize_box, vec::Vec};
use ndspace_arena::raw::Records;
use ndspace_array::raw::shape_of;

use super::{
    Backward, Tape, Var,
    graph::{Edge, Node, NodeRef, Rule, Source, Step},
};
use crate::{AnyArray, Array, Element, Float, Result};

/// A differentiable function of `N` arrays: its forward and its backward rule, together.
/// The built-in ops use this trait too.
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

    /// Runs the op, and records it if an input needs a gradient.
    #[track_caller]
    fn apply<'s>(self, inputs: [&Var<'s, T>; N]) -> Result<Var<'s, T>> {
        const { assert!(N > 0, "an op needs an input") };
        let mut pass = Forward::of(inputs);
        let value = self.forward(inputs.map(Var::value), &mut pass)?;
        Ok(pass.finish(OpRule::<_, N>(self), value, inputs))
    }
}

struct OpRule<O, const N: usize>(O);

impl<T: Float, O: Op<N, T>, const N: usize> Rule<T> for OpRule<O, N> {
    fn backward<'s>(&self, dy: Array<'s, T>, pass: &mut Backward<'_, 's, T>) -> Result<()> {
        self.0.backward(dy, pass)
    }
}

/// What an [`Op`]'s forward rule leaves for its backward rule.
pub struct Forward<'s> {
    tape: Tape<'s>,
    recording: bool,
    saved: Vec<AnyArray<'s>, Records<'s>>,
}

impl<'s> Forward<'s> {
    pub(super) fn new(tape: Tape<'s>, recording: bool) -> Self {
        Self {
            tape,
            recording,
            saved: Vec::new_in(Records::of(tape.scope())),
        }
    }

    /// The pass of an op on `inputs`, of which there is at least one.
    pub(super) fn of<'a, T: Float>(inputs: impl IntoIterator<Item = &'a Var<'s, T>>) -> Self
    where
        's: 'a,
    {
        let mut inputs = inputs.into_iter().peekable();
        let tape = inputs.peek().expect("an op has an input").tape;
        Self::new(tape, inputs.any(Var::needs_gradient))
    }

    /// Whether the backward rule may run. If not, work done only for it can be skipped.
    pub fn is_recording(&self) -> bool {
        self.recording
    }

    /// Keeps `array` for [`Backward::saved`], without a copy.
    #[inline]
    pub fn save<U: Element>(&mut self, array: &Array<'s, U>) {
        if self.recording {
            self.saved.push(array.within(self.tape.scope()).into());
        }
    }

    pub(super) fn finish<'a, T: Float>(
        self,
        rule: impl Rule<T> + 'static,
        value: Array<'s, T>,
        inputs: impl IntoIterator<Item = &'a Var<'s, T>>,
    ) -> Var<'s, T>
    where
        's: 'a,
    {
        let step = |records| Step::Rule(unsize_box!(Box::new_in(rule, records)));
        self.link(step, value, inputs)
    }

    pub(super) fn link<'a, T: Float>(
        self,
        step: impl FnOnce(Records<'s>) -> Step<'s, T>,
        value: Array<'s, T>,
        inputs: impl IntoIterator<Item = &'a Var<'s, T>>,
    ) -> Var<'s, T>
    where
        's: 'a,
    {
        let Self {
            tape,
            recording,
            mut saved,
        } = self;
        if !recording {
            return Var {
                value,
                source: Source::Constant,
                tape,
            };
        }
        let records = *saved.allocator();
        let mut edges = Vec::new_in(records);
        edges.extend(inputs.into_iter().map(|input| Edge {
            source: input.source.clone(),
            shape: *shape_of(&input.value),
        }));
        saved.reverse();
        let node = Node {
            step: step(records),
            inputs: edges,
            saved,
        };
        Var {
            value,
            source: Source::Node(NodeRef::new(node)),
            tape,
        }
    }
}

impl fmt::Debug for Forward<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Forward")
            .field("saved", &self.saved)
            .finish_non_exhaustive()
    }
}
