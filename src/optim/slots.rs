//! What all optimisers share: state per parameter, and the checks before an update.

use ndspace_array::{bail, raw::Shape, raw::shape_of};

use super::OptimizerState;
use crate::{
    Array, Float, Result,
    autograd::Grads,
    nn::{Module, try_visit, try_visit_mut},
};

/// One parameter's state.
#[derive(Clone, Debug)]
pub(super) struct Slot<T: Float> {
    shape: Shape,
    /// How many updates this parameter has had, the current one included.
    pub(super) steps: u64,
    /// Running averages in the parameter's shape.
    pub(super) moments: Vec<Array<'static, T>>,
}

/// The state of each parameter, in the order in which the model visits them.
#[derive(Clone, Debug)]
pub(super) struct Slots<T: Float> {
    slots: Vec<Slot<T>>,
    pub(super) steps: u64,
}

impl<T: Float> Slots<T> {
    pub(super) fn new(model: &(impl Module<T> + ?Sized), moments: usize) -> Result<Self> {
        let mut slots = Vec::new();
        try_visit(model, |_, param| {
            let moments = (0..moments)
                .map(|_| param.zeros_like())
                .collect::<Result<_>>()?;
            slots.push(Slot {
                shape: *shape_of(param.value()),
                steps: 0,
                moments,
            });
            Ok(())
        })?;
        Ok(Self { slots, steps: 0 })
    }

    /// Calls `update` with the gradient, value and state of each parameter that has a gradient.
    pub(super) fn step(
        &mut self,
        lr: f64,
        model: &mut dyn Module<T>,
        grads: &mut Grads<T>,
        mut update: impl FnMut(&Array<'_, T>, &mut Array<'static, T>, &mut Slot<T>) -> Result<()>,
    ) -> Result<()> {
        require("the learning rate", lr, f64::INFINITY)?;
        self.check(model, grads)?;
        let mut slots = self.slots.iter_mut();
        // Taking the gradient lets a parameter with several names be updated once.
        try_visit_mut(model, |_, param| match (slots.next(), grads.take(param)) {
            (Some(slot), Some(grad)) if param.is_trainable() => {
                slot.steps += 1;
                update(grad, param.value_mut(), slot)
            }
            _ => Ok(()),
        })?;
        grads.clear();
        self.steps += 1;
        Ok(())
    }

    /// `state` with the counts, and with the moments under these `names`.
    pub(super) fn export(&self, names: &[&str], state: OptimizerState<T>) -> OptimizerState<T> {
        let export = |slot: &Slot<T>| {
            let names = names.iter().map(|&name| name.into());
            (
                slot.steps,
                names.zip(slot.moments.iter().cloned()).collect(),
            )
        };
        OptimizerState {
            steps: self.steps,
            params: self.slots.iter().map(export).collect(),
            ..state
        }
    }

    /// Takes the counts and moments of `state`, if all of them fit.
    pub(super) fn import(&mut self, names: &[&str], state: OptimizerState<T>) -> Result<()> {
        let (ours, theirs) = (self.slots.len(), state.params.len());
        if ours != theirs {
            bail!(
                Shape,
                "the state is for {theirs} parameters, but the optimiser has {ours}"
            );
        }
        let mut slots = Vec::new();
        for (at, (slot, (steps, mut arrays))) in self.slots.iter().zip(state.params).enumerate() {
            // Far from overflow, and no run gets there.
            if steps.max(state.steps) > i64::MAX as u64 {
                bail!(Argument, "the state counts more than {} steps", i64::MAX);
            }
            let mut moments = Vec::new();
            for &name in names {
                match arrays.remove(name) {
                    Some(moment) if *moment.shape() == *slot.shape => moments.push(moment),
                    _ => bail!(
                        Shape,
                        "the state of parameter {at} needs a {name:?} of shape {:?}",
                        slot.shape
                    ),
                }
            }
            slots.push(Slot {
                shape: slot.shape,
                steps,
                moments,
            });
        }
        (self.slots, self.steps) = (slots, state.steps);
        Ok(())
    }

    fn check(&self, model: &dyn Module<T>, grads: &Grads<T>) -> Result<()> {
        const REMEDY: &str = "make the optimiser from the model that it updates";
        let (mut count, mut any_gradient) = (0, false);
        try_visit(model, |name, param| {
            let shape = shape_of(param.value());
            if let Some(slot) = self.slots.get(count).filter(|slot| slot.shape != *shape) {
                bail!(
                    Shape,
                    "step: `{name}` has shape {shape:?}, but its optimiser state {:?}; {REMEDY}",
                    slot.shape
                );
            }
            count += 1;
            any_gradient |= param.is_trainable() && grads.get(param).is_some();
            Ok(())
        })?;
        if count != self.slots.len() {
            bail!(
                Shape,
                "step: the model has {count} parameters, but the optimiser {}; {REMEDY}",
                self.slots.len()
            );
        }
        if !any_gradient {
            bail!(
                Gradient,
                "step: none of the model's {count} parameters has a gradient; call `backward` \
                 with this `Grads` first, and check that the model is not frozen"
            );
        }
        Ok(())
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
