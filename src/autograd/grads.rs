use std::fmt;

use ndspace_array::bail;

use super::Param;
use crate::{
    Array, Float, Result,
    nn::{Module, try_visit},
};

/// The gradients of one model, allocated once.
///
/// [`Var::backward`](super::Var::backward) adds to it and an optimiser's step empties it, so
/// several backward passes before a step accumulate, and there is no `zero_grad` to forget.
///
/// ```
/// # use ndspace::prelude::*;
/// # let mut model = Linear::new(4, 1, &mut Init::new(0, &Device::cpu()))?;
/// # let (x, y) = (Array::ones([8, 4])?, Array::ones([8, 1])?);
/// # let workspace = Workspace::new(&Config::learning())?;
/// let (mut grads, mut sgd) = (Grads::new(&model)?, Sgd::new(&model, 0.1)?);
/// for _ in 0..4 {
///     workspace.scoped(|scope| {
///         model.forward(&Tape::train(scope).input(&x))?.mse(&y)?.backward(&mut grads)
///     })?;
/// }
/// grads.scale(0.25)?; // the mean of four passes
/// grads.clip_norm(1.0)?;
/// sgd.step(&mut model, &mut grads)?;
/// assert!(grads.get(&model.weight).is_none());
/// # Ok::<(), Error>(())
/// ```
pub struct Grads<T = f32> {
    /// In the order of `id`.
    slots: Vec<Slot<T>>,
    writes: u64,
}

struct Slot<T> {
    id: u64,
    /// A parameter that was frozen gets its memory with its first gradient.
    sum: Option<Array<'static, T>>,
    /// An empty slot is overwritten, which saves zeroing it.
    filled: bool,
}

impl<T: Float> Grads<T> {
    /// Room for the gradients of `model`.
    pub fn new(model: &(impl Module<T> + ?Sized)) -> Result<Self> {
        let mut slots = Vec::new();
        try_visit(model, |_, param| {
            let sum = param
                .is_trainable()
                .then(|| param.zeros_like())
                .transpose()?;
            slots.push(Slot {
                id: param.id(),
                sum,
                filled: false,
            });
            Ok(())
        })?;
        slots.sort_by_key(|slot| slot.id);
        Ok(Self { slots, writes: 0 })
    }

    /// The gradient of `param`, if it has had one since the last step.
    pub fn get(&self, param: &Param<T>) -> Option<&Array<'_, T>> {
        let slot = &self.slots[self.find(param.id())?];
        slot.sum.as_ref().filter(|_| slot.filled)
    }

    /// Forgets all gradients.
    #[doc(alias = "zero_grad")]
    pub fn clear(&mut self) {
        self.slots.iter_mut().for_each(|slot| slot.filled = false);
    }

    /// Multiplies every gradient by `factor`, for example to average accumulated passes.
    pub fn scale(&mut self, factor: T) -> Result<()> {
        self.filled()
            .try_for_each(|sum| ndspace_array::raw::scale(sum, factor))
    }

    /// Scales the gradients down so that their joint Euclidean norm is at most `max`, as PyTorch's
    /// `clip_grad_norm_` does. Returns the norm before clipping.
    pub fn clip_norm(&mut self, max: T) -> Result<T> {
        if max.to_f64().is_nan() || max <= T::ZERO {
            bail!(
                Argument,
                "clip_norm: the largest norm must be positive, not {max}"
            );
        }
        let mut squares = 0.0;
        for sum in self.filled() {
            squares += sum.dot(sum)?.to_f64();
        }
        let norm = squares.sqrt();
        let factor = max.to_f64() / (norm + 1e-6);
        if factor < 1.0 {
            self.scale(T::from_f64(factor))?;
        }
        Ok(T::from_f64(norm))
    }

    /// Adds the gradients of `other`, which belongs to the same model, and empties it.
    pub fn absorb(&mut self, other: &mut Self) -> Result<()> {
        if !self
            .slots
            .iter()
            .map(|slot| slot.id)
            .eq(other.slots.iter().map(|slot| slot.id))
        {
            bail!(
                Gradient,
                "absorb: the two `Grads` were made for different models"
            );
        }
        for (ours, theirs) in self
            .slots
            .iter_mut()
            .zip(&mut other.slots)
            .filter(|(_, theirs)| theirs.filled)
        {
            match (&mut ours.sum, &theirs.sum) {
                (Some(sum), Some(more)) if ours.filled => sum.add_scaled(T::ONE, more)?,
                _ => std::mem::swap(&mut ours.sum, &mut theirs.sum),
            }
            (ours.filled, theirs.filled) = (true, false);
        }
        Ok(())
    }

    /// The memory of `param`'s gradient, and whether it holds one to add to. The caller fills it.
    pub(super) fn slot(&mut self, param: &Param<T>) -> Result<(&mut Array<'static, T>, bool)> {
        self.writes += 1;
        let (sum, filled) = self.memory("backward: the loss uses", param)?;
        Ok((sum, std::mem::replace(filled, true)))
    }

    /// The memory of `param`'s gradient, and the flag that says whether it holds one.
    #[inline]
    pub(crate) fn memory(
        &mut self,
        user: &str,
        param: &Param<T>,
    ) -> Result<(&mut Array<'static, T>, &mut bool)> {
        let Some(at) = self.find(param.id()) else {
            bail!(
                Gradient,
                "{user} {param:?}, which this `Grads` does not cover; \
                 make it with `Grads::new` from the same model, not from a clone"
            );
        };
        let slot = &mut self.slots[at];
        let sum = match &mut slot.sum {
            Some(sum) => sum,
            unallocated => unallocated.insert(param.zeros_like()?),
        };
        Ok((sum, &mut slot.filled))
    }

    /// How often a slot was written.
    pub(super) fn writes(&self) -> u64 {
        self.writes
    }

    fn find(&self, id: u64) -> Option<usize> {
        self.slots.binary_search_by_key(&id, |slot| slot.id).ok()
    }

    fn filled(&mut self) -> impl Iterator<Item = &mut Array<'static, T>> {
        self.slots
            .iter_mut()
            .filter(|slot| slot.filled)
            .filter_map(|slot| slot.sum.as_mut())
    }
}

impl<T> fmt::Debug for Grads<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let filled = self.slots.iter().filter(|slot| slot.filled).count();
        write!(f, "Grads({filled} of {} parameters)", self.slots.len())
    }
}
