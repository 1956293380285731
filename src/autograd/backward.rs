//! The backward pass.

use std::fmt;

use allocator_api2::vec::Vec;
use ndspace_arena::raw::Records;
use ndspace_array::{bail, raw};

use super::{
    Grads, Var,
    graph::{Edge, NodeRef, Source, Step},
};
use crate::{AnyArray, Array, Element, Float, Result};

/// What an [`Op`](super::Op)'s backward rule reads from and gives gradients to.
pub struct Backward<'a, 's, T: Float = f32> {
    inputs: &'a [Edge<'s, T>],
    saved: &'a mut Vec<AnyArray<'s>, Records<'s>>,
    frontier: &'a mut Frontier<'s, T>,
    grads: Option<&'a mut Grads<T>>,
}

impl<'s, T: Float> Backward<'_, 's, T> {
    /// The next array that the forward rule saved, in the order of saving.
    #[inline]
    pub fn saved<U: Element>(&mut self) -> Result<Array<'s, U>> {
        match self.saved.pop() {
            Some(array) => array.downcast(),
            None => bail!(
                Gradient,
                "backward: an op asked for more arrays than its forward rule saved"
            ),
        }
    }

    /// Whether `input` needs a gradient.
    ///
    /// # Panics
    /// Here and in the other methods, if the op has no such input.
    pub fn needs(&self, input: usize) -> bool {
        match self.inputs[input].source {
            Source::Constant => false,
            Source::Param(_) => self.grads.is_some(),
            Source::Node(_) => true,
        }
    }

    /// The shape that `input` had.
    pub fn shape(&self, input: usize) -> &[usize] {
        &self.inputs[input].shape
    }

    /// Adds `grad` to the gradient of `input`, summed over any axes along which it was broadcast.
    #[track_caller]
    pub fn give(&mut self, input: usize, mut grad: Array<'s, T>) -> Result<()> {
        if !self.needs(input) {
            return Ok(());
        }
        let shape = &self.inputs[input].shape;
        if raw::shape_of(&grad) != shape {
            grad = raw::sum_to(grad, shape)?;
        }
        match (&self.inputs[input].source, &mut self.grads) {
            (Source::Node(node), _) => self.frontier.add(node, grad),
            (Source::Param(param), Some(grads)) => match grads.slot(param)? {
                (sum, true) => sum.add_scaled(T::ONE, &grad),
                (sum, false) => sum.assign(&grad),
            },
            _ => Ok(()),
        }
    }

    /// Gives `input` the product `a · b`, straight into a parameter's gradient where it can.
    #[track_caller]
    pub(crate) fn give_product(
        &mut self,
        input: usize,
        a: &Array<'s, T>,
        b: &Array<'s, T>,
    ) -> Result<()> {
        if !self.needs(input) {
            return Ok(());
        }
        match (&self.inputs[input].source, &mut self.grads) {
            (Source::Param(param), Some(grads))
                if [a.ndim(), b.ndim(), param.value().ndim()] == [2; 3] =>
            {
                let (sum, filled) = grads.slot(param)?;
                raw::matmul_into(sum, a, b, filled)
            }
            _ => self.give(input, a.matmul(b)?),
        }
    }

    /// Lets `add` add to parts of the gradient of `input`, so that a slice's gradient costs no more
    /// than the slice. `like` gives the home and device.
    #[track_caller]
    pub(crate) fn give_part(
        &mut self,
        input: usize,
        like: &Array<'s, T>,
        add: impl FnOnce(&mut Array<'_, T>) -> Result<()>,
    ) -> Result<()> {
        let Edge { source, shape } = &self.inputs[input];
        match (source, &mut self.grads) {
            (Source::Node(node), _) => match self.frontier.find(node) {
                Ok(at) => add(&mut self.frontier.waiting[at].1),
                Err(_) => {
                    let mut sum = like.new_zeros(shape)?;
                    add(&mut sum)?;
                    self.frontier.add(node, sum)
                }
            },
            (Source::Param(param), Some(grads)) => {
                let (sum, filled) = grads.slot(param)?;
                if !filled {
                    sum.assign(T::ZERO)?;
                }
                add(sum)
            }
            _ => Ok(()),
        }
    }
}

impl<T: Float> fmt::Debug for Backward<'_, '_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Backward")
            .field("saved", &self.saved)
            .finish_non_exhaustive()
    }
}

/// The nodes that have a gradient and have not passed it on, oldest first. The newest has all of
/// its gradient, because only newer nodes can use it.
struct Frontier<'s, T: Float> {
    waiting: Vec<(NodeRef<'s, T>, Array<'s, T>), Records<'s>>,
}

