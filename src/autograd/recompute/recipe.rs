//! Notes how a node's result can be made again, and hands what it saved to the workspace.

use allocator_api2::{alloc::AllocError, boxed::Box};
use ndspace_arena::raw::{NodeAllocator, Role, Tracker};
use ndspace_array::raw::{self, AnyStorage, Geometry};

use super::Evictable;
use crate::{
    AnyArray, Float,
    autograd::{
        graph::{List, Producer, list, push},
        saved::{EvictableArray, Form, Kept, Saved},
    },
};

/// The work that moving one byte counts as, and that calling any op does, in arithmetic operations.
const WORK_PER_BYTE: u64 = 4;
const WORK_PER_OP: u64 = 20_000;

pub(in crate::autograd) struct Recipe<'s> {
    /// The buffer of the node's result.
    pub(super) result: Evictable<'s>,
    pub(super) method: Derivation<'s>,
}

pub(super) enum Derivation<'s> {
    /// The result shares the buffer of this input.
    View(usize),
    /// The op can run again on these, and gave a result of this form.
    Repeat(List<'s, RecipeInput<'s>>, Form<'s>),
    /// The op cannot run again.
    Once,
}

/// An input, as an op that runs again finds it.
pub(super) enum RecipeInput<'s> {
    /// The edge has it.
    Param,
    Kept(Kept<'s>),
    Evictable(Evictable<'s>, Form<'s>),
}

/// Which node makes a saved array again.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::autograd) enum Origin {
    /// The one behind this input.
    Input(usize),
    /// The node that saved it, as its result.
    Result,
    /// The node that saved it, along with its result.
    ByProduct,
}

/// An op's input while the op is being recorded.
pub(in crate::autograd) struct OpInput<'a, 's, T: Float> {
    source: &'a Producer<'s, T>,
    storage: AnyStorage<'s>,
    geometry: Geometry,
}

impl<'a, 's, T: Float> OpInput<'a, 's, T> {
    pub(in crate::autograd) fn new(source: &'a Producer<'s, T>, value: AnyArray<'s>) -> Self {
        let (storage, geometry) = raw::split(value);
        Self {
            source,
            storage,
            geometry,
        }
    }

    /// A handle to the value, if its node has named it in this workspace.
    fn hold(&self, tracker: Tracker<'s>, role: Role) -> Option<Evictable<'s>> {
        let Producer::Node(node) = self.source else {
            return None;
        };
        let node = node.borrow()?;
        let result = &node.recipe.as_ref()?.result;
        (result.belongs_to(tracker)).then(|| result.hold(role, &self.storage))
    }
}

/// A recipe whose result is not known yet.
pub(in crate::autograd) struct PendingRecipe<'s> {
    tracker: Tracker<'s>,
    /// The op's work and inputs, if it can run again.
    repeat: Option<(u64, List<'s, RecipeInput<'s>>)>,
}

