use std::ops::Range;

use ndspace_arena::Result;

use super::{MAX_RANK, Shape};
use crate::bail;

/// The axes that a reduction removes: one (`1`), several (`[0, 2]`) or all (`..`).
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not name axes",
    label = "expected a `usize`, an array or slice of them, or `..` for all",
    note = "axes do not count from the end: the last is `ndim() - 1`"
)]
pub trait Axes: sealed::Listed {}

#[diagnostic::do_not_recommend]
impl<A: sealed::Listed> Axes for A {}

mod sealed {
    use std::{ops::RangeFull, slice};

    pub trait Listed: Copy {
        /// `None` stands for every axis.
        #[doc(hidden)]
        fn listed(&self) -> Option<&[usize]>;
    }

    impl Listed for usize {
        fn listed(&self) -> Option<&[usize]> {
            Some(slice::from_ref(self))
        }
    }

    impl<const N: usize> Listed for [usize; N] {
        fn listed(&self) -> Option<&[usize]> {
            Some(self)
        }
    }

    impl Listed for &[usize] {
        fn listed(&self) -> Option<&[usize]> {
            Some(self)
        }
    }

    impl Listed for RangeFull {
        fn listed(&self) -> Option<&[usize]> {
            None
        }
    }
}

/// Some of a shape's axes, each at most once.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct AxisSet(pub(crate) [bool; MAX_RANK]);

impl AxisSet {
    pub(crate) fn new(op: &str, shape: &Shape, axes: impl Axes) -> Result<Self> {
        let Some(axes) = axes.listed() else {
            return Ok(Self(std::array::from_fn(|axis| axis < shape.len())));
        };
        let mut set = Self::default();
        for &axis in axes {
            shape.axis(op, axis)?;
            if std::mem::replace(&mut set.0[axis], true) {
                bail!(Index, "{op}: axis {axis} appears twice in {axes:?}");
            }
        }
        Ok(set)
    }

    /// The last run of neighbouring axes before `end`.
    #[inline]
    pub(crate) fn last_group(self, end: usize) -> Option<Range<usize>> {
        let last = self.0[..end].iter().rposition(|&chosen| chosen)?;
        let kept = self.0[..last].iter().rposition(|&chosen| !chosen);
        Some(kept.map_or(0, |kept| kept + 1)..last + 1)
    }

    /// How many elements of `shape` fold into each result.
    pub(crate) fn count(self, shape: &Shape) -> usize {
        shape
            .iter()
            .zip(self.0)
            .filter(|(_, chosen)| *chosen)
            .map(|(dim, _)| dim)
            .product()
    }

    /// `shape` with length 1 along these axes.
    pub(crate) fn collapse(self, shape: &Shape) -> Shape {
        let dims = std::array::from_fn(|axis| if self.0[axis] { 1 } else { shape.dims[axis] });
        Shape::of(dims, shape.len())
    }

    /// `shape` without these axes.
    pub(crate) fn remove(self, shape: &Shape) -> Shape {
        let (mut dims, mut rank) = ([1; MAX_RANK], 0);
        for (&dim, _) in shape.iter().zip(self.0).filter(|(_, chosen)| !chosen) {
            dims[rank] = dim;
            rank += 1;
        }
        Shape::of(dims, rank)
    }
}
