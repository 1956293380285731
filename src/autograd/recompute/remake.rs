//! Brings back what a node saved, by running ops again where it was evicted.

use std::{mem, ops::Deref};

use ndspace_arena::raw::Tracker;
use ndspace_array::{
    bail,
    raw::{self, AnyStorage},
};

use super::recipe::{Derivation, Origin, Recipe, RecipeInput};
use crate::{
    Float, Result,
    autograd::{
        LayerSpan,
        backward::out_of_memory,
        graph::{List, Node, NodeRef, Producer, Step, list, next_order, push},
        saved::{Kept, Saved},
        walk::freed,
    },
};

/// Takes `handle`'s node out of the graph, with all that it saved at hand.
#[cold]
#[track_caller]
pub(in crate::autograd) fn take_restored<'s, T: Float>(
    handle: &NodeRef<'s, T>,
    tracker: Tracker<'s>,
) -> Result<Node<'s, T>> {
    let scope = tracker.scope();
    let count = borrow(handle)?.saved.len();
    let mut restored = list(count, scope).map_err(|_| out_of_memory(scope))?;
    for at in 0..count {
        restored.push(restore(handle, at, tracker)?);
    }
    let mut node = handle.take().ok_or_else(freed)?;
    for (saved, storage) in node.saved.iter_mut().zip(restored) {
        if let (Saved::Evictable(array), Some(storage)) = (&mut *saved, storage) {
            let form = mem::take(&mut array.form);
            *saved = Saved::Kept(Kept { storage, form });
        }
    }
    node.recipe = None;
    Ok(node)
}

/// The buffer of one saved array, unless the node holds that itself.
#[track_caller]
fn restore<'s, T: Float>(
    handle: &NodeRef<'s, T>,
    at: usize,
    tracker: Tracker<'s>,
) -> Result<Option<AnyStorage<'s>>> {
    let node = borrow(handle)?;
    let Saved::Evictable(array) = &node.saved[at] else {
        return Ok(None);
    };
    array.value.announce_read();
    if array.value.get().is_none() {
        let maker = match array.origin {
            Origin::Input(input) => maker_of(&node, input)?,
            Origin::Result | Origin::ByProduct => handle.clone(),
        };
        remake(maker, tracker)?;
    }
    array.value.get().map(Some).ok_or_else(freed)
}

fn borrow<'a, 's, T: Float>(
    handle: &'a NodeRef<'s, T>,
) -> Result<impl Deref<Target = Node<'s, T>> + 'a> {
    handle.borrow().ok_or_else(freed)
}

/// The node whose op made the buffer of this input, behind any views.
fn maker_of<'s, T: Float>(node: &Node<'s, T>, input: usize) -> Result<NodeRef<'s, T>> {
    let mut source = node.inputs.source(input).clone();
    while let Producer::Node(handle) = source {
        let node = borrow(&handle)?;
        match node.recipe.as_deref().map(|recipe| &recipe.method) {
            Some(&Derivation::View(input)) => source = node.inputs.source(input).clone(),
            _ => return Ok(handle.clone()),
        }
    }
    Err(freed())
}

/// A node that waits for its inputs.
struct Frame<'s, T: Float> {
    node: NodeRef<'s, T>,
    /// Where its share of the pinned buffers begins.
    pinned_from: usize,
    has_waited: bool,
}

/// Runs `target`'s op again, after those of its inputs that are absent. The stack is explicit, since
/// a chain can be thousands of ops long.
///
/// A node pins nothing on its way down to its oldest absent input, so that a deep descent holds no
/// memory. Once that input is back it pins all that it has, so that every return is progress.
#[track_caller]
fn remake<'s, T: Float>(target: NodeRef<'s, T>, tracker: Tracker<'s>) -> Result<()> {
    let scope = tracker.scope();
    let no_memory = |_| out_of_memory(scope);
    let mut pinned: List<'s, AnyStorage<'s>> = list(0, scope).map_err(no_memory)?;
    let (mut stack, mut next) = (list(0, scope).map_err(no_memory)?, Some(target));
    loop {
        if let Some(node) = next {
            let frame = Frame {
                node,
                pinned_from: pinned.len(),
                has_waited: false,
            };
            push(&mut stack, frame).map_err(no_memory)?;
        }
        let Some(frame) = stack.last_mut() else {
            return Ok(());
        };
        pinned.truncate(frame.pinned_from);
        let pins = mem::replace(&mut frame.has_waited, true).then_some(&mut pinned);
        next = oldest_absent_input(&*borrow(&frame.node)?, pins, tracker)?;
        if next.is_none() {
            let _span = LayerSpan::backward(&frame.node);
            run_again(&*borrow(&frame.node)?, tracker)?;
            pinned.truncate(frame.pinned_from);
            stack.pop();
        }
    }
}

