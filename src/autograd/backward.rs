//! What a backward rule works with.

use std::fmt;

use ndspace_arena::raw::NodeAllocator;
use ndspace_array::{bail, raw};

use super::{
    Grads,
    frontier::Frontier,
    graph::{Edges, Producer},
    pending::{Pending, Sum},
    saved::SavedArrays,
};
use crate::{Array, Element, Float, Result, Scope, model::Param};

/// What an [`Op`](super::Op)'s backward rule reads from and gives gradients to.
///
/// Inputs are numbered from 0, and the [extra ones](super::Op::apply_with) follow the others.
/// A method panics if the op has no such input.
pub struct Backward<'a, 's, T: Float = f32> {
    pub(super) scope: &'s Scope,
    pub(super) inputs: &'a Edges<'s, T>,
    pub(super) saved: &'a mut SavedArrays<'s>,
    pub(super) sums: Sums<'a, 's, T>,
}

/// Where a backward pass adds up gradients.
pub(super) struct Sums<'a, 's, T: Float> {
    pub(super) frontier: &'a mut Frontier<'s, T>,
    pub(super) params: Option<ParamSums<'a, 's, T>>,
}

/// Where the gradients of parameters go.
pub(super) enum ParamSums<'a, 's, T: Float> {
    Grads(&'a mut Grads<T>),
    Pending(&'a mut Pending<'s, T>),
}

impl<'s, T: Float> ParamSums<'_, 's, T> {
    #[inline]
    pub(super) fn reborrow(&mut self) -> ParamSums<'_, 's, T> {
        match self {
            Self::Grads(grads) => ParamSums::Grads(grads),
            Self::Pending(pending) => ParamSums::Pending(pending),
        }
    }

    /// The memory of `param`'s gradient, and whether it holds one to add to. The caller fills it.
    #[inline]
    #[track_caller]
    fn slot(&mut self, param: &'s Param<T>) -> Result<(Sum<'_, 's, T>, bool)> {
        match self {
            Self::Grads(grads) => (grads.slot(param)).map(|(sum, filled)| (Sum::Heap(sum), filled)),
            Self::Pending(pending) => pending.slot(param),
        }
    }
}

/// Runs `body` on either kind of [`Sum`]. A closure would lose the user's line.
macro_rules! with_sum {
    ($sum:ident => $body:expr) => {
        match $sum {
            Sum::Heap($sum) => $body,
            Sum::Scope($sum) => $body,
        }
    };
}

impl<'s, T: Float> Sums<'_, 's, T> {
    /// The 1 that a [`Grads`] keeps on a GPU.
    #[inline]
    pub(super) fn kept_one(&self) -> Option<&Array<'static, T>> {
        match &self.params {
            Some(ParamSums::Grads(grads)) => grads.one.as_ref(),
            _ => None,
        }
    }

    /// Adds `grad`, which has the right shape, to the gradient of `source`.
    #[inline]
    #[track_caller]
    pub(super) fn add(
        &mut self,
        source: &Producer<'s, T>,
        grad: Array<'s, T>,
        scope: &Scope,
    ) -> Result<()> {
        match (source, &mut self.params) {
            (Producer::Node(node), _) => {
                let sum = (self.frontier.gradient(node)).map_err(|_| out_of_memory(scope))?;
                *sum = Some(match sum.take() {
                    Some(earlier) => raw::binary(raw::Binary::Add, earlier, grad)?,
                    None => grad,
                });
                Ok(())
            }
            (Producer::Param(param), Some(params)) => {
                if let ParamSums::Pending(pending) = params
                    && pending.adopt(param, &grad)?
                {
                    return Ok(());
                }
                let (sum, filled) = params.slot(param)?;
                with_sum!(sum => match filled {
                    true => sum.add_scaled(T::ONE, &grad),
                    false => sum.assign(&grad),
                })
            }
            (Producer::Unrecorded, _) => Err(out_of_memory(scope)),
            _ => Ok(()),
        }
    }
}

