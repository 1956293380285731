use std::{
    collections::{BTreeMap, btree_map::Entry},
    fmt,
};

use ndspace_array::{bail, raw};

use crate::{
    Array, Float, Result,
    model::{Module, Param, try_visit},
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
    slots: Vec<GradSlot<T>>,
    /// On a GPU, the gradient with which each backward pass starts. Making it would take a launch.
    pub(super) one: Option<Array<'static, T>>,
    writes: u64,
    /// How often [`for_each_once`](Self::for_each_once) was called.
    visits: u64,
}

struct GradSlot<T> {
    id: u64,
    /// A parameter that was frozen gets its memory with its first gradient.
    sum: Option<Array<'static, T>>,
    /// An empty slot is overwritten, which saves zeroing it.
    filled: bool,
    /// The latest of those calls that came here.
    visit: u64,
}

impl<T: Float> GradSlot<T> {
    /// The memory of the gradient, and the flag that says whether it holds one.
    #[inline]
    fn memory(&mut self, param: &Param<T>) -> Result<(&mut Array<'static, T>, &mut bool)> {
        let sum = match &mut self.sum {
            Some(sum) => sum,
            unallocated => unallocated.insert(param.zeros_like()?),
        };
        Ok((sum, &mut self.filled))
    }
}

/// A Euclidean norm that neither overflows nor underflows on the way.
#[derive(Default)]
struct Norm {
    largest: f64,
    /// Of the values over `largest`.
    squares: f64,
}

impl Norm {
    fn add(&mut self, value: f64) {
        let size = value.abs();
        if size > self.largest {
            self.squares = 1.0 + self.squares * (self.largest / size).powi(2);
            self.largest = size;
        } else if size != 0.0 && !size.is_infinite() {
            self.squares += (size / self.largest).powi(2);
        }
    }
}

impl<T: Float> Grads<T> {
    /// Room for the gradients of `model`.
    pub fn new(model: &(impl Module<T> + ?Sized)) -> Result<Self> {
        // A parameter that the model lists under several names has one gradient.
        let (mut slots, mut one) = (BTreeMap::new(), None);
        try_visit(model, |_, param| {
            if one.is_none() && !param.device().is_cpu() {
                one = Some(Array::ones([])?.to_device(&param.device())?);
            }
            if let Entry::Vacant(entry) = slots.entry(param.id()) {
                let sum = param.is_trainable().then(|| param.zeros_like());
                entry.insert(GradSlot {
                    id: param.id(),
                    sum: sum.transpose()?,
                    filled: false,
                    visit: 0,
                });
            }
            Ok(())
        })?;
        let slots = slots.into_values().collect();
        Ok(Self {
            slots,
            one,
            writes: 0,
            visits: 0,
        })
    }