impl<'s> PendingRecipe<'s> {
    /// Takes hold of the inputs of an op that does `flops` for a result of `bytes`.
    pub(in crate::autograd) fn new<T: Float>(
        tracker: Tracker<'s>,
        arguments: &[OpInput<'_, 's, T>],
        (flops, bytes): (Option<u64>, usize),
        saved: &mut [Saved<'s>],
    ) -> Result<Self, AllocError> {
        let read = arguments.iter().map(|argument| {
            let viewed = (argument.geometry.size()).saturating_mul(argument.storage.dtype().size());
            viewed.min(argument.storage.buffer().len()) as u64
        });
        let moved = read.fold(bytes as u64, u64::saturating_add);
        let work = (moved.saturating_mul(WORK_PER_BYTE))
            .saturating_add(flops.unwrap_or(0))
            .saturating_add(WORK_PER_OP);
        (tracker.begin_op(work, arguments.len(), saved.len())).ok_or(AllocError)?;
        let mut repeat = None;
        if flops.is_some() {
            let mut inputs = list(arguments.len(), tracker.scope())?;
            for argument in arguments {
                inputs.push(recipe_input(tracker, argument, saved)?);
            }
            repeat = Some((work, inputs));
        }
        for saved in saved {
            let is_saved = |argument: &OpInput<'_, 's, T>| saved.lies_in(&argument.storage);
            if let Some(at) = arguments.iter().position(is_saved)
                && let Some(value) = arguments[at].hold(tracker, Role::Saved)
            {
                hand_over(tracker, saved, value, Origin::Input(at))?;
            }
        }
        Ok(Self { tracker, repeat })
    }

    /// The recipe of an op whose result is in a buffer of its own. Those of the `saved` arrays for
    /// which `is_input` fails are the op's own too.
    pub(in crate::autograd) fn finish(
        self,
        result: AnyArray<'s>,
        saved: &mut [Saved<'s>],
        is_input: impl Fn(&AnyStorage<'s>) -> bool,
    ) -> Result<Option<Recipe<'s>>, AllocError> {
        let (tracker, (storage, geometry)) = (self.tracker, raw::split(result));
        if !tracker.owns(storage.buffer()) {
            return Ok(None);
        }
        tracker
            .begin_op(0, self.inputs().count(), saved.len())
            .ok_or(AllocError)?;
        let result = match &self.repeat {
            Some((work, _)) => {
                Evictable::results(tracker, [&storage].into_iter(), *work, self.inputs()).next()
            }
            None => Evictable::constant(tracker, &storage),
        };
        let result = result.expect("the workspace owns the buffer");
        for saved in saved.iter_mut().filter(|saved| saved.lies_in(&storage)) {
            let value = result.hold(Role::Saved, &storage);
            hand_over(tracker, saved, value, Origin::Result)?;
        }
        self.hand_over_by_products(saved, is_input)?;
        let method = match self.repeat {
            Some((_, inputs)) if tracker.evicts() => {
                Derivation::Repeat(inputs, Form::new(&geometry, tracker.scope())?)
            }
            _ => Derivation::Once,
        };
        Ok(Some(Recipe { result, method }))
    }

    fn hand_over_by_products(
        &self,
        saved: &mut [Saved<'s>],
        is_input: impl Fn(&AnyStorage<'s>) -> bool,
    ) -> Result<(), AllocError> {
        let (tracker, Some((work, _))) = (self.tracker, &self.repeat) else {
            return Ok(());
        };
        let mut parts = list(0, tracker.scope())?;
        for (at, saved) in saved.iter().enumerate() {
            if let Saved::Kept(Kept { storage, .. }) = saved
                && tracker.owns(storage.buffer())
                && !is_input(storage)
            {
                push(&mut parts, (at, storage.clone()))?;
            }
        }
        if parts.is_empty() {
            return Ok(());
        }
        let storages = parts.iter().map(|(_, storage)| storage);
        let values = Evictable::results(tracker, storages, *work, self.inputs());
        for (value, (at, storage)) in values.zip(&parts) {
            let value = value.hold(Role::Saved, storage);
            hand_over(tracker, &mut saved[*at], value, Origin::ByProduct)?;
        }
        Ok(())
    }

    fn inputs(&self) -> impl Iterator<Item = &Evictable<'s>> {
        let inputs = self.repeat.iter().flat_map(|(_, inputs)| inputs);
        inputs.filter_map(|input| match input {
            RecipeInput::Evictable(value, _) => Some(value),
            _ => None,
        })
    }
}

impl<'s> Recipe<'s> {
    /// The recipe of an op that has run on `arguments`, unless nothing could ever make use of one.
    pub(in crate::autograd) fn new<T: Float>(
        tracker: Tracker<'s>,
        arguments: &[OpInput<'_, 's, T>],
        (result, flops): (AnyArray<'s>, Option<u64>),
        saved: &mut [Saved<'s>],
    ) -> Result<Option<Self>, AllocError> {
        let (storage, _) = raw::split(result.clone());
        let input_in = |storage: &AnyStorage<'s>| {
            (arguments.iter()).position(|argument| argument.storage.is_same(storage))
        };
        let Some(viewed) = input_in(&storage) else {
            let cost = (flops, storage.buffer().len());
            let pending = PendingRecipe::new(tracker, arguments, cost, saved)?;
            return pending.finish(result, saved, |storage| input_in(storage).is_some());
        };
        if !saved.is_empty() {
            PendingRecipe::new(tracker, arguments, (None, 0), saved)?;
        }
        let result = arguments[viewed].hold(tracker, Role::Name);
        let method = Derivation::View(viewed);
        Ok(result.map(|result| Self { result, method }))
    }
}

fn recipe_input<'s, T: Float>(
    tracker: Tracker<'s>,
    argument: &OpInput<'_, 's, T>,
    saved: &[Saved<'s>],
) -> Result<RecipeInput<'s>, AllocError> {
    if matches!(argument.source, Producer::Param(_)) {
        return Ok(RecipeInput::Param);
    }
    let (storage, form) = (
        &argument.storage,
        Form::new(&argument.geometry, tracker.scope())?,
    );
    let value = argument.hold(tracker, Role::Input).or_else(|| {
        // What the node saves stays anyway. Any other constant is kept only while there is room.
        let is_saved = saved.iter().any(|saved| saved.lies_in(storage));
        let constant = (!is_saved).then(|| Evictable::constant(tracker, storage))??;
        Some(constant.hold(Role::Input, storage))
    });
    Ok(match value {
        Some(value) => RecipeInput::Evictable(value, form),
        None => RecipeInput::Kept(Kept {
            storage: storage.clone(),
            form,
        }),
    })
}

/// Replaces the graph's own handle on a saved array by the workspace's.
fn hand_over<'s>(
    tracker: Tracker<'s>,
    saved: &mut Saved<'s>,
    value: Evictable<'s>,
    origin: Origin,
) -> Result<(), AllocError> {
    if let Saved::Kept(kept) = saved {
        let form = Form::new(&kept.form.geometry(), tracker.scope())?;
        let array = EvictableArray {
            value,
            form,
            origin,
        };
        *saved = Saved::Evictable(Box::try_new_in(array, NodeAllocator::of(tracker.scope()))?);
    }
    Ok(())
}
