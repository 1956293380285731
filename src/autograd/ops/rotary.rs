//! Rotary position embeddings.

use ndspace_array::raw;

use super::per_element;
use crate::{
    Array, Float, Result,
    autograd::{Backward, Forward, Op, Var},
};

/// With the cosines and the sines as extra inputs.
struct Rotate;

impl<T: Float> Op<1, T> for Rotate {
    fn forward<'s>(&self, [x]: [&Array<'s, T>; 1], pass: &mut Forward<'s>) -> Result<Array<'s, T>> {
        let (cos, sin) = (pass.extra::<T>(1)?, pass.extra::<T>(2)?);
        pass.save(&cos);
        pass.save(&sin);
        x.rotary(&cos, &sin)
    }

    fn cost(&self, _: [&Array<'_, T>; 1], result: &Array<'_, T>) -> Option<u64> {
        per_element(result, 3)
    }

    fn backward<'s>(&self, dy: Array<'s, T>, pass: &mut Backward<'_, 's, T>) -> Result<()> {
        let dx = raw::rotate(&dy, [&pass.saved()?, &pass.saved()?], -T::ONE)?;
        drop(dy);
        pass.give(0, dx)
    }
}

impl<'s, T: Float> Var<'s, T> {
    /// As [`Array::rotary`]. [`Rotary`](crate::nn::Rotary) makes the usual angles.
    #[track_caller]
    pub fn rotary(&self, cos: &Array<'s, T>, sin: &Array<'s, T>) -> Result<Self> {
        Rotate.apply_with([self], [cos, sin])
    }
}