pub(super) fn out_of_memory(scope: &Scope) -> crate::Error {
    NodeAllocator::of(scope).out_of_memory("backward", size_of::<Array<'_>>())
}

impl<'s, T: Float> Backward<'_, 's, T> {
    /// The next array that the forward rule saved, in the order of saving.
    #[inline]
    pub fn saved<U: Element>(&mut self) -> Result<Array<'s, U>> {
        match self.saved.pop() {
            Some(saved) => saved.into_array(self.scope).downcast(),
            None => bail!(
                Gradient,
                "backward: an op asked for more arrays than its forward rule saved"
            ),
        }
    }

    /// Takes the place of [`saved`](Self::saved) for an array that went to
    /// [`Forward::save_for`](super::Forward::save_for). It is there if `input` needs a gradient.
    #[inline]
    pub fn saved_for<U: Element>(&mut self, input: usize) -> Result<Option<Array<'s, U>>> {
        if !self.inputs.source(input).needs_gradient() {
            return Ok(None);
        }
        // A parameter needed one then, but this pass may be for inputs alone.
        if !self.needs(input) {
            return self.saved::<U>().map(|_| None);
        }
        self.saved().map(Some)
    }

    /// How many inputs the op had, the extra ones included.
    pub fn input_count(&self) -> usize {
        self.inputs.len()
    }

    /// Whether `input` needs a gradient.
    #[inline]
    pub fn needs(&self, input: usize) -> bool {
        match self.inputs.source(input) {
            Producer::Param(_) => self.sums.params.is_some(),
            source => source.needs_gradient(),
        }
    }

    /// The shape that `input` had.
    #[inline]
    pub fn shape(&self, input: usize) -> &[usize] {
        self.inputs.shape(input)
    }

    /// Adds `grad` to the gradient of `input`, summed over any axes along which it was broadcast.
    #[track_caller]
    pub fn give(&mut self, input: usize, mut grad: Array<'s, T>) -> Result<()> {
        if !self.needs(input) {
            return Ok(());
        }
        if let Producer::Param(param) = self.inputs.source(input) {
            grad = raw::sum_to(grad, param.cell().shape())?;
        } else if !grad.shape().iter().eq(self.inputs.shape(input)) {
            let shape = raw::Shape::new("backward", self.inputs.shape(input))?;
            grad = raw::sum_to(grad, &shape)?;
        }
        self.sums.add(self.inputs.source(input), grad, self.scope)
    }

    /// As [`give`](Self::give), for a bias that was added to each row. A parameter's first gradient
    /// takes a shorter way, which on a GPU saves a launch.
    #[inline]
    #[track_caller]
    pub(super) fn give_row_sum(&mut self, input: usize, dy: Array<'s, T>) -> Result<()> {
        match (self.inputs.source(input), &mut self.sums.params) {
            (Producer::Param(param), Some(ParamSums::Grads(grads)))
                if grads.get(param).is_none() =>
            {
                raw::sum_rows_into(grads.slot(param)?.0, &dy)
            }
            _ => self.give(input, dy),
        }
    }

    /// Whether `dy` is known to be 1 without a look at it, for which a GPU would have to be waited for.
    pub(super) fn is_one(&self, dy: &Array<'s, T>) -> bool {
        let storage = |x: &Array<'s, T>| raw::split(x.clone().into()).0;
        (self.sums.kept_one()).is_some_and(|one| storage(one).is_same(&storage(dy)))
    }

    /// Gives `input` the matrix product `a · b`. It goes straight into a parameter's gradient,
    /// where [`give`](Self::give) would need a temporary of that size.
    #[track_caller]
    pub fn give_product(&mut self, input: usize, a: &Array<'s, T>, b: &Array<'s, T>) -> Result<()> {
        if !self.needs(input) {
            return Ok(());
        }
        match (self.inputs.source(input), &mut self.sums.params) {
            (Producer::Param(param), Some(params))
                if matches!((a.shape(), b.shape(), param.shape()),
                    ([rows, _], [_, columns], [height, width]) if (rows, columns) == (height, width)) =>
            {
                let (sum, filled) = params.slot(param)?;
                with_sum!(sum => raw::matmul_into(sum, a, b, filled))
            }
            _ => self.give(input, a.matmul(b)?),
        }
    }

    /// Lets `add` add to the gradient of `input` where it lies, if that input needs one. An op that
    /// reads a few rows of a large table then pays for those rows alone.
    ///
    /// The gradient starts at zero, in the home of `like`. It is an error if `add` changes its shape.
    #[track_caller]
    pub fn give_in_place(
        &mut self,
        input: usize,
        like: &Array<'s, T>,
        add: impl FnOnce(&mut Array<'_, T>) -> Result<()>,
    ) -> Result<()> {
        let (shape, scope) = (self.inputs.shape(input), self.scope);
        match (self.inputs.source(input), &mut self.sums.params) {
            (Producer::Node(node), _) => {
                let sum = (self.sums.frontier.gradient(node)).map_err(|_| out_of_memory(scope))?;
                match sum {
                    Some(sum) => keeping_shape(sum, add),
                    None => keeping_shape(sum.insert(like.new_zeros(shape)?), add),
                }
            }
            (Producer::Param(param), Some(params)) => {
                let (sum, filled) = params.slot(param)?;
                with_sum!(sum => {
                    if !filled {
                        sum.assign(T::ZERO)?;
                    }
                    let outcome = keeping_shape(sum, add);
                    if sum.shape() != shape {
                        *sum = param.zeros_like()?;
                    }
                    outcome
                })
            }
            (Producer::Unrecorded, _) => Err(out_of_memory(scope)),
            _ => Ok(()),
        }
    }
}

fn keeping_shape<T: Float>(
    sum: &mut Array<'_, T>,
    add: impl FnOnce(&mut Array<'_, T>) -> Result<()>,
) -> Result<()> {
    let shape = *raw::shape_of(sum);
    add(sum)?;
    if *raw::shape_of(sum) != shape {
        bail!(
            Shape,
            "backward: an op replaced a gradient of shape {shape:?} by one of {:?}; add to it instead",
            sum.shape()
        );
    }
    Ok(())
}

impl<T: Float> fmt::Debug for Backward<'_, '_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Backward")
            .field("saved", &self.saved.len())
            .finish_non_exhaustive()
    }
}
