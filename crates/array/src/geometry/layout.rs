use std::ops::{Bound, Range, RangeBounds};

use ndspace_arena::Result;

use super::{AxisSet, MAX_RANK, Shape, shape::close_gap};
use crate::bail;

/// Where an array's elements lie in its buffer. Offset and strides count elements.
///
/// Every method yields a subset of the positions it was given, so a layout stays inside its buffer.
/// Two indices share a position only through a stride of 0, or in a borrowed buffer, which is never
/// written.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Layout {
    shape: Shape,
    strides: [isize; MAX_RANK],
    offset: usize,
}

impl Layout {
    /// Row-major, from the start of a buffer.
    #[inline]
    pub(crate) fn row_major(shape: &Shape) -> Self {
        let mut strides = [0; MAX_RANK];
        let mut stride = 1;
        for axis in (0..MAX_RANK).rev() {
            strides[axis] = stride as isize;
            stride *= shape.dims[axis];
        }
        Self {
            shape: shape.marked(true),
            strides,
            offset: 0,
        }
    }

    #[inline(always)]
    fn strided(shape: &Shape, strides: [isize; MAX_RANK], offset: usize) -> Self {
        let (mut contiguous, mut size) = (true, 1);
        for axis in (0..shape.len()).rev() {
            contiguous &= shape.dims[axis] == 1 || strides[axis] == size as isize;
            size *= shape.dims[axis];
        }
        if size == 0 {
            return Self::row_major(shape);
        }
        Self {
            shape: shape.marked(contiguous),
            strides,
            offset,
        }
    }

    /// The layout whose first element is at `offset`, if all lie among `len` borrowed ones.
    #[cfg(feature = "ndarray")]
    pub(crate) fn borrowed(
        shape: &Shape,
        given: &[isize],
        offset: usize,
        len: usize,
    ) -> Option<Self> {
        let (mut strides, mut lowest, mut highest) = ([0; MAX_RANK], offset, offset);
        for (axis, &dim) in shape.iter().enumerate().filter(|(_, dim)| **dim > 1) {
            strides[axis] = given[axis];
            let reach = (dim - 1).checked_mul(given[axis].unsigned_abs())?;
            match given[axis] < 0 {
                true => lowest = lowest.checked_sub(reach)?,
                false => highest = highest.checked_add(reach)?,
            }
        }
        (highest < len).then(|| Self::strided(shape, strides, offset))
    }

    /// This contiguous layout, from the start of a buffer.
    #[inline]
    pub(crate) fn rewound(&self) -> Self {
        Self { offset: 0, ..*self }
    }

    #[inline]
    pub(crate) fn shape(&self) -> &Shape {
        &self.shape
    }

    #[inline]
    pub(crate) fn strides(&self) -> &[isize] {
        &self.strides[..self.shape.len()]
    }

    #[inline]
    pub(crate) fn offset(&self) -> usize {
        self.offset
    }

    #[inline]
    pub(crate) fn is_contiguous(&self) -> bool {
        self.shape.is_marked_contiguous()
    }

    /// The positions of the elements, if they are row-major without gaps.
    #[inline]
    pub(crate) fn range(&self) -> Option<Range<usize>> {
        self.is_contiguous()
            .then(|| self.offset..self.offset + self.shape.size())
    }

    /// Whether two indices share a position.
    #[inline]
    pub(crate) fn overlaps(&self) -> bool {
        !self.is_contiguous()
            && self
                .shape
                .iter()
                .zip(self.strides)
                .any(|(&dim, stride)| dim > 1 && stride == 0)
    }

    /// Whether the last axis steps over elements that lie along an earlier one.
    pub(crate) fn is_transposed(&self) -> bool {
        let axes = self.shape.iter().zip(self.strides()).rev();
        let mut steps = axes
            .filter(|&(&dim, _)| dim > 1)
            .map(|(_, stride)| stride.abs());
        let innermost = steps.next().unwrap_or(0);
        steps.any(|step| (1..innermost).contains(&step))
    }

    pub(crate) fn position(&self, op: &str, index: &[usize]) -> Result<usize> {
        if index.len() != self.shape.len()
            || index.iter().zip(self.shape.iter()).any(|(i, dim)| i >= dim)
        {
            bail!(
                Index,
                "{op}: index {index:?} is outside shape {:?}",
                self.shape
            );
        }
        let distance = index
            .iter()
            .zip(self.strides)
            .map(|(&i, stride)| i as isize * stride)
            .sum();
        Ok(self.offset.wrapping_add_signed(distance))
    }

