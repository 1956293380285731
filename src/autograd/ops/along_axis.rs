//! Picking, adding and sorting with an index for each element.

use ndspace_array::raw;

use super::per_element;
use crate::{
    Array, Float, Result, SortOrder,
    autograd::{Backward, Forward, Op, Var},
};

/// Adds `dy` to the first input's gradient, at the indices that were saved.
#[track_caller]
fn give_picked<'s, T: Float>(
    axis: usize,
    dy: &Array<'s, T>,
    pass: &mut Backward<'_, 's, T>,
) -> Result<()> {
    let indices = pass.saved()?;
    pass.give_in_place(0, dy, |sum| raw::scatter_along(sum, axis, &indices, dy))
}

struct Gather {
    axis: usize,
}

impl<T: Float> Op<1, T> for Gather {
    fn forward<'s>(&self, [x]: [&Array<'s, T>; 1], pass: &mut Forward<'s>) -> Result<Array<'s, T>> {
        let indices = pass.extra(1)?;
        pass.save(&indices);
        x.gather(self.axis, &indices)
    }

    fn cost(&self, _: [&Array<'_, T>; 1], _: &Array<'_, T>) -> Option<u64> {
        Some(0)
    }

    fn backward<'s>(&self, dy: Array<'s, T>, pass: &mut Backward<'_, 's, T>) -> Result<()> {
        give_picked(self.axis, &dy, pass)
    }
}

struct ScatterAdd {
    axis: usize,
}

impl<T: Float> Op<2, T> for ScatterAdd {
    fn forward<'s>(
        &self,
        [x, values]: [&Array<'s, T>; 2],
        pass: &mut Forward<'s>,
    ) -> Result<Array<'s, T>> {
        let indices = pass.extra(2)?;
        pass.save_for(1, &indices);
        x.scatter_add(self.axis, &indices, values)
    }

    fn cost(&self, _: [&Array<'_, T>; 2], _: &Array<'_, T>) -> Option<u64> {
        Some(0)
    }

    fn backward<'s>(&self, dy: Array<'s, T>, pass: &mut Backward<'_, 's, T>) -> Result<()> {
        if let Some(indices) = pass.saved_for(1)? {
            pass.give(1, dy.gather(self.axis, &indices)?)?;
        }
        pass.give(0, dy)
    }
}

/// Its indices are its own, so a budget can drop them too.
struct Sort {
    axis: usize,
    order: SortOrder,
}

impl<T: Float> Op<1, T> for Sort {
    fn forward<'s>(&self, [x]: [&Array<'s, T>; 1], pass: &mut Forward<'s>) -> Result<Array<'s, T>> {
        let indices = raw::first_in_order("sort", x, self.axis, None, self.order)?;
        pass.save(&indices);
        x.gather(self.axis, &indices)
    }

    fn cost(&self, _: [&Array<'_, T>; 1], result: &Array<'_, T>) -> Option<u64> {
        per_element(result, 512)
    }

    fn backward<'s>(&self, dy: Array<'s, T>, pass: &mut Backward<'_, 's, T>) -> Result<()> {
        give_picked(self.axis, &dy, pass)
    }
}

impl<'s, T: Float> Var<'s, T> {
    /// As [`Array::gather`].
    #[track_caller]
    pub fn gather(&self, axis: usize, indices: &Array<'s, u32>) -> Result<Self> {
        Gather { axis }.apply_with([self], [indices])
    }

    /// As [`Array::scatter_add`].
    #[track_caller]
    pub fn scatter_add(
        &self,
        axis: usize,
        indices: &Array<'s, u32>,
        values: &Self,
    ) -> Result<Self> {
        ScatterAdd { axis }.apply_with([self, values], [indices])
    }

    /// As [`Array::sort`].
    #[track_caller]
    pub fn sort(&self, axis: usize, order: SortOrder) -> Result<Self> {
        Sort { axis, order }.apply([self])
    }

    /// As [`Array::argsort`]. Indices have no gradient.
    #[track_caller]
    pub fn argsort(&self, axis: usize, order: SortOrder) -> Result<Array<'s, u32>> {
        self.value().argsort(axis, order)
    }

    /// As [`Array::topk`]. Only the chosen elements get a gradient.
    #[track_caller]
    pub fn topk(&self, axis: usize, k: usize, order: SortOrder) -> Result<(Self, Array<'s, u32>)> {
        let indices = raw::first_in_order("topk", self.value(), axis, Some(k), order)?;
        Ok((self.gather(axis, &indices)?, indices))
    }
}
