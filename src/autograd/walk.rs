//! The backward pass: from the loss to the parameters, newest node first.

use ndspace_arena::raw::Tracker;
use ndspace_array::{bail, raw};

use super::{
    Backward, Grads, LayerSpan, Var,
    backward::Sums,
    frontier::Frontier,
    graph::{NodeRef, Producer, Step},
    recompute::remake::take_restored,
};
use crate::{Array, Error, ErrorKind, Float, Result};

/// Empties the gradients unless the pass ends well or never wrote to them. A guard, because a
/// user's rule may panic.
struct AllOrNothing<'a, T: Float> {
    grads: Option<&'a mut Grads<T>>,
    writes_before: u64,
}

impl<'a, T: Float> AllOrNothing<'a, T> {
    fn new(grads: Option<&'a mut Grads<T>>) -> Self {
        let writes_before = grads.as_ref().map_or(0, |grads| grads.writes());
        Self {
            grads,
            writes_before,
        }
    }

    fn commit(mut self) -> Result<()> {
        if (self.grads.take()).is_some_and(|grads| grads.writes() == self.writes_before) {
            bail!(
                Gradient,
                "backward: no parameter got a gradient, so this step would train nothing; \
                 use `Tape::train`, and check that the model is not frozen"
            );
        }
        Ok(())
    }
}

impl<T: Float> Drop for AllOrNothing<'_, T> {
    fn drop(&mut self) {
        if let Some(grads) = &mut self.grads
            && grads.writes() != self.writes_before
        {
            grads.clear();
        }
    }
}

/// Differentiates `loss`, into `grads` if given, and returns the gradients of `wanted`.
#[track_caller]
pub(super) fn differentiate<'s, T: Float, const N: usize>(
    loss: Var<'s, T>,
    grads: Option<&mut Grads<T>>,
    wanted: [&Var<'s, T>; N],
) -> Result<[Array<'s, T>; N]> {
    if loss.value.len() != 1 {
        bail!(
            Gradient,
            "backward: the loss has shape {:?}, not one element; call `mean` or `sum` first",
            loss.shape()
        );
    }
    for (at, input) in wanted.iter().enumerate() {
        match input.source {
            Producer::Node(_) => {}
            Producer::Unrecorded => return Err(super::backward::out_of_memory(input.tape.scope())),
            _ => bail!(
                Gradient,
                "backward: input {at} has no gradient of its own; make it with `Tape::watch`"
            ),
        }
    }
    let (mut pass, mut found) = (AllOrNothing::new(grads), [const { None }; N]);
    walk(loss, pass.grads.as_deref_mut(), &mut |node, grad| {
        for (found, input) in found.iter_mut().zip(wanted) {
            if matches!(&input.source, Producer::Node(wanted) if wanted.order() == node.order()) {
                *found = Some(grad.clone());
            }
        }
    })?;
    for (found, input) in found.iter_mut().zip(wanted) {
        if found.is_none() {
            *found = Some(input.value.zeros_like()?);
        }
    }
    pass.commit()?;
    Ok(found.map(|grad| grad.expect("filled above")))
}

#[track_caller]
fn walk<'s, T: Float>(
    loss: Var<'s, T>,
    mut grads: Option<&mut Grads<T>>,
    observe: &mut dyn FnMut(&NodeRef<'s, T>, &Array<'s, T>),
) -> Result<()> {
    let Var {
        value,
        source,
        tape,
    } = loss;
    let (shape, mut frontier) = (*raw::shape_of(&value), Frontier::new(tape.scope()));
    drop(value);
    let mut sums = Sums {
        frontier: &mut frontier,
        grads: grads.as_deref_mut(),
    };
    sums.add(&source, Array::ones_in(shape, tape.scope())?, tape.scope())?;
    drop(source);
    while let Some((handle, dy)) = frontier.pop() {
        let Some(dy) = dy else {
            bail!(
                Gradient,
                "backward: an op's rule ignored an error of `Backward`; pass it on with `?`"
            );
        };
        observe(&handle, &dy);
        if handle.head().is_leaf {
            continue;
        }
        let _span = LayerSpan::backward(&handle);
        let mut node = match Tracker::of(handle.scope()) {
            Some(tracker) => take_restored(&handle, tracker)?,
            None => handle.take().ok_or_else(freed)?,
        };
        let mut pass = Backward {
            scope: handle.scope(),
            inputs: &node.inputs,
            saved: &mut node.saved,
            sums: Sums {
                frontier: &mut frontier,
                grads: grads.as_deref_mut(),
            },
        };
        match &node.step {
            Step::Rule(rule) => rule.backward(dy, &mut pass)?,
            Step::Subgraph(subgraph) => {
                let output = subgraph.build(pass.saved()?, node.inputs.source(0).clone())?;
                pass.sums.add(&output, dy, pass.scope)?;
            }
        }
    }
    Ok(())
}

#[cold]
pub(super) fn freed() -> Error {
    let message = "backward: an earlier call has freed this graph; add the losses and call it once";
    Error::new(ErrorKind::Gradient, message)
}