    /// Every `step`th element of `range`, from its far end if `step` is negative.
    pub(crate) fn slice(
        &self,
        op: &str,
        axis: usize,
        range: impl RangeBounds<usize>,
        step: isize,
    ) -> Result<Self> {
        let len = self.shape.axis(op, axis)?;
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&start) => start.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&end) => end.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => len,
        };
        if start > end || end > len {
            bail!(
                Index,
                "{op}: {start}..{end} is not within axis {axis} of shape {:?}",
                self.shape
            );
        }
        if step == 0 {
            bail!(Argument, "{op}: the step is 0; use 1 to take every element");
        }
        let (mut shape, mut strides) = (self.shape, self.strides);
        shape.dims[axis] = (end - start).div_ceil(step.unsigned_abs());
        let first = if step > 0 {
            start
        } else {
            end.saturating_sub(1)
        };
        let offset = self
            .offset
            .wrapping_add_signed(strides[axis].wrapping_mul(first as isize));
        // A step longer than the axis leaves one element, whose stride is never used.
        if shape.dims[axis] > 1 {
            strides[axis] *= step;
        }
        Ok(Self::strided(&shape, strides, offset))
    }

    /// The elements at `index` along `axis`, without that axis.
    pub(crate) fn index(&self, op: &str, axis: usize, index: usize) -> Result<Self> {
        if index >= self.shape.axis(op, axis)? {
            bail!(
                Index,
                "{op}: index {index} is outside axis {axis} of shape {:?}",
                self.shape
            );
        }
        let offset = self
            .offset
            .wrapping_add_signed(self.strides[axis] * index as isize);
        // A row of a contiguous array, such as a batch of a data set, is contiguous too.
        if axis == 0 && self.is_contiguous() {
            return Ok(Self {
                shape: self.shape.without(0, 1),
                strides: close_gap(&self.strides, 0, 1, 0),
                offset,
            });
        }
        let shape = self.shape.without(axis, axis + 1);
        let strides = close_gap(&self.strides, axis, axis + 1, 0);
        Ok(Self::strided(&shape, strides, offset))
    }

    pub(crate) fn insert_axis(&self, op: &str, axis: usize) -> Result<Self> {
        if axis > self.shape.len() {
            bail!(
                Index,
                "{op}: a new axis of shape {:?} can be at most {}, not {axis}",
                self.shape,
                self.shape.len()
            );
        }
        let shape = Shape::joined(op, &[&self.shape[..axis], &[1], &self.shape[axis..]])?;
        let mut strides = self.strides;
        strides[axis..].rotate_right(1);
        Ok(Self::strided(&shape, strides, self.offset))
    }

    /// Axis `i` of the result is axis `source(i)`, which must be a permutation.
    #[inline]
    fn reorder(&self, source: impl Fn(usize) -> usize) -> Self {
        let (mut shape, mut strides) = (self.shape, self.strides);
        for (axis, stride) in strides.iter_mut().enumerate().take(self.shape.len()) {
            shape.dims[axis] = self.shape.dims[source(axis)];
            *stride = self.strides[source(axis)];
        }
        Self::strided(&shape, strides, self.offset)
    }

    #[inline]
    pub(crate) fn reversed_axes(&self) -> Self {
        // Every linear layer transposes a matrix, and this costs a quarter of the general way.
        if self.shape.len() == 2 {
            let (mut dims, mut strides) = (self.shape.dims, self.strides);
            dims.swap(0, 1);
            strides.swap(0, 1);
            return Self::strided(&Shape::of(dims, 2), strides, self.offset);
        }
        self.reorder(|axis| self.shape.len() - 1 - axis)
    }

    pub(crate) fn swap_axes(&self, op: &str, a: usize, b: usize) -> Result<Self> {
        self.shape.axis(op, a)?;
        self.shape.axis(op, b)?;
        Ok(self.reorder(|axis| {
            if axis == a || axis == b {
                a + b - axis
            } else {
                axis
            }
        }))
    }

    pub(crate) fn permute(&self, op: &str, order: &[usize]) -> Result<Self> {
        AxisSet::new(op, &self.shape, order)?;
        if order.len() != self.shape.len() {
            bail!(
                Index,
                "{op}: {order:?} must name every axis of shape {:?}",
                self.shape
            );
        }
        Ok(self.reorder(|axis| order[axis]))
    }

    /// The same elements with the longest strides first, for work whose order does not matter.
    pub(crate) fn in_memory_order(&self) -> Self {
        let order = self.memory_order();
        self.reorder(|axis| order[axis])
    }

    /// The axes, from that with the longest stride to that with the shortest.
    pub(crate) fn memory_order(&self) -> [usize; MAX_RANK] {
        let mut order: [usize; MAX_RANK] = std::array::from_fn(|axis| axis);
        order[..self.shape.len()].sort_unstable_by_key(|&axis| (-self.strides[axis].abs(), axis));
        order
    }

    pub(crate) fn broadcast_to(&self, op: &str, shape: &Shape) -> Result<Self> {
        self.shape.check_broadcast_to(op, shape)?;
        Ok(Self::strided(
            shape,
            self.strides_within(shape.len()),
            self.offset,
        ))
    }

    /// The strides that repeat this layout across a shape of `rank` axes that it broadcasts to.
    pub(crate) fn strides_within(&self, rank: usize) -> [isize; MAX_RANK] {
        let mut strides = [0; MAX_RANK];
        let own = self.shape.iter().zip(self.strides);
        for (slot, (&dim, stride)) in strides[rank - self.shape.len()..].iter_mut().zip(own) {
            *slot = if dim == 1 { 0 } else { stride };
        }
        strides
    }

    /// The same elements in the same order under `shape`, which has as many, if strides can say so.
    #[inline]
    pub(crate) fn reshape(&self, shape: &Shape) -> Option<Self> {
        if !self.is_contiguous() {
            return self.reshape_strided(shape);
        }
        Some(Self {
            offset: self.offset,
            ..Self::row_major(shape)
        })
    }

    fn reshape_strided(&self, shape: &Shape) -> Option<Self> {
        let mut old = self
            .shape
            .iter()
            .zip(self.strides())
            .filter(|(dim, _)| **dim != 1)
            .rev();
        let mut strides = [0; MAX_RANK];
        // `left` evenly spaced elements, `stride` apart, are not yet given to a new axis.
        let (mut left, mut stride) = (1, 0);
        for (slot, &dim) in strides.iter_mut().zip(shape.iter()).rev() {
            while left % dim != 0 {
                let (&old_dim, &old_stride) = old.next()?;
                if left == 1 {
                    stride = old_stride;
                } else if old_stride != stride * left as isize {
                    return None;
                }
                left *= old_dim;
            }
            *slot = stride;
            left /= dim;
            stride = stride.wrapping_mul(dim as isize);
        }
        Some(Self::strided(shape, strides, self.offset))
    }
}