impl<'s, T: Float> Frontier<'s, T> {
    /// Gives `grad` to a value that no op in the graph uses.
    #[track_caller]
    fn start(
        &mut self,
        source: Source<'s, T>,
        grad: Array<'s, T>,
        grads: Option<&mut Grads<T>>,
    ) -> Result<()> {
        let inputs = &[Edge {
            source,
            shape: *raw::shape_of(&grad),
        }];
        let saved = &mut Vec::new_in(*self.waiting.allocator());
        Backward {
            inputs,
            saved,
            frontier: self,
            grads,
        }
        .give(0, grad)
    }

    fn find(&self, node: &NodeRef<'s, T>) -> Result<usize, usize> {
        self.waiting
            .binary_search_by_key(&node.order, |(waiting, _)| waiting.order)
    }

    #[track_caller]
    fn add(&mut self, node: &NodeRef<'s, T>, grad: Array<'s, T>) -> Result<()> {
        // In a chain of ops, the node is the newest.
        if (self.waiting.last()).is_none_or(|(last, _)| last.order < node.order) {
            self.waiting.push((node.clone(), grad));
            return Ok(());
        }
        let (at, grad) = match self.find(node) {
            Ok(at) => (
                at,
                raw::binary(raw::Binary::Add, self.waiting.remove(at).1, grad)?,
            ),
            Err(at) => (at, grad),
        };
        self.waiting.insert(at, (node.clone(), grad));
        Ok(())
    }
}

/// Differentiates `loss`, into `grads` if given, and returns the gradients of `wanted`.
#[track_caller]
pub(super) fn run<'s, T: Float, const N: usize>(
    loss: Var<'s, T>,
    mut grads: Option<&mut Grads<T>>,
    wanted: [&Var<'s, T>; N],
) -> Result<[Array<'s, T>; N]> {
    if loss.value.len() != 1 {
        bail!(
            Gradient,
            "backward: the loss has shape {:?}, not one element; call `mean` or `sum` first",
            loss.shape()
        );
    }
    if let Some(at) = wanted
        .iter()
        .position(|input| !matches!(input.source, Source::Node(_)))
    {
        bail!(
            Gradient,
            "backward: input {at} has no gradient of its own; make it with `Tape::watch`"
        );
    }
    let writes = |grads: &Option<&mut Grads<T>>| grads.as_ref().map(|grads| grads.writes());
    let before = writes(&grads);
    let mut found = [const { None }; N];
    let walked = walk(loss, grads.as_deref_mut(), |node, grad| {
        for (found, input) in found.iter_mut().zip(wanted) {
            if matches!(&input.source, Source::Node(wanted) if wanted.order == node.order) {
                *found = Some(grad.clone());
            }
        }
    });
    let touched = writes(&grads) != before;
    match (walked, grads) {
        (Err(error), Some(grads)) if touched => {
            grads.clear();
            return Err(error);
        }
        (Ok(()), Some(_)) if !touched => bail!(
            Gradient,
            "backward: no parameter got a gradient, so this step would train nothing; \
             use `Tape::train`, and check that the model is not frozen"
        ),
        (walked, _) => walked?,
    }
    for (found, input) in found
        .iter_mut()
        .zip(wanted)
        .filter(|(found, _)| found.is_none())
    {
        *found = Some(input.value.zeros_like()?);
    }
    Ok(found.map(|grad| grad.expect("filled above")))
}

#[track_caller]
fn walk<'s, T: Float>(
    Var {
        value,
        source,
        tape,
    }: Var<'s, T>,
    mut grads: Option<&mut Grads<T>>,
    mut observe: impl FnMut(&NodeRef<'s, T>, &Array<'s, T>),
) -> Result<()> {
    let mut frontier = Frontier {
        waiting: Vec::new_in(Records::of(tape.scope())),
    };
    let shape = *raw::shape_of(&value);
    drop(value);
    frontier.start(
        source,
        Array::ones_in(shape, tape.scope())?,
        grads.as_deref_mut(),
    )?;
    while let Some((handle, dy)) = frontier.waiting.pop() {
        let Some(mut node) = handle.record.take() else {
            bail!(
                Gradient,
                "backward: an earlier call has freed this graph; add the losses and call it once"
            );
        };
        observe(&handle, &dy);
        let (inputs, saved, grads) = (&node.inputs, &mut node.saved, grads.as_deref_mut());
        let mut pass = Backward {
            inputs,
            saved,
            frontier: &mut frontier,
            grads,
        };
        match &node.step {
            Step::Rule(rule) => rule.backward(dy, &mut pass)?,
            Step::Replay(replay) => {
                let output = replay.run(pass.saved()?, inputs[0].source.clone())?;
                pass.frontier.start(output, dy, pass.grads)?;
            }
        }
    }
    Ok(())
}
