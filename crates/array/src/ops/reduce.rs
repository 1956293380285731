//! Reductions. The plain forms give a number; the `_axis` forms give an array.

use std::{borrow::Cow, slice};

use ndspace_arena::Result;
use ndspace_ops::{Binary, Element, Extreme, Float, Number, Reduce, Unary};

use super::{
    elementwise::{apply, unary},
    operand::Arg,
};
use crate::{
    Array, Axes,
    backend::{
        Output,
        reduce::{ArgReduceCall, DotCall, FoldCall, ReduceCall},
    },
    bail,
    context::OpContext,
    geometry::{AxisSet, MAX_RANK, Shape},
    storage::ElementsMut,
};

impl<'s, T: Number> Array<'s, T> {
    /// The sum of all elements, added pairwise. It takes nothing from a workspace. Integers wrap.
    pub fn sum(&self) -> Result<T> {
        self.fold(Reduce::Sum)
    }

    /// The largest element, or NaN if there is one. An empty array is an error.
    pub fn max(&self) -> Result<T> {
        self.require_elements("max", self.len())?;
        self.fold(Reduce::Max)
    }

    /// The smallest element, or NaN if there is one. An empty array is an error.
    pub fn min(&self) -> Result<T> {
        self.require_elements("min", self.len())?;
        self.fold(Reduce::Min)
    }

    /// Sums over `axes`, added pairwise. The result lacks those axes.
    ///
    /// ```
    /// # use {ndspace_arena::*, ndspace_array::*};
    /// let x = Array::from_fn([2, 3], |i| i as f32)?;
    /// assert_eq!(x.sum_axis(1)?.to_vec()?, [3.0, 12.0]);
    /// assert_eq!(x.sum_axis(1)?.insert_axis(1)?.shape(), [2, 1]); // NumPy's `keepdims`
    /// assert_eq!(x.sum_axis(..)?.item()?, x.sum()?);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn sum_axis(&self, axes: impl Axes) -> Result<Self> {
        self.reduce_axes("sum_axis", Reduce::Sum, axes)
    }

    /// The largest elements over `axes`.
    #[track_caller]
    pub fn max_axis(&self, axes: impl Axes) -> Result<Self> {
        self.reduce_axes("max_axis", Reduce::Max, axes)
    }

    /// The smallest elements over `axes`.
    #[track_caller]
    pub fn min_axis(&self, axes: impl Axes) -> Result<Self> {
        self.reduce_axes("min_axis", Reduce::Min, axes)
    }

    /// Where over `axes` the first largest element is. NaN counts as the largest. Several axes
    /// count as one, in row-major order.
    #[track_caller]
    pub fn argmax(&self, axes: impl Axes) -> Result<Array<'s, u32>> {
        self.arg_reduce("argmax", Extreme::Max, axes)
    }

    /// As [`argmax`](Self::argmax), for the smallest element. NaN counts as the smallest.
    #[track_caller]
    pub fn argmin(&self, axes: impl Axes) -> Result<Array<'s, u32>> {
        self.arg_reduce("argmin", Extreme::Min, axes)
    }

    #[inline(always)]
    fn fold(&self, how: Reduce) -> Result<T> {
        let (x, mut total) = (self.as_view(), T::ZERO);
        let result = ElementsMut::of(slice::from_mut(&mut total));
        self.reading().run(FoldCall { how, x, result })?;
        Ok(total)
    }

    fn require_elements(&self, op: &str, count: usize) -> Result<()> {
        if count == 0 {
            bail!(
                Shape,
                "{op}: shape {:?} has no elements to choose from",
                self.shape()
            );
        }
        Ok(())
    }

    #[track_caller]
    fn reduce_axes(&self, op: &'static str, how: Reduce, axes: impl Axes) -> Result<Self> {
        let axes = AxisSet::new(op, self.dims(), axes)?;
        self.reduce(op, how, axes, &axes.remove(self.dims()))
    }

    /// Reduces each group of neighbouring axes in one pass, and gives the result `shape`.
    #[track_caller]
    fn reduce(&self, op: &'static str, how: Reduce, axes: AxisSet, shape: &Shape) -> Result<Self> {
        if matches!(how, Reduce::Max | Reduce::Min) {
            self.require_elements(op, axes.count(self.dims()))?;
        }
        let context = OpContext::of(op, self);
        let Some(mut group) = axes.last_group(self.ndim()) else {
            return self.dense(&context)?.reshape(shape);
        };
        if self.is_empty() {
            // A partial result could be as large as the other axes.
            let value = if how == Reduce::Mean { f64::NAN } else { 0.0 };
            return context.full(shape, T::from_f64(value));
        }
        if let Some(sorted) = Sorted::of(self, axes)? {
            let (x, axes) = (&sorted.array, sorted.axes);
            let result = x.reduce(op, how, axes, &axes.remove(x.dims()))?;
            return sorted.restore(&result)?.dense(&context)?.reshape(shape);
        }
        let mut partial = None;
        if !self.is_contiguous() && !self.is_on_host() {
            partial = Some(self.copy_to(&context)?);
        }
        loop {
            let x = partial.as_ref().unwrap_or(self);
            let dims = x.dims().split(group.start, group.end);
            let kernel = |out: Output<'_>| {
                let x = x.as_view();
                context.run(ReduceCall { how, x, dims, out })
            };
            let Some(next) = axes.last_group(group.start) else {
                return context.compute(shape, kernel);
            };
            partial = Some(context.compute(&x.dims().without(group.start, group.end), kernel)?);
            group = next;
        }
    }

    #[track_caller]
    fn arg_reduce(
        &self,
        op: &'static str,
        how: Extreme,
        axes: impl Axes,
    ) -> Result<Array<'s, u32>> {
        let axes = AxisSet::new(op, self.dims(), axes)?;
        let (len, shape) = (axes.count(self.dims()), axes.remove(self.dims()));
        self.require_elements(op, len)?;
        if u32::try_from(len).is_err() {
            bail!(
                Shape,
                "{op}: {len} candidates in shape {:?} are too many for u32 indices",
                self.shape()
            );
        }
        // Several axes count in row-major order, so only one can move.
        if self.ndim() - shape.len() == 1
            && let Some(sorted) = Sorted::of(self, axes)?
            && let Some(moved) = sorted.axes.last_group(self.ndim())
        {
            let result = sorted.array.arg_reduce(op, how, moved.start)?;
            let context = OpContext::of(op, self);
            return sorted
                .restore(&result)?
                .dense(&context)
                .map(Cow::into_owned);
        }
        // The kernel takes one group of neighbouring axes, so the others join the last of them.
        let end = axes
            .0
            .iter()
            .rposition(|&chosen| chosen)
            .map_or(0, |last| last + 1);
        let mut order: [usize; MAX_RANK] = std::array::from_fn(|axis| axis);
        order[..end].sort_unstable_by_key(|&axis| (axes.0[axis], axis));
        let (context, grouped) = (
            OpContext::of(op, self),
            self.permute(&order[..self.ndim()])?,
        );
        let dims = grouped.dims().split(end - (self.ndim() - shape.len()), end);
        let x = grouped.dense(&context)?;
        context.compute(&shape, |out| {
            let x = x.as_view();
            context.run(ArgReduceCall { how, x, dims, out })
        })
    }
}

