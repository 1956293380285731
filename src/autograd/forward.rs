//! What a forward rule works with, and how its result joins the graph.

use std::fmt;

use allocator_api2::{alloc::AllocError, boxed::Box, vec::Vec};
use ndspace_arena::raw::NodeAllocator;
use ndspace_array::bail;

use super::{
    graph::{Edges, List, Node, NodeRef, Producer, Step, list, push},
    recompute::recipe::Recipe,
    saved::{Saved, SavedArrays},
};
use crate::{AnyArray, Array, Element, Float, Result, Scope};

/// What an [`Op`](super::Op)'s forward rule can ask, and what it leaves for its backward rule.
///
/// Inputs are numbered from 0, and the [extra ones](super::Op::apply_with) follow the others.
pub struct Forward<'s> {
    pub(super) scope: &'s Scope,
    is_recording: bool,
    /// How many inputs there are before the extra ones.
    fixed: usize,
    /// A bit for each of the first of those that needs no gradient.
    constants: u64,
    /// Each with whether it needs a gradient.
    pub(super) extras: List<'s, (AnyArray<'s>, bool)>,
    pub(super) saved: SavedArrays<'s>,
    /// An array could not be saved, which fails the op when its rule returns.
    is_out_of_memory: bool,
}

impl<'s> Forward<'s> {
    #[inline]
    pub(super) fn new(scope: &'s Scope, needs: impl IntoIterator<Item = bool>) -> Self {
        let records = NodeAllocator::of(scope);
        let mut pass = Self {
            scope,
            is_recording: false,
            fixed: 0,
            constants: 0,
            extras: Vec::new_in(records),
            saved: SavedArrays::None,
            is_out_of_memory: false,
        };
        for needs in needs {
            pass.is_recording |= needs;
            pass.constants |= u64::from(!needs).unbounded_shl(pass.fixed as u32);
            pass.fixed += 1;
        }
        pass
    }

    /// The first `fixed` of `inputs`, and a pass that has the others as its extra ones.
    pub(super) fn again<T: Float>(
        mut inputs: List<'s, (AnyArray<'s>, bool)>,
        fixed: usize,
        scope: &'s Scope,
    ) -> Result<(List<'s, Array<'s, T>>, Self)> {
        let mut pass = Self::new(scope, inputs[..fixed].iter().map(|&(_, needs)| needs));
        let mut arrays = list(fixed, scope).map_err(|_| out_of_memory(scope))?;
        for (array, _) in inputs.drain(..fixed) {
            arrays.push(array.downcast()?);
        }
        (pass.extras, pass.is_recording) = (inputs, true);
        Ok((arrays, pass))
    }

    pub(super) fn add_extra(&mut self, array: AnyArray<'s>, needs: bool) -> Result<(), AllocError> {
        self.is_recording |= needs;
        push(&mut self.extras, (array, needs))
    }

    /// Whether the backward rule may run. If not, work done only for it can be skipped.
    #[inline]
    pub fn is_recording(&self) -> bool {
        self.is_recording
    }

    /// How many inputs the op has, the extra ones included.
    pub fn input_count(&self) -> usize {
        self.fixed + self.extras.len()
    }

    /// Whether the backward rule may be asked for the gradient of `input`.
    ///
    /// # Panics
    /// If the op has no such input.
    #[inline]
    pub fn needs(&self, input: usize) -> bool {
        match input.checked_sub(self.fixed) {
            Some(extra) => self.extras[extra].1,
            None => self.constants.unbounded_shr(input as u32) & 1 == 0,
        }
    }

    /// The value of an input that was given to [`Op::apply_with`](super::Op::apply_with) as an extra
    /// one. It is an error if `input` is not one of those, or holds another type.
    pub fn extra<U: Element>(&self, input: usize) -> Result<Array<'s, U>> {
        match input.checked_sub(self.fixed).map(|at| self.extras.get(at)) {
            Some(Some((array, _))) => array.clone().downcast(),
            _ => bail!(
                Index,
                "forward: input {input} is not an extra one; those are {}..{}, from `apply_with`",
                self.fixed,
                self.input_count()
            ),
        }
    }

    /// Keeps `array` for [`Backward::saved`](super::Backward::saved), without a copy.
    #[inline]
    pub fn save<U: Element>(&mut self, array: &Array<'s, U>) {
        if self.is_recording {
            let saved = Saved::new(array, self.scope);
            let pushed = saved.and_then(|saved| self.saved.push(saved, self.scope));
            self.is_out_of_memory |= pushed.is_err();
        }
    }

    /// Keeps `array` only if `input` needs a gradient, for
    /// [`Backward::saved_for`](super::Backward::saved_for). A product saves each factor for the
    /// other, so that a frozen layer keeps no activation.
    #[inline]
    pub fn save_for<U: Element>(&mut self, input: usize, array: &Array<'s, U>) {
        if self.needs(input) {
            self.save(array);
        }
    }

    /// What the rule saved, in the order of saving.
    pub(super) fn into_saved(self) -> Result<SavedArrays<'s>> {
        match self.is_out_of_memory {
            true => Err(out_of_memory(self.scope)),
            false => Ok(self.saved),
        }
    }

    /// The node of this pass, which is recorded.
    #[inline(always)]
    pub(super) fn into_node<T: Float>(
        mut self,
        step: Step<'s, T>,
        inputs: Edges<'s, T>,
        recipe: Option<Recipe<'s>>,
    ) -> Result<Producer<'s, T>, AllocError> {
        if self.is_out_of_memory {
            return Err(AllocError);
        }
        self.saved.reverse();
        let recipe = recipe.map(|recipe| Box::try_new_in(recipe, NodeAllocator::of(self.scope)));
        let node = Node {
            recipe: recipe.transpose()?,
            step,
            inputs,
            saved: self.saved,
        };
        NodeRef::append(Some(node), self.scope).map(Producer::Node)
    }
}

/// The error for a graph that cannot grow.
#[cold]
pub(super) fn out_of_memory(scope: &Scope) -> crate::Error {
    NodeAllocator::of(scope).out_of_memory("forward", size_of::<Node<'_, f32>>())
}

impl fmt::Debug for Forward<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Forward")
            .field("saved", &self.saved.len())
            .finish_non_exhaustive()
    }
}
