//! The backward pass: from the loss to the parameters, newest node first.

use ndspace_arena::raw::Tracker;
use ndspace_array::{bail, raw};

use super::{
    Backward, Grads, LayerSpan, Var,
    backward::{ParamSums, Sums},
    frontier::Frontier,
    graph::{NodeRef, Producer, Step},
    pending::{HeapGradients, Pending, Update},
    recompute::remake::take_restored,
};
use crate::{Array, Error, ErrorKind, Float, Result, Scope};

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
            return Err(nothing_trains());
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
    require_one_element(&loss)?;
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
    let params = pass.grads.as_deref_mut().map(ParamSums::Grads);
    walk(loss, params, &mut |node, grad, _| {
        for (found, input) in found.iter_mut().zip(wanted) {
            if matches!(&input.source, Producer::Node(wanted) if wanted.order() == node.order()) {
                *found = Some(grad.clone());
            }
        }
        Ok(())
    })?;
    for (found, input) in found.iter_mut().zip(wanted) {
        if found.is_none() {
            *found = Some(input.value.zeros_like()?);
        }
    }
    pass.commit()?;
    Ok(found.map(|grad| grad.expect("filled above")))
}

/// Differentiates `loss`, and gives `update` each parameter of `pass` as soon as its gradient is
/// complete. The gradients of lent values are left in `heap` instead. Returns the loss in `scope`.
#[track_caller]
pub(crate) fn update_in_backward<'s, 'w: 's, T: Float>(
    loss: Var<'s, T>,
    (pass, scope): (u64, &'w Scope),
    heap: &'s mut HeapGradients<T>,
    update: &mut Update<'_, T>,
) -> Result<Array<'w, T>> {
    require_one_element(&loss)?;
    // A copy, since the loss could be a view of a parameter or of a large array.
    let value = loss.value.copy()?.leverage_to(scope)?;
    let mut pending = Pending::new(pass, loss.tape.scope(), heap);
    let params = Some(ParamSums::Pending(&mut pending));
    walk(loss, params, &mut |node, _, params| match params {
        Some(ParamSums::Pending(pending)) => pending.update_from(node.order() + 1, update),
        _ => Ok(()),
    })?;
    if !pending.has_any {
        return Err(nothing_trains());
    }
    pending.update_from(0, update)?;
    Ok(value)
}

#[inline]
fn require_one_element<T: Float>(loss: &Var<'_, T>) -> Result<()> {
    if loss.value.len() != 1 {
        bail!(
            Gradient,
            "backward: the loss has shape {:?}, not one element; call `mean` or `sum` first",
            loss.shape()
        );
    }
    Ok(())
}

/// Is shown each node with its gradient, before the node's rule runs.
type Observer<'a, 's, T> =
    dyn FnMut(&NodeRef<'s, T>, &Array<'s, T>, &mut Option<ParamSums<'_, 's, T>>) -> Result<()> + 'a;

#[track_caller]
fn walk<'s, T: Float>(
    loss: Var<'s, T>,
    mut params: Option<ParamSums<'_, 's, T>>,
    observe: &mut Observer<'_, 's, T>,
) -> Result<()> {
    let Var {
        value,
        source,
        tape,
    } = loss;
    let (shape, mut frontier) = (*raw::shape_of(&value), Frontier::new(tape.scope()));
    let device = value.device();
    drop(value);
    let mut sums = Sums {
        frontier: &mut frontier,
        params: params.as_mut().map(ParamSums::reborrow),
    };
    let seed = match sums.kept_one() {
        Some(one) if shape.is_empty() && one.device() == device => one.within(tape.scope()),
        _ => Array::ones_in(shape, tape.scope())?,
    };
    sums.add(&source, seed, tape.scope())?;
    drop(source);
    while let Some((handle, dy)) = frontier.pop() {
        let Some(dy) = dy else {
            bail!(
                Gradient,
                "backward: an op's rule ignored an error of `Backward`; pass it on with `?`"
            );
        };
        observe(&handle, &dy, &mut params)?;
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
                params: params.as_mut().map(ParamSums::reborrow),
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

#[cold]
fn nothing_trains() -> Error {
    let message = "backward: no parameter got a gradient, so this step would train nothing; \
                   use `Tape::train`, and check that the model is not frozen";
    Error::new(ErrorKind::Gradient, message)
}
