//! Runs an op, and adds its node to the graph.

use allocator_api2::{alloc::AllocError, boxed::Box, unsize_box};
use ndspace_arena::raw::{NodeAllocator, Tracker};

use super::{
    Backward, Forward, Op, Tape, Var,
    forward::out_of_memory,
    graph::{Edges, List, Producer, Rule, Step, list},
    recompute::recipe::{OpInput, PendingRecipe, Recipe},
    saved::SavedArrays,
};
use crate::{AnyArray, Array, Float, Result, Scope};

/// The tape of a result of `inputs`, of which there is at least one.
#[inline]
pub(super) fn tape_of<'s, T: Float>(inputs: &[&Var<'s, T>]) -> Tape<'s> {
    let tapes = inputs.iter().map(|input| input.tape);
    tapes.reduce(Tape::or).expect("an op has an input")
}

/// Runs `op` in `pass`, whose extra inputs come from `sources`.
#[inline]
#[track_caller]
pub(super) fn apply<'s, T: Float, O: Op<N, T>, const N: usize>(
    op: O,
    inputs: [&Var<'s, T>; N],
    (tape, mut pass): (Tape<'s>, Forward<'s>),
    sources: &[Producer<'s, T>],
) -> Result<Var<'s, T>> {
    let value = op.forward(inputs.map(Var::value), &mut pass)?;
    let mut source = Producer::Constant;
    if pass.is_recording() {
        let (scope, values) = (tape.scope(), inputs.map(Var::value));
        let tracking = Tracker::of(scope).map(|it| (it, op.cost(values, &value)));
        let step = rule(op, scope)?;
        source = match (tracking, sources) {
            (None, []) => link(step, inputs, pass).map_err(|_| out_of_memory(scope))?,
            _ => record(step, (inputs, sources), &value, pass, tracking)?,
        };
    }
    Ok(Var {
        value,
        source,
        tape,
    })
}

/// An element-wise op that can write its result over an input.
pub(super) trait InPlace<const N: usize, T: Float>: Op<N, T> {
    /// As [`Op::forward`], with the same result. It saves no input.
    #[track_caller]
    fn forward_in_place<'s>(
        &self,
        inputs: [Array<'s, T>; N],
        pass: &mut Forward<'s>,
    ) -> Result<Array<'s, T>>;
}

/// As [`Op::apply`], over an input that nothing else holds.
#[track_caller]
pub(super) fn apply_in_place<'s, T: Float, O: InPlace<N, T>, const N: usize>(
    op: O,
    inputs: [Var<'s, T>; N],
) -> Result<Var<'s, T>> {
    let refs = inputs.each_ref();
    let (tape, needs) = (tape_of(&refs), refs.map(Var::needs_gradient));
    let (scope, mut pass) = (tape.scope(), Forward::new(tape.scope(), needs));
    let tracker = Tracker::of(scope).filter(|_| pass.is_recording());
    // A result in part of a larger buffer would lie elsewhere when it is made again.
    if tracker.is_some() && !refs.iter().all(|input| fills_its_buffer(&input.value)) {
        return op.apply(refs);
    }
    let no_memory = |_| out_of_memory(scope);
    let (mut edges, mut pending) = (None, None);
    if pass.is_recording() {
        edges = Some(Edges::of(refs, scope).map_err(no_memory)?);
    }
    if let Some(tracker) = tracker {
        let (values, first) = (refs.map(Var::value), refs[0].value());
        let cost = (op.cost(values, first), first.len() * size_of::<T>());
        let arguments = refs.map(|input| OpInput::new(&input.source, input.value().into()));
        pending = Some(PendingRecipe::new(tracker, &arguments, cost, &mut []).map_err(no_memory)?);
    }
    let value = op.forward_in_place(inputs.map(|input| input.value), &mut pass)?;
    let mut source = Producer::Constant;
    if let Some(edges) = edges {
        let recipe = pending.map(|it| it.finish((&value).into(), &mut pass.saved, |_| false));
        let recipe = recipe.transpose().map_err(no_memory)?.flatten();
        source = (pass.into_node(rule(op, scope)?, edges, recipe)).map_err(no_memory)?;
        tracker.map_or(Ok(()), Tracker::end_op)?;
    }
    Ok(Var {
        value,
        source,
        tape,
    })
}

