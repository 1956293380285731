//! Sorting, and the largest or smallest few.

use ndspace_arena::Result;
use ndspace_ops::{Element, Number};

use crate::{Array, backend::sort::ArgSortCall, bail, context::OpContext};

/// The direction of a sort. In both, NaN counts as the largest value, -0 equals 0, and equal values
/// keep the order that they had.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SortOrder {
    /// The smallest first, and NaN last.
    Ascending,
    /// NaN first, and then the largest.
    Descending,
}

impl<'s, T: Number> Array<'s, T> {
    /// The elements in `order` along `axis`. [`SortOrder`] says where NaN and ties go.
    #[track_caller]
    pub fn sort(&self, axis: usize, order: SortOrder) -> Result<Self> {
        let lanes = SortedLanes::new("sort", self, axis, None, order)?;
        let (context, values) = (lanes.context.clone(), lanes.values()?);
        drop(lanes);
        put_back(&context, &values, axis)
    }

    /// The indices from which [`gather`](Self::gather) makes the [sorted](Self::sort) array.
    #[track_caller]
    pub fn argsort(&self, axis: usize, order: SortOrder) -> Result<Array<'s, u32>> {
        first_in_order("argsort", self, axis, None, order)
    }

    /// The first `k` of [`sort`](Self::sort) and of [`argsort`](Self::argsort). So
    /// [`Descending`](SortOrder::Descending) gives the largest, and the earliest of equal values.
    ///
    /// ```
    /// # use {ndspace_arena::*, ndspace_array::*};
    /// let scores = Array::from_slice([4], &[1.0f32, 3.0, 7.0, 3.0])?;
    /// let (best, places) = scores.topk(0, 2, SortOrder::Descending)?;
    /// assert_eq!((best.to_vec()?, places.to_vec()?), (vec![7.0, 3.0], vec![2, 1]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn topk(&self, axis: usize, k: usize, order: SortOrder) -> Result<(Self, Array<'s, u32>)> {
        let lanes = SortedLanes::new("topk", self, axis, Some(k), order)?;
        let values = put_back(&lanes.context, &lanes.values()?, axis)?;
        Ok((values, put_back(&lanes.context, &lanes.indices, axis)?))
    }
}

/// The first `k` of [`Array::argsort`], or all.
#[track_caller]
pub fn first_in_order<'s, T: Number>(
    op: &'static str,
    x: &Array<'s, T>,
    axis: usize,
    k: Option<usize>,
    order: SortOrder,
) -> Result<Array<'s, u32>> {
    let SortedLanes {
        context,
        rows,
        indices,
    } = SortedLanes::new(op, x, axis, k, order)?;
    drop(rows);
    put_back(&context, &indices, axis)
}

/// An array with the axis to sort along swapped to the end, and the order of those rows.
struct SortedLanes<'s, T: Number> {
    context: OpContext<'s>,
    rows: Array<'s, T>,
    indices: Array<'s, u32>,
}

impl<'s, T: Number> SortedLanes<'s, T> {
    #[track_caller]
    fn new(
        op: &'static str,
        x: &Array<'s, T>,
        axis: usize,
        k: Option<usize>,
        order: SortOrder,
    ) -> Result<Self> {
        let (context, len) = (OpContext::of(op, x), x.dims().axis(op, axis)?);
        let (k, last) = (k.unwrap_or(len), x.ndim() - 1);
        if k > len {
            bail!(
                Argument,
                "{op}: k is {k}, but axis {axis} of shape {:?} has only {len} elements",
                x.shape()
            );
        }
        if u32::try_from(len).is_err() && k > 0 && !x.is_empty() {
            bail!(
                Shape,
                "{op}: axis {axis} of shape {:?} is too long for u32 indices",
                x.shape()
            );
        }

        let rows = x.swap_axes(axis, last)?.dense(&context)?.into_owned();
        let shape = rows.dims().replace(op, last, &[k])?;
        let indices = match shape.size() {
            0 => context.full(&shape, 0)?,
            _ => context.compute(&shape, |out| {
                let (x, descending) = (rows.as_view(), order == SortOrder::Descending);
                context.run(ArgSortCall {
                    x,
                    k,
                    descending,
                    out,
                })
            })?,
        };
        Ok(Self {
            context,
            rows,
            indices,
        })
    }

    #[track_caller]
    fn values(&self) -> Result<Array<'s, T>> {
        self.rows.gather(self.rows.ndim() - 1, &self.indices)
    }
}

/// Swaps the last axis of `rows` back to `axis`.
fn put_back<'s, T: Element>(
    context: &OpContext<'s>,
    rows: &Array<'s, T>,
    axis: usize,
) -> Result<Array<'s, T>> {
    let swapped = rows.swap_axes(axis, rows.ndim() - 1)?;
    Ok(swapped.dense(context)?.into_owned())
}