fn repeatable<'a, 's, T: Float>(
    node: &'a Node<'s, T>,
) -> Result<(&'a Recipe<'s>, &'a [RecipeInput<'s>])> {
    match node.recipe.as_deref() {
        Some(
            recipe @ Recipe {
                method: Derivation::Repeat(inputs, _),
                ..
            },
        ) => Ok((recipe, inputs)),
        _ => Err(freed()),
    }
}

fn oldest_absent_input<'s, T: Float>(
    node: &Node<'s, T>,
    mut pins: Option<&mut List<'s, AnyStorage<'s>>>,
    tracker: Tracker<'s>,
) -> Result<Option<NodeRef<'s, T>>> {
    let mut oldest: Option<NodeRef<'s, T>> = None;
    for (at, input) in repeatable(node)?.1.iter().enumerate() {
        let RecipeInput::Evictable(value, _) = input else {
            continue;
        };
        match (value.get(), &mut pins) {
            (Some(storage), Some(pins)) => {
                push(pins, storage).map_err(|_| out_of_memory(tracker.scope()))?;
            }
            (Some(_), None) => {}
            (None, _) => {
                let makers = oldest.into_iter().chain([maker_of(node, at)?]);
                oldest = makers.min_by_key(NodeRef::order);
            }
        }
    }
    Ok(oldest)
}

/// Runs the node's op on inputs that are all present, and puts back its result and by-products.
#[track_caller]
fn run_again<'s, T: Float>(node: &Node<'s, T>, tracker: Tracker<'s>) -> Result<()> {
    let (scope, (recipe, inputs)) = (tracker.scope(), repeatable(node)?);
    let (Step::Rule(rule), Derivation::Repeat(_, form)) = (&node.step, &recipe.method) else {
        return Err(freed());
    };
    let mut arrays = list(inputs.len(), scope).map_err(|_| out_of_memory(scope))?;
    for (at, input) in inputs.iter().enumerate() {
        let source = node.inputs.source(at);
        let array = match (input, source) {
            (RecipeInput::Kept(kept), _) => {
                raw::join(kept.storage.clone(), kept.form.geometry(), scope)
            }
            (RecipeInput::Evictable(value, form), _) => {
                raw::join(value.get().ok_or_else(freed)?, form.geometry(), scope)
            }
            (RecipeInput::Param, Producer::Param(param)) => param.within(scope, next_order).into(),
            (RecipeInput::Param, _) => return Err(freed()),
        };
        arrays.push((array, source.needs_gradient()));
    }
    let repeating = recipe.result.repeat()?;
    let (result, saved) = rule.forward_again(arrays, scope)?;
    drop(repeating);

    let (storage, geometry) = raw::split(result.into());
    let mut is_same = geometry == form.geometry() && saved.len() == node.saved.len();
    is_same = is_same && recipe.result.put(&storage);
    for pair in node.saved.iter().rev().zip(saved.iter()) {
        if let (Saved::Evictable(first), Saved::Kept(again)) = pair
            && first.origin == Origin::ByProduct
        {
            is_same = is_same
                && first.form.geometry() == again.form.geometry()
                && first.value.put(&again.storage);
        }
    }
    if !is_same {
        bail!(
            Gradient,
            "backward: {} made other arrays when it ran again; its `cost` must be `None` unless \
             its forward rule does the same on the same inputs",
            rule.name()
        );
    }
    Ok(())
}
