//! Views. The forward rule is that of [`Array`], and the backward rule undoes it.

use std::ops::{Bound, RangeBounds};

use ndspace_array::{MAX_RANK, bail, raw};

use crate::{
    Array, Float, Result,
    autograd::{Backward, Forward, Var, graph::Rule},
};

enum Undo {
    Broadcast,
    Reshape,
    Reverse,
    Swap(usize, usize),
    /// Holds the inverse permutation.
    Permute([usize; MAX_RANK]),
    Slice {
        axis: usize,
        range: (Bound<usize>, Bound<usize>),
        step: isize,
    },
    Index {
        axis: usize,
        index: usize,
    },
}

impl<T: Float> Rule<T> for Undo {
    fn backward<'s>(&self, dy: Array<'s, T>, pass: &mut Backward<'_, 's, T>) -> Result<()> {
        let dx = match *self {
            Self::Broadcast => return pass.give(0, dy),
            Self::Reshape => dy.reshape(pass.shape(0))?,
            Self::Reverse => dy.t(),
            Self::Swap(a, b) => dy.swap_axes(a, b)?,
            Self::Permute(inverse) => dy.permute(&inverse[..dy.ndim()])?,
            Self::Slice { axis, range, step } => {
                return pass.give_part(0, &dy, |sum| {
                    raw::add_to(sum.view_mut()?.slice_step(axis, range, step)?, &dy)
                });
            }
            Self::Index { axis, index } => {
                return pass.give_part(0, &dy, |sum| {
                    raw::add_to(sum.view_mut()?.index(axis, index)?, &dy)
                });
            }
        };
        drop(dy);
        pass.give(0, dx)
    }
}

impl<'s, T: Float> Var<'s, T> {
    fn view(&self, value: Array<'s, T>, undo: Undo) -> Self {
        Forward::of([self]).finish(undo, value, [self])
    }

    /// As [`Array::t`].
    pub fn t(&self) -> Self {
        self.view(self.value().t(), Undo::Reverse)
    }

    /// As [`Array::swap_axes`].
    pub fn swap_axes(&self, a: usize, b: usize) -> Result<Self> {
        Ok(self.view(self.value().swap_axes(a, b)?, Undo::Swap(a, b)))
    }

    /// As [`Array::permute`].
    pub fn permute(&self, order: impl AsRef<[usize]>) -> Result<Self> {
        let order = order.as_ref();
        let (value, mut inverse) = (self.value().permute(order)?, [0; MAX_RANK]);
        for (to, &from) in order.iter().enumerate() {
            inverse[from] = to;
        }
        Ok(self.view(value, Undo::Permute(inverse)))
    }

    /// As [`Array::reshape`].
    #[track_caller]
    pub fn reshape(&self, shape: impl AsRef<[usize]>) -> Result<Self> {
        Ok(self.view(self.value().reshape(shape)?, Undo::Reshape))
    }

    /// As [`Array::insert_axis`].
    pub fn insert_axis(&self, axis: usize) -> Result<Self> {
        Ok(self.view(self.value().insert_axis(axis)?, Undo::Reshape))
    }

    /// As [`Array::broadcast_to`].
    pub fn broadcast_to(&self, shape: impl AsRef<[usize]>) -> Result<Self> {
        Ok(self.view(self.value().broadcast_to(shape)?, Undo::Broadcast))
    }

    /// As [`Array::slice`].
    pub fn slice(&self, axis: usize, range: impl RangeBounds<usize>) -> Result<Self> {
        self.slice_step(axis, range, 1)
    }

    /// As [`Array::slice_step`].
    pub fn slice_step(
        &self,
        axis: usize,
        range: impl RangeBounds<usize>,
        step: isize,
    ) -> Result<Self> {
        let range = (range.start_bound().cloned(), range.end_bound().cloned());
        Ok(self.view(
            self.value().slice_step(axis, range, step)?,
            Undo::Slice { axis, range, step },
        ))
    }

    /// As [`Array::index`].
    pub fn index(&self, axis: usize, index: usize) -> Result<Self> {
        Ok(self.view(
            self.value().index(axis, index)?,
            Undo::Index { axis, index },
        ))
    }

    /// `N` equal slices along `axis`.
    pub fn chunks<const N: usize>(&self, axis: usize) -> Result<[Self; N]> {
        let len = raw::shape_of(self.value()).axis("chunks", axis)?;
        if N == 0 || len % N != 0 {
            bail!(
                Shape,
                "chunks: axis {axis} of shape {:?} does not split into {N} equal parts",
                self.shape()
            );
        }
        let chunk = |i| {
            self.slice(axis, i * (len / N)..(i + 1) * (len / N))
                .expect("it lies within the axis")
        };
        Ok(std::array::from_fn(chunk))
    }
}
