//! Views. The forward rule is that of [`Array`], and the backward rule undoes it.

use std::ops::{Bound, RangeBounds};

use ndspace_array::{
    MAX_RANK, bail,
    raw::{self, Shape},
};

use crate::{
    Array, Float, Result,
    autograd::{Backward, Forward, Op, Var, graph::Producer},
};

enum View {
    Broadcast(Shape),
    Reshape(Shape),
    InsertAxis(usize),
    Reverse,
    Swap(usize, usize),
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

impl<T: Float> Op<1, T> for View {
    fn forward<'s>(&self, [x]: [&Array<'s, T>; 1], _: &mut Forward<'s>) -> Result<Array<'s, T>> {
        match *self {
            Self::Broadcast(shape) => x.broadcast_to(shape),
            Self::Reshape(shape) => x.reshape(shape),
            Self::InsertAxis(axis) => x.insert_axis(axis),
            Self::Reverse => Ok(x.t()),
            Self::Swap(a, b) => x.swap_axes(a, b),
            Self::Permute(order) => x.permute(&order[..x.ndim()]),
            Self::Slice { axis, range, step } => x.slice_step(axis, range, step),
            Self::Index { axis, index } => x.index(axis, index),
        }
    }

    fn cost(&self, _: [&Array<'_, T>; 1], _: &Array<'_, T>) -> Option<u64> {
        Some(0)
    }

    fn backward<'s>(&self, dy: Array<'s, T>, pass: &mut Backward<'_, 's, T>) -> Result<()> {
        let dx = match *self {
            Self::Broadcast(_) => return pass.give(0, dy),
            Self::Reshape(_) | Self::InsertAxis(_) => dy.reshape(pass.shape(0))?,
            Self::Reverse => dy.t(),
            Self::Swap(a, b) => dy.swap_axes(a, b)?,
            Self::Permute(order) => {
                let mut inverse = [0; MAX_RANK];
                (0..dy.ndim()).for_each(|to| inverse[order[to]] = to);
                dy.permute(&inverse[..dy.ndim()])?
            }
            Self::Slice { axis, range, step } => {
                return pass.give_in_place(0, &dy, |sum| {
                    raw::add_to(sum.view_mut()?.slice_step(axis, range, step)?, &dy)
                });
            }
            Self::Index { axis, index } => {
                return pass.give_in_place(0, &dy, |sum| {
                    raw::add_to(sum.view_mut()?.index(axis, index)?, &dy)
                });
            }
        };
        drop(dy);
        pass.give(0, dx)
    }
}

impl<'s, T: Float> Var<'s, T> {
    /// As [`Array::t`].
    pub fn t(&self) -> Self {
        View::Reverse.apply([self]).unwrap_or_else(|_| Self {
            value: self.value.t(),
            source: Producer::Unrecorded,
            tape: self.tape,
        })
    }

    /// As [`Array::swap_axes`].
    pub fn swap_axes(&self, a: usize, b: usize) -> Result<Self> {
        View::Swap(a, b).apply([self])
    }

    /// As [`Array::permute`].
    pub fn permute(&self, order: impl AsRef<[usize]>) -> Result<Self> {
        let (order, mut padded) = (order.as_ref(), [0; MAX_RANK]);
        // It checks the order, which then fits.
        self.value().permute(order)?;
        padded[..order.len()].copy_from_slice(order);
        View::Permute(padded).apply([self])
    }

    /// As [`Array::reshape`].
    #[track_caller]
    pub fn reshape(&self, shape: impl AsRef<[usize]>) -> Result<Self> {
        View::Reshape(Shape::new("reshape", shape.as_ref())?).apply([self])
    }

    /// As [`Array::insert_axis`].
    pub fn insert_axis(&self, axis: usize) -> Result<Self> {
        View::InsertAxis(axis).apply([self])
    }

    /// As [`Array::broadcast_to`].
    pub fn broadcast_to(&self, shape: impl AsRef<[usize]>) -> Result<Self> {
        View::Broadcast(Shape::new("broadcast_to", shape.as_ref())?).apply([self])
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
        View::Slice { axis, range, step }.apply([self])
    }

    /// As [`Array::index`].
    pub fn index(&self, axis: usize, index: usize) -> Result<Self> {
        View::Index { axis, index }.apply([self])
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
        let mut chunks = [const { None }; N];
        for (i, chunk) in chunks.iter_mut().enumerate() {
            *chunk = Some(self.slice(axis, i * (len / N)..(i + 1) * (len / N))?);
        }
        Ok(chunks.map(|chunk| chunk.expect("filled above")))
    }
}