/// An operand with its axes in the order of its memory. It is reduced where it lies, and only the
/// smaller result is transposed.
struct Sorted<'s, T: Element> {
    array: Array<'s, T>,
    axes: AxisSet,
    order: [usize; MAX_RANK],
}

impl<'s, T: Element> Sorted<'s, T> {
    /// `None` if `x` is in that order already.
    #[inline]
    fn of(x: &Array<'s, T>, axes: AxisSet) -> Result<Option<Self>> {
        if x.is_contiguous() {
            return Ok(None);
        }
        let order = x.layout.memory_order();
        if order.is_sorted() {
            return Ok(None);
        }
        let array = x.permute(&order[..x.ndim()])?;
        let axes = AxisSet(order.map(|axis| axes.0[axis]));
        Ok(Some(Self { array, axes, order }))
    }

    /// `result`, which lacks the reduced axes, with the others in their first order.
    fn restore<U: Element>(&self, result: &Array<'s, U>) -> Result<Array<'s, U>> {
        let (mut kept, mut back) = ([0; MAX_RANK], std::array::from_fn::<_, MAX_RANK, _>(|i| i));
        let remaining = (self.order.iter().zip(self.axes.0)).filter(|(_, reduced)| !reduced);
        for (kept, (&axis, _)) in kept.iter_mut().zip(remaining) {
            *kept = axis;
        }
        let back = &mut back[..result.ndim()];
        back.sort_unstable_by_key(|&axis| kept[axis]);
        result.permute(back)
    }
}

impl<'s, T: Float> Array<'s, T> {
    /// The mean of all elements, or NaN if there are none. It takes nothing from a workspace.
    pub fn mean(&self) -> Result<T> {
        let mean = self.sum()? / T::from_f64(self.len() as f64);
        if self.is_empty() {
            return Ok(mean);
        }
        // A rounded sum can miss the mean of equal values by a little, or overflow.
        let first = self.get(&[0; MAX_RANK][..self.ndim()])?;
        let error = (mean.to_f64() / first.to_f64() - 1.0).abs();
        let suspect = mean != first && (error < 1e-4 || mean.to_f64().is_infinite());
        Ok(if suspect && self.min()? == self.max()? {
            first
        } else {
            mean
        })
    }

