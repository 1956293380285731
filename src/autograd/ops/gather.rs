//! Picking and joining.

use std::borrow::Borrow;

use allocator_api2::vec::Vec;
use ndspace_arena::raw::Records;
use ndspace_array::{bail, raw};

use crate::{
    Array, Float, Result,
    autograd::{Backward, Forward, Var, graph::Rule},
};

struct Take {
    axis: usize,
}

impl<T: Float> Rule<T> for Take {
    fn backward<'s>(&self, dy: Array<'s, T>, pass: &mut Backward<'_, 's, T>) -> Result<()> {
        let indices = pass.saved()?;
        pass.give_part(0, &dy, |sum| {
            raw::scatter_add(sum, self.axis, &indices, &dy)
        })
    }
}

struct Join {
    axis: usize,
    parts: usize,
    stacked: bool,
}

impl<T: Float> Rule<T> for Join {
    fn backward<'s>(&self, dy: Array<'s, T>, pass: &mut Backward<'_, 's, T>) -> Result<()> {
        let mut end = 0;
        for part in 0..self.parts {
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
        let mut pass = Forward::of([self]);
        pass.save(indices);
        Ok(pass.finish(Take { axis }, self.value().take(axis, indices)?, [self]))
    }

    /// As [`Array::concat`].
    #[track_caller]
    pub fn concat(axis: usize, parts: &[impl Borrow<Self>]) -> Result<Self> {
        Self::join(
            Join {
                axis,
                parts: parts.len(),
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
                parts: parts.len(),
                stacked: true,
            },
            parts,
        )
    }

    #[track_caller]
    fn join(join: Join, parts: &[impl Borrow<Self>]) -> Result<Self> {
        let parts = || parts.iter().map(Borrow::<Self>::borrow);
        let Some(first) = parts().next() else {
            bail!(
                Argument,
                "{}: there are no arrays to join",
                if join.stacked { "stack" } else { "concat" }
            );
        };
        let mut values = Vec::new_in(Records::of(first.tape().scope()));
        values.extend(parts().map(Var::value));
        let value = if join.stacked {
            Array::stack(join.axis, &values)?
        } else {
            Array::concat(join.axis, &values)?
        };
        Ok(Forward::of(parts()).finish(join, value, parts()))
    }
}