    /// The gradient of `param`, if it has had one since the last step.
    pub fn get(&self, param: &Param<T>) -> Option<&Array<'_, T>> {
        let slot = &self.slots[self.find(param.id())?];
        slot.sum.as_ref().filter(|_| slot.filled)
    }

    /// As [`get`](Self::get), and forgets it.
    pub(crate) fn take(&mut self, param: &Param<T>) -> Option<&Array<'_, T>> {
        let at = self.find(param.id())?;
        let slot = &mut self.slots[at];
        (slot.sum.as_ref()).filter(|_| std::mem::take(&mut slot.filled))
    }

    /// Every array that it has allocated, filled or not.
    pub(crate) fn allocated(&self) -> impl Iterator<Item = &Array<'static, T>> {
        self.slots.iter().filter_map(|slot| slot.sum.as_ref())
    }

    /// Forgets all gradients.
    #[doc(alias = "zero_grad")]
    pub fn clear(&mut self) {
        self.slots.iter_mut().for_each(|slot| slot.filled = false);
    }

    /// Multiplies every gradient by `factor`, for example to average accumulated passes.
    pub fn scale(&mut self, factor: T) -> Result<()> {
        self.filled()
            .try_for_each(|sum| raw::scale_gradient(sum, factor))
    }

    /// Scales the gradients down so that their joint Euclidean norm is at most `max`, as PyTorch's
    /// `clip_grad_norm_` does. Returns the norm before clipping.
    ///
    /// If the norm is not finite as a `T`, the gradients stay as they are. Skip that step:
    ///
    /// ```
    /// # use ndspace::prelude::*;
    /// # let mut model = Param::new(Array::full([2], 1.0f32)?);
    /// # let (mut grads, mut adam) = (Grads::new(&model)?, Adam::new(&model, 0.1)?);
    /// # Workspace::new(&Config::learning())?
    /// #     .scoped(|scope| (Tape::train(scope).param(&model) / 0.0).sum()?.backward(&mut grads))?;
    /// if grads.clip_norm(1.0)?.is_finite() {
    ///     adam.step(&mut model, &mut grads)?;
    /// } else {
    ///     grads.clear();
    /// }
    /// # assert_eq!(adam.steps(), 0);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn clip_norm(&mut self, max: T) -> Result<T> {
        if max.to_f64().is_nan() || max <= T::ZERO {
            bail!(
                Argument,
                "clip_norm: the largest norm must be positive, not {max}"
            );
        }
        let norm = self.norm()?;
        let (rounded, factor) = (T::from_f64(norm), max.to_f64() / (norm + 1e-6));
        if rounded.to_f64().is_finite() && factor < 1.0 {
            if factor >= f32::MIN_POSITIVE.into() {
                self.scale(T::from_f64(factor))?;
            } else {
                // The factor itself could underflow.
                let root = T::from_f64(max.to_f64().sqrt() / norm.sqrt());
                (0..2).try_for_each(|_| self.scale(root))?;
            }
        }
        Ok(rounded)
    }

    fn norm(&mut self) -> Result<f64> {
        let squares = raw::sum_of_squares(self.filled().map(|sum| &*sum))?;
        // Outside this range, squares may have overflowed or vanished in `T`. A GPU's are wider than `f32`.
        if (1e-24..f64::INFINITY).contains(&squares)
            || size_of::<T>() == 4 && self.filled().all(|sum| !sum.device().is_cpu())
        {
            return Ok(squares.sqrt());
        }
        let (mut norm, mut values) = (Norm::default(), [T::ZERO; 2048]);
        for sum in self.filled() {
            for first in (0..sum.len()).step_by(values.len()) {
                let values = &mut values[..(sum.len() - first).min(2048)];
                raw::read_range(sum, first, values)?;
                values.iter().for_each(|value| norm.add(value.to_f64()));
            }
        }
        Ok(norm.largest * norm.squares.sqrt())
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
        let (sum, filled) = self
            .slot_of("backward: the loss uses", param)?
            .memory(param)?;
        Ok((sum, std::mem::replace(filled, true)))
    }

    /// Shows `visit` the memory of each trainable parameter's gradient, and the flag that says
    /// whether it holds one. A parameter with several names is shown once.
    pub(crate) fn for_each_once(
        &mut self,
        user: &str,
        model: &(impl Module<T> + ?Sized),
        mut visit: impl FnMut(&mut Array<'static, T>, &mut bool) -> Result<()>,
    ) -> Result<()> {
        self.visits += 1;
        let now = self.visits;
        try_visit(model, |_, param| {
            if !param.is_trainable() {
                return Ok(());
            }
            let slot = self.slot_of(user, param)?;
            if std::mem::replace(&mut slot.visit, now) == now {
                return Ok(());
            }
            let (sum, filled) = slot.memory(param)?;
            visit(sum, filled)
        })
    }

    #[inline]
    fn slot_of(&mut self, user: &str, param: &Param<T>) -> Result<&mut GradSlot<T>> {
        let Some(at) = self.find(param.id()) else {
            bail!(
                Gradient,
                "{user} {param:?}, which this `Grads` does not cover; \
                 make it with `Grads::new` from the same model, not from a clone"
            );
        };
        Ok(&mut self.slots[at])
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