    /// Means over `axes`. The result lacks those axes.
    #[track_caller]
    pub fn mean_axis(&self, axes: impl Axes) -> Result<Self> {
        self.reduce_axes("mean_axis", Reduce::Mean, axes)
    }

    /// Variances over `axes`, divided by the count less `ddof`: 0 is NumPy's default, 1 PyTorch's.
    #[doc(alias("std_axis", "std", "variance"))]
    #[track_caller]
    pub fn var_axis(&self, axes: impl Axes, ddof: usize) -> Result<Self> {
        let op = "var_axis";
        let axes = AxisSet::new(op, self.dims(), axes)?;
        let centred =
            self.sub(self.reduce(op, Reduce::Mean, axes, &axes.collapse(self.dims()))?)?;
        unary(Unary::Square, centred)?.average(op, axes, ddof, &axes.remove(self.dims()))
    }

    /// The sum of the products of corresponding elements of two arrays of one shape, added pairwise.
    ///
    /// Unlike NumPy's and ndarray's `dot`, it is never a matrix product: that is
    /// [`matmul`](Self::matmul).
    #[track_caller]
    pub fn dot(&self, other: &Self) -> Result<T> {
        if self.dims() != other.dims() {
            bail!(
                Shape,
                "dot: shapes {:?} and {:?} differ; for a matrix product use `matmul`",
                self.shape(),
                other.shape()
            );
        }
        let context = OpContext::of("dot", self).and(other)?;
        let mut total = T::ZERO;
        context.run(DotCall {
            a: self.dense(&context)?.as_view(),
            b: other.dense(&context)?.as_view(),
            result: ElementsMut::of(slice::from_mut(&mut total)),
        })?;
        Ok(total)
    }

    #[track_caller]
    fn average(&self, op: &'static str, axes: AxisSet, ddof: usize, shape: &Shape) -> Result<Self> {
        let count = T::from_f64(axes.count(self.dims()).saturating_sub(ddof) as f64);
        apply(
            Binary::Div,
            [
                Arg::Owned(self.reduce(op, Reduce::Sum, axes, shape)?),
                Arg::Scalar(count),
            ],
        )
    }
}

/// The mean of the squares, as an array without axes.
#[track_caller]
pub fn mean_square<'s, T: Float>(x: &Array<'s, T>) -> Result<Array<'s, T>> {
    if !x.is_on_host() {
        // `dot` would wait for the device.
        return x.square()?.mean_axis(..);
    }
    OpContext::of("mean_square", x).full(&[], x.dot(x)? / T::from_f64(x.len() as f64))
}

/// `shape` with length 1 along `axes`: the shape in which a reduction broadcasts against its input.
pub fn keep_axes(op: &str, shape: &[usize], axes: impl Axes) -> Result<Shape> {
    let shape = Shape::new(op, shape)?;
    Ok(AxisSet::new(op, &shape, axes)?.collapse(&shape))
}

/// Undoes a broadcast from `shape`, by summing over the axes that it repeated.
#[track_caller]
pub fn sum_to<'s, T: Number>(x: Array<'s, T>, shape: &Shape) -> Result<Array<'s, T>> {
    if x.dims() == shape {
        return Ok(x);
    }
    let op = "sum_to";
    // The gradient of a bias, which every linear layer has.
    if matches!((x.shape(), &**shape), (&[rows, columns], &[len]) if columns == len && rows != 1) {
        let rows = AxisSet(std::array::from_fn(|axis| axis == 0));
        return x.reduce(op, Reduce::Sum, rows, shape);
    }
    shape.check_broadcast_to(op, x.dims())?;
    let added = x.ndim() - shape.len();
    let repeated = |axis: usize| {
        axis < x.ndim() && x.shape()[axis] != if axis < added { 1 } else { shape[axis - added] }
    };
    x.reduce(
        op,
        Reduce::Sum,
        AxisSet(std::array::from_fn(repeated)),
        shape,
    )
}
