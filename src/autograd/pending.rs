//! The gradients of a backward pass that updates each parameter as soon as it can.
//!
//! The pass takes nodes newest first, and recomputation only runs nodes that the pass has yet to take.
//! So once it is past a parameter's first use, nothing adds to that gradient or reads that value.

use std::fmt;

use allocator_api2::vec::Vec as ScopeVec;
use ndspace_arena::raw::{NodeAllocator, Tracker};
use ndspace_array::bail;

use super::{backward::out_of_memory, graph::List};
use crate::{Array, Float, Result, Scope, model::Param};

/// Updates the value at an index of the model by its gradient.
pub(crate) type Update<'a, T> =
    dyn FnMut(usize, &Array<'_, T>, &mut Array<'static, T>) -> Result<()> + 'a;

/// The gradients that lie beside the workspace. An optimiser keeps them from step to step.
#[derive(Clone, Default)]
pub(crate) struct HeapGradients<T: Float> {
    /// Each serves any gradient of its length.
    pub(crate) spare: Vec<Array<'static, T>>,
    /// Those of the values that were lent during the pass, by their index in the model.
    pub(crate) postponed: Vec<(usize, Array<'static, T>)>,
}

impl<T: Float> fmt::Debug for HeapGradients<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "HeapGradients({} buffers)", self.spare.len())
    }
}

impl<T: Float> HeapGradients<T> {
    fn take(&mut self, param: &Param<T>) -> Result<Array<'static, T>> {
        let value = param.cell().share();
        let fits =
            |spare: &Array<'_, T>| (spare.len(), spare.device()) == (value.len(), value.device());
        match self.spare.iter().position(fits) {
            Some(at) => self.spare.swap_remove(at).reshape(value.shape()),
            None => value.zeros_like(),
        }
    }
}

/// The memory of a parameter's gradient.
pub(super) enum Sum<'a, 's, T> {
    Heap(&'a mut Array<'static, T>),
    Scope(&'a mut Array<'s, T>),
}

enum Gradient<'s, T> {
    Heap(Array<'static, T>),
    Scope(Array<'s, T>),
}

struct Waiting<'s, T> {
    /// The parameter's first use, and its index.
    key: (u64, usize),
    param: &'s Param<T>,
    gradient: Gradient<'s, T>,
}

pub(super) struct Pending<'s, T: Float> {
    pass: u64,
    scope: &'s Scope,
    /// In the order of their keys, so the last is the next to be complete.
    waiting: List<'s, Waiting<'s, T>>,
    heap: &'s mut HeapGradients<T>,
    /// The bytes of the largest gradient that goes into the workspace.
    largest: usize,
    pub(super) has_any: bool,
}

impl<'s, T: Float> Pending<'s, T> {
    pub(super) fn new(pass: u64, scope: &'s Scope, heap: &'s mut HeapGradients<T>) -> Self {
        let budget = Tracker::of(scope).and_then(Tracker::budget);
        Self {
            pass,
            scope,
            waiting: ScopeVec::new_in(NodeAllocator::of(scope)),
            heap,
            largest: budget.map_or(usize::MAX, |bytes| bytes / 2),
            has_any: false,
        }
    }

    /// The memory of `param`'s gradient, and whether it holds one to add to. The caller fills it.
    #[inline(never)]
    #[track_caller]
    pub(super) fn slot(&mut self, param: &'s Param<T>) -> Result<(Sum<'_, 's, T>, bool)> {
        let (key, place) = self.find(param)?;
        if let Err(at) = place {
            let gradient = match self.fits_workspace(param) {
                true => Gradient::Scope(Array::zeros_in(param.shape(), self.scope)?),
                false => Gradient::Heap(self.heap.take(param)?),
            };
            self.insert(
                at,
                Waiting {
                    key,
                    param,
                    gradient,
                },
            )?;
        }
        let (Ok(at) | Err(at)) = place;
        let sum = match &mut self.waiting[at].gradient {
            Gradient::Heap(sum) => Sum::Heap(sum),
            Gradient::Scope(sum) => Sum::Scope(sum),
        };
        Ok((sum, place.is_ok()))
    }

    /// Takes `grad` itself as the first gradient of `param`, and says whether it could.
    #[inline(never)]
    pub(super) fn adopt(&mut self, param: &'s Param<T>, grad: &Array<'s, T>) -> Result<bool> {
        match self.find(param)? {
            (key, Err(at)) if grad.is_contiguous() && self.fits_workspace(param) => {
                let gradient = Gradient::Scope(grad.within(self.scope));
                self.insert(
                    at,
                    Waiting {
                        key,
                        param,
                        gradient,
                    },
                )?;
                Ok(true)
            }
            _ => Ok(false),
        }
    }

    /// Updates the parameters that no node below `order` uses.
    #[inline(never)]
    pub(super) fn update_from(&mut self, order: u64, update: &mut Update<'_, T>) -> Result<()> {
        while self.waiting.last().is_some_and(|last| last.key.0 >= order)
            && let Some(Waiting {
                key: (_, index),
                param,
                gradient,
            }) = self.waiting.pop()
        {
            let grad = match &gradient {
                Gradient::Heap(grad) => grad,
                Gradient::Scope(grad) => grad,
            };
            let outcome = param.cell().update(|value| update(index, grad, value));
            match (outcome.transpose()?, gradient) {
                (Some(()), Gradient::Scope(_)) => {}
                (Some(()), Gradient::Heap(grad)) => self.heap.spare.push(grad),
                (None, Gradient::Heap(grad)) => self.heap.postponed.push((index, grad)),
                (None, Gradient::Scope(grad)) => self.heap.postponed.push((index, grad.detach()?)),
            }
        }
        Ok(())
    }

    fn fits_workspace(&self, param: &Param<T>) -> bool {
        let cell = param.cell();
        !cell.is_lent() && cell.shape().size().saturating_mul(size_of::<T>()) <= self.largest
    }

    /// The key of `param`, and where that is or would be among those that wait.
    fn find(&self, param: &Param<T>) -> Result<((u64, usize), Result<usize, usize>)> {
        let enrolment = param.cell().enrolment();
        if enrolment.pass != self.pass {
            bail!(
                Gradient,
                "backward_step: the loss uses {param:?}, which is not in the model that was \
                 given; list it there, or freeze it"
            );
        }
        let key = match enrolment.first_use {
            // It was lent before its first use, so no use was noted.
            u64::MAX => (0, enrolment.index),
            first_use => (first_use, enrolment.index),
        };
        Ok((key, self.waiting.binary_search_by_key(&key, |it| it.key)))
    }

    fn insert(&mut self, at: usize, waiting: Waiting<'s, T>) -> Result<()> {
        (self.waiting.try_reserve(1)).map_err(|_| out_of_memory(self.scope))?;
        self.waiting.insert(at, waiting);
        self.has_any = true;
        Ok(())
    }
}
