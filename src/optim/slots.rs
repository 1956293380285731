//! What all optimisers share: state per parameter, and the checks before an update.

use std::{collections::HashMap, fmt};

use ndspace_array::{bail, raw::Shape};

use super::{
    Group, OptimizerState,
    group::{self, Rates},
    moments::{Averages, MomentFormat, NamedArrays},
    state::BuiltIn,
};
use crate::{
    Array, Float, Result,
    autograd::{Grads, HeapGradients, Param},
    nn::{Module, Name, try_visit, try_visit_mut},
};

pub(crate) const SAME_MODULE: &str = "give the optimiser, its steps and its checkpoints the same module: \
                                 all of a model, or the same part, such as its `Adapters`";

/// Updates a value and its state by a gradient.
pub(super) trait UpdateRule<T: Float>:
    Fn(Rates, &Array<'_, T>, &mut Array<'static, T>, &mut Slot<T>) -> Result<()>
{
}

impl<T: Float, F> UpdateRule<T> for F where
    F: Fn(Rates, &Array<'_, T>, &mut Array<'static, T>, &mut Slot<T>) -> Result<()>
{
}

/// One parameter's state.
#[derive(Clone)]
pub(super) struct Slot<T: Float> {
    shape: Shape,
    /// The earlier slot that has the state, if this is another name of its parameter.
    alias_of: Option<usize>,
    group: Option<usize>,
    /// How many updates this parameter has had, the current one included.
    pub(super) steps: u64,
    /// They are there for every update.
    pub(super) averages: Averages<T>,
}

/// The state of each parameter, in the order in which the model visits them.
#[derive(Clone, Debug)]
pub(super) struct Slots<T: Float> {
    slots: Vec<Slot<T>>,
    format: MomentFormat,
    groups: Vec<Group>,
    pub(super) steps: u64,
    /// Whether no update and no import has written to the averages.
    is_zero: bool,
    /// It is there from the first `backward_step` on.
    pub(super) gradients: Option<HeapGradients<T>>,
}

impl<T: Float> Slots<T> {
    pub(super) fn new(model: &(impl Module<T> + ?Sized), format: MomentFormat) -> Result<Self> {
        let (mut slots, mut firsts) = (Vec::new(), HashMap::new());
        try_visit(model, |_, param| {
            let first = *firsts.entry(param.id()).or_insert(slots.len());
            slots.push(Slot {
                shape: Shape::new("optimiser", param.shape())?,
                alias_of: (first < slots.len()).then_some(first),
                group: None,
                steps: 0,
                averages: Averages::Absent,
            });
            Ok(())
        })?;
        let mut slots = Self {
            slots,
            format,
            groups: Vec::new(),
            steps: 0,
            is_zero: true,
            gradients: None,
        };
        slots.prepare(model, |_| ())?;
        Ok(slots)
    }

    /// Puts the parameters that `matches` picks into `group`.
    pub(super) fn add_group(
        &mut self,
        model: &(impl Module<T> + ?Sized),
        group: Group,
        mut matches: impl FnMut(&str, &Param<T>) -> bool,
    ) -> Result<()> {
        let label = &group.name;
        group.check()?;
        if self.groups.iter().any(|other| other.name == *label) {
            bail!(Argument, "group: there is already a group called {label:?}");
        }
        let (mut names, mut members) = (Vec::new(), Vec::new());
        self.visit("group", model, |name, param, slot| {
            let name = name.to_string();
            if matches(&name, param) {
                members.push((slot.alias_of.unwrap_or(names.len()), names.len()));
            }
            names.push(name);
            Ok(())
        })?;
        if members.is_empty() {
            bail!(
                Argument,
                "group: {label:?} matches none of the model's {} parameters, whose names are like {:?}",
                names.len(),
                &names[..names.len().min(4)]
            );
        }
        for &(slot, name) in &members {
            if let Some(other) = self.slots[slot].group {
                bail!(
                    Argument,
                    "group: {label:?} matches `{}`, which is in {:?} already; a parameter can be in one group",
                    names[name],
                    self.groups[other].name
                );
            }
        }
        (members.iter()).for_each(|&(slot, _)| self.slots[slot].group = Some(self.groups.len()));
        self.groups.push(group);
        Ok(())
    }

    /// Applies `rule` to each trainable parameter that has a gradient.
    pub(super) fn step(
        &mut self,
        (rates, rule): (Rates, impl UpdateRule<T>),
        model: &mut dyn Module<T>,
        grads: &mut Grads<T>,
    ) -> Result<()> {
        let mut any_gradient = false;
        self.prepare(model, |param| {
            any_gradient = any_gradient || grads.get(param).is_some();
        })?;
        if !any_gradient {
            bail!(
                Gradient,
                "step: none of the model's {} parameters has a gradient; call `backward` \
                 with this `Grads` first, and check that the model is not frozen",
                self.slots.len()
            );
        }
        let mut indices = 0..self.slots.len();
        // Taking the gradient lets a parameter with several names be updated once.
        try_visit_mut(model, |_, param| {
            match (indices.next(), grads.take(param)) {
                (Some(index), Some(grad)) if param.is_trainable() => {
                    self.update(index, (rates, &rule), grad, param.value_mut())
                }
                _ => Ok(()),
            }
        })?;
        grads.clear();
        self.steps += 1;
        Ok(())
    }

