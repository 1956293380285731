//! Picking and joining.

use std::borrow::Borrow;

use ndspace_array::{bail, raw};

use crate::{
    Array, Float, Result,
    autograd::{Backward, Forward, Op, Var, forward::out_of_memory, graph::list},
};

struct Take {
    axis: usize,
}

impl<T: Float> Op<1, T> for Take {
    fn forward<'s>(&self, [x]: [&Array<'s, T>; 1], pass: &mut Forward<'s>) -> Result<Array<'s, T>> {
        let indices = pass.extra(1)?;
        pass.save(&indices);
        x.take(self.axis, &indices)
    }

    fn cost(&self, _: [&Array<'_, T>; 1], _: &Array<'_, T>) -> Option<u64> {
        Some(0)
    }

    fn backward<'s>(&self, dy: Array<'s, T>, pass: &mut Backward<'_, 's, T>) -> Result<()> {
        let indices = pass.saved()?;
        pass.give_in_place(0, &dy, |sum| {
            raw::scatter_add(sum, self.axis, &indices, &dy)
        })
    }
}

/// Of the first part, with the others as extra inputs.
struct Join {
    axis: usize,
    stacked: bool,
}

impl<T: Float> Op<1, T> for Join {
    fn forward<'s>(
        &self,
        [first]: [&Array<'s, T>; 1],
        pass: &mut Forward<'s>,
    ) -> Result<Array<'s, T>> {
        let scope = pass.scope;
        let mut parts = list(pass.input_count(), scope).map_err(|_| out_of_memory(scope))?;
        parts.push(first.clone());
        for input in 1..pass.input_count() {
            parts.push(pass.extra(input)?);
        }
        if self.stacked {
            Array::stack(self.axis, &parts)
        } else {
            Array::concat(self.axis, &parts)
        }
    }

    fn cost(&self, _: [&Array<'_, T>; 1], _: &Array<'_, T>) -> Option<u64> {
        Some(0)
    }

    fn backward<'s>(&self, dy: Array<'s, T>, pass: &mut Backward<'_, 's, T>) -> Result<()> {
        let mut end = 0;
        for part in 0..pass.input_count() {
            let dx = if self.stacked {
                dy.index(self.axis, part)?
            } else {
                let start = end;
                end += pass.shape(part)[self.axis];
                dy.slice(self.axis, start..end)?
            };
            pass.give(part, dx)?;
        }
        Ok(())
    }
}

impl<'s, T: Float> Var<'s, T> {
    /// As [`Array::take`].
    #[track_caller]
    pub fn take(&self, axis: usize, indices: &Array<'s, u32>) -> Result<Self> {
        Take { axis }.apply_with([self], [indices])
    }

    /// As [`Array::concat`].
    #[track_caller]
    pub fn concat(axis: usize, parts: &[impl Borrow<Self>]) -> Result<Self> {
        Self::join(
            Join {
                axis,
                stacked: false,
            },
            parts,
        )
    }

    /// As [`Array::stack`].
    #[track_caller]
    pub fn stack(axis: usize, parts: &[impl Borrow<Self>]) -> Result<Self> {
        Self::join(
            Join {
                axis,
                stacked: true,
            },
            parts,
        )
    }

    #[track_caller]
    fn join(join: Join, parts: &[impl Borrow<Self>]) -> Result<Self> {
        let mut parts = parts.iter().map(Borrow::<Self>::borrow);
        let Some(first) = parts.next() else {
            bail!(
                Argument,
                "{}: there are no arrays to join",
                if join.stacked { "stack" } else { "concat" }
            );
        };
        join.apply_with([first], parts)
    }
}
