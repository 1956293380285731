//! Running sums, and sums of exponentials.

use ndspace_array::raw::{self, Shape};

use super::per_element;
use crate::{
    Array, Axes, Float, MAX_RANK, Result,
    autograd::{Backward, Forward, Op, Var},
};

struct Cumsum {
    axis: usize,
}

impl<T: Float> Op<1, T> for Cumsum {
    fn forward<'s>(&self, [x]: [&Array<'s, T>; 1], _: &mut Forward<'s>) -> Result<Array<'s, T>> {
        x.cumsum(self.axis)
    }

    fn cost(&self, _: [&Array<'_, T>; 1], result: &Array<'_, T>) -> Option<u64> {
        per_element(result, 32)
    }

    fn backward<'s>(&self, dy: Array<'s, T>, pass: &mut Backward<'_, 's, T>) -> Result<()> {
        pass.give(0, raw::cumsum(&dy, self.axis, true)?)
    }
}

struct LogSumExp {
    /// The axes, and how many they are.
    axes: ([usize; MAX_RANK], usize),
    /// The shape in which the result broadcasts against the input.
    kept: Shape,
}

impl<T: Float> Op<1, T> for LogSumExp {
    fn forward<'s>(&self, [x]: [&Array<'s, T>; 1], pass: &mut Forward<'s>) -> Result<Array<'s, T>> {
        let y = x.logsumexp(&self.axes.0[..self.axes.1])?;
        pass.save(x);
        pass.save(&y);
        Ok(y)
    }

    fn cost(&self, [x]: [&Array<'_, T>; 1], _: &Array<'_, T>) -> Option<u64> {
        per_element(x, 32)
    }

    fn backward<'s>(&self, dy: Array<'s, T>, pass: &mut Backward<'_, 's, T>) -> Result<()> {
        let (x, y) = (pass.saved::<T>()?, pass.saved::<T>()?.reshape(self.kept)?);
        let dx = Array::fuse([&x, &y, &dy.reshape(self.kept)?], |[x, y, dy]| {
            let is_masked = x.equal(T::from_f64(f64::NEG_INFINITY));
            is_masked.select(T::ZERO, (x - y).exp() * dy)
        })?;
        pass.give(0, dx)
    }
}

impl<T: Float> Var<'_, T> {
    /// As [`Array::cumsum`].
    #[track_caller]
    pub fn cumsum(&self, axis: usize) -> Result<Self> {
        Cumsum { axis }.apply([self])
    }

    /// As [`Array::logsumexp`]. An element of -∞ has a gradient of 0, even if all are.
    #[track_caller]
    pub fn logsumexp(&self, axes: impl Axes) -> Result<Self> {
        let kept = raw::keep_axes("logsumexp", self.shape(), axes)?;
        let mut all: ([usize; MAX_RANK], _) = (std::array::from_fn(|axis| axis), self.ndim());
        if let Some(listed) = axes.listed() {
            all.1 = listed.len();
            all.0[..listed.len()].copy_from_slice(listed);
        }
        LogSumExp { axes: all, kept }.apply([self])
    }
}