    /// Applies `rule` to the parameter at `index`, with its group's rates.
    #[inline]
    pub(super) fn update(
        &mut self,
        index: usize,
        (rates, rule): (Rates, &impl UpdateRule<T>),
        grad: &Array<'_, T>,
        value: &mut Array<'static, T>,
    ) -> Result<()> {
        let slot = &mut self.slots[index];
        // Only in a copy of the model, where an alias has become a parameter of its own.
        if matches!(slot.averages, Averages::Absent) {
            slot.averages = Averages::zeros(self.format, &slot.shape, &value.device())?;
        }
        let rates = slot.group.map_or(rates, |at| self.groups[at].rates(rates));
        self.is_zero = false;
        slot.steps += 1;
        rule(rates, grad, value, slot).inspect_err(|_| slot.steps -= 1)
    }

    /// Checks `model`, gives averages to the parameters that train, and shows those to `trains`.
    /// A frozen parameter keeps its averages only if it has been updated.
    pub(super) fn prepare(
        &mut self,
        model: &(impl Module<T> + ?Sized),
        mut trains: impl FnMut(&Param<T>),
    ) -> Result<()> {
        let format = self.format;
        self.visit("step", model, |_, param, slot| {
            if param.is_trainable() {
                if matches!(slot.averages, Averages::Absent) && slot.alias_of.is_none() {
                    slot.averages = Averages::zeros(format, &slot.shape, &param.device())?;
                }
                trains(param);
            } else if slot.steps == 0 {
                slot.averages = Averages::Absent;
            }
            Ok(())
        })
    }

    /// Shows `f` each parameter with its slot. It is an error if the two do not belong together.
    fn visit(
        &mut self,
        user: &str,
        model: &(impl Module<T> + ?Sized),
        mut f: impl FnMut(Name<'_>, &Param<T>, &mut Slot<T>) -> Result<()>,
    ) -> Result<()> {
        let mut count = 0;
        try_visit(model, |name, param| {
            count += 1;
            match self.slots.get_mut(count - 1) {
                Some(slot) if slot.shape.iter().eq(param.shape()) => f(name, param, slot),
                Some(slot) => bail!(
                    Shape,
                    "{user}: `{name}` has shape {:?}, but its optimiser state {:?}; {SAME_MODULE}",
                    param.shape(),
                    slot.shape
                ),
                None => Ok(()),
            }
        })?;
        if count != self.slots.len() {
            bail!(
                Shape,
                "{user}: the model has {count} parameters, but the optimiser {}; {SAME_MODULE}",
                self.slots.len()
            );
        }
        Ok(())
    }

    /// `state` with the counts, the averages and the groups' settings.
    pub(super) fn export(&self, mut state: OptimizerState<T>) -> Result<OptimizerState<T>> {
        state.steps = self.steps;
        (state.settings).extend(self.groups.iter().flat_map(Group::settings));
        for (index, slot) in self.slots.iter().enumerate() {
            let arrays = slot.averages.export(self.format, &slot.shape);
            state.params.push((slot.steps, Default::default()));
            state.put(index, arrays, matches!(slot.averages, Averages::Coded(_)))?;
        }
        state.built_in = Some(Box::new(BuiltIn {
            format: self.format,
            shapes: self.slots.iter().map(|slot| slot.shape).collect(),
            is_zero: self.is_zero,
            gradients: self.gradients.as_ref().map(|heap| heap.spare.clone()),
        }));
        Ok(state)
    }

    /// Takes the counts, the averages and the groups' settings of `state`, if all of them fit.
    pub(super) fn import(&mut self, format: MomentFormat, state: &OptimizerState<T>) -> Result<()> {
        let (ours, theirs) = (self.slots.len(), state.params.len());
        if ours != theirs {
            bail!(
                Shape,
                "the state is for {theirs} parameters, but the optimiser has {ours}"
            );
        }
        let groups = group::restore(&self.groups, state)?;
        let mut slots = Vec::new();
        for (at, (slot, &(steps, _))) in self.slots.iter().zip(&state.params).enumerate() {
            // Far from overflow, and no run gets there.
            if steps.max(state.steps) > i64::MAX as u64 {
                bail!(Argument, "the state counts more than {} steps", i64::MAX);
            }
            let arrays: NamedArrays = state.arrays(at).collect();
            let averages = match steps == 0 && (arrays.is_empty() || slot.alias_of.is_some()) {
                true => Averages::Absent,
                false => Averages::import(format, (at, &slot.shape), arrays)?,
            };
            slots.push(Slot {
                steps,
                averages,
                ..*slot
            });
        }
        self.is_zero = (slots.iter()).all(|slot| matches!(slot.averages, Averages::Absent));
        (self.slots, self.format, self.groups, self.steps) = (slots, format, groups, state.steps);
        Ok(())
    }

    pub(super) fn format(&self) -> MomentFormat {
        self.format
    }
}

/// Before the first update, it makes no difference whether the zeros have memory.
impl<T: Float> fmt::Debug for Slot<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut slot = f.debug_struct("Slot");
        slot.field("shape", &self.shape).field("steps", &self.steps);
        if self.steps > 0 {
            slot.field("averages", &self.averages);
        }
        slot.finish_non_exhaustive()
    }
}

/// Checks that a setting lies in `0..end`.
#[inline]
pub(super) fn require(setting: &str, value: f64, end: f64) -> Result<()> {
    #[cold]
    fn refuse(setting: &str, value: f64, end: f64) -> Result<()> {
        let limit = if end.is_finite() {
            format!("below {end}")
        } else {
            "finite".into()
        };
        bail!(
            Argument,
            "{setting} must be at least 0 and {limit}, not {value}"
        );
    }
    if (0.0..end).contains(&value) {
        Ok(())
    } else {
        refuse(setting, value, end)
    }
}