fn fills_its_buffer<T: Float>(x: &Array<'_, T>) -> bool {
    let (storage, _) = ndspace_array::raw::split(x.into());
    x.len() * size_of::<T>() == storage.buffer().len()
}

#[inline]
fn rule<T: Float, O: Op<N, T>, const N: usize>(op: O, scope: &Scope) -> Result<Step<'_, T>> {
    match Box::try_new_in(OpRule::<_, N>(op), NodeAllocator::of(scope)) {
        Ok(rule) => Ok(Step::Rule(unsize_box!(rule))),
        Err(AllocError) => Err(out_of_memory(scope)),
    }
}

/// The short way of [`record`], for an op with no extra inputs that nothing tracks.
fn link<'s, T: Float, const N: usize>(
    step: Step<'s, T>,
    inputs: [&Var<'s, T>; N],
    pass: Forward<'s>,
) -> Result<Producer<'s, T>, AllocError> {
    let edges = Edges::of(inputs, pass.scope)?;
    pass.into_node(step, edges, None)
}

/// Adds the node of an op that has run. `tracking` has the op's [cost](Op::cost).
#[inline(never)]
#[track_caller]
pub(super) fn record<'s, T: Float, const N: usize>(
    step: Step<'s, T>,
    (inputs, sources): ([&Var<'s, T>; N], &[Producer<'s, T>]),
    value: &Array<'s, T>,
    mut pass: Forward<'s>,
    tracking: Option<(Tracker<'s>, Option<u64>)>,
) -> Result<Producer<'s, T>> {
    let scope = pass.scope;
    let link = || {
        let extras = sources
            .iter()
            .zip(pass.extras.iter().map(|(array, _)| array));
        let fixed = inputs.iter().map(|input| (&input.source, input.shape()));
        let shapes = extras
            .clone()
            .map(|(source, array)| (source, array.shape()));
        let edges = match sources {
            [] => Edges::of(inputs, scope)?,
            _ => Edges::of_any(fixed.chain(shapes), scope)?,
        };
        let mut recipe = None;
        if let Some((tracker, flops)) = tracking {
            let fixed = inputs
                .iter()
                .map(|input| (&input.source, input.value().into()));
            let all = fixed.chain(extras.map(|(source, array)| (source, array.clone())));
            let mut arguments = list(edges.len(), scope)?;
            arguments.extend(all.map(|(source, array)| OpInput::new(source, array)));
            recipe = Recipe::new(tracker, &arguments, (value.into(), flops), &mut pass.saved)?;
        }
        pass.into_node(step, edges, recipe)
    };
    let source = link().map_err(|_| out_of_memory(scope))?;
    if let Some((tracker, _)) = tracking {
        tracker.end_op()?;
    }
    Ok(source)
}

struct OpRule<O, const N: usize>(O);

impl<T: Float, O: Op<N, T>, const N: usize> Rule<T> for OpRule<O, N> {
    fn backward<'s>(&self, dy: Array<'s, T>, pass: &mut Backward<'_, 's, T>) -> Result<()> {
        self.0.backward(dy, pass)
    }

    fn forward_again<'s>(
        &self,
        inputs: List<'s, (AnyArray<'s>, bool)>,
        scope: &'s Scope,
    ) -> Result<(Array<'s, T>, SavedArrays<'s>)> {
        let (fixed, mut pass) = Forward::again(inputs, N, scope)?;
        let result = self
            .0
            .forward(std::array::from_fn(|at| &fixed[at]), &mut pass)?;
        Ok((result, pass.into_saved()?))
    }

    fn name(&self) -> &'static str {
        std::any::type_name::<O>()
    }
}
