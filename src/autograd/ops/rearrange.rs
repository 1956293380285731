//! Padding, rolling and squeezing.

use ndspace_array::raw;

use crate::{
    Array, Float, MAX_RANK, Result,
    autograd::{Backward, Forward, Op, Var},
};

struct Pad<T> {
    widths: [[usize; 2]; MAX_RANK],
    value: T,
}

impl<T: Float> Op<1, T> for Pad<T> {
    fn forward<'s>(&self, [x]: [&Array<'s, T>; 1], _: &mut Forward<'s>) -> Result<Array<'s, T>> {
        x.pad(&self.widths[..x.ndim()], self.value)
    }

    fn cost(&self, _: [&Array<'_, T>; 1], _: &Array<'_, T>) -> Option<u64> {
        Some(0)
    }

    fn backward<'s>(&self, mut dy: Array<'s, T>, pass: &mut Backward<'_, 's, T>) -> Result<()> {
        for (axis, (&len, [before, _])) in pass.shape(0).iter().zip(self.widths).enumerate() {
            dy = dy.slice(axis, before..before + len)?;
        }
        pass.give(0, dy)
    }
}

struct Roll {
    axis: usize,
    shift: isize,
}

impl<T: Float> Op<1, T> for Roll {
    fn forward<'s>(&self, [x]: [&Array<'s, T>; 1], _: &mut Forward<'s>) -> Result<Array<'s, T>> {
        x.roll(self.axis, self.shift)
    }

    fn cost(&self, _: [&Array<'_, T>; 1], _: &Array<'_, T>) -> Option<u64> {
        Some(0)
    }

    fn backward<'s>(&self, dy: Array<'s, T>, pass: &mut Backward<'_, 's, T>) -> Result<()> {
        let len = dy.shape()[self.axis].max(1) as isize;
        pass.give(0, dy.roll(self.axis, -(self.shift % len))?)
    }
}

impl<T: Float> Var<'_, T> {
    /// As [`Array::pad`].
    #[track_caller]
    pub fn pad(&self, widths: impl AsRef<[[usize; 2]]>, value: T) -> Result<Self> {
        let (given, mut widths) = (widths.as_ref(), [[0; 2]; MAX_RANK]);
        raw::check_widths(self.shape(), given)?;
        widths[..given.len()].copy_from_slice(given);
        Pad { widths, value }.apply([self])
    }

    /// As [`Array::roll`].
    #[track_caller]
    pub fn roll(&self, axis: usize, shift: isize) -> Result<Self> {
        Roll { axis, shift }.apply([self])
    }

    /// As [`Array::squeeze`].
    pub fn squeeze(&self, axis: usize) -> Result<Self> {
        self.reshape(self.value().squeeze(axis)?.shape())
    }
}
