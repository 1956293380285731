use std::{fmt, ops::Deref};

use ndspace_arena::Result;

use crate::bail;

/// The most axes that an array can have. Shapes are stored inline, so that views allocate nothing.
pub const MAX_RANK: usize = 6;

/// The lengths of an array's axes. Their product, zeros left out, fits an `isize`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Shape {
    /// Unused entries are 1, so that products and comparisons need not look at the rank.
    pub(super) dims: [usize; MAX_RANK],
    pub(super) rank: u8,
    /// Belongs to the enclosing `Layout`, which would outgrow its 112 bytes with a field of its own.
    pub(super) contiguous: Padding,
}

/// A flag that takes no part in comparisons.
#[derive(Clone, Copy, Eq)]
pub(super) struct Padding(pub(super) bool);

impl PartialEq for Padding {
    #[inline]
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Shape {
    /// The shape of a single number.
    pub const SCALAR: Self = Self {
        dims: [1; MAX_RANK],
        rank: 0,
        contiguous: Padding(true),
    };

    /// Checks `dims` on behalf of `op`.
    #[inline]
    pub fn new(op: &str, dims: &[usize]) -> Result<Self> {
        if dims.len() > MAX_RANK {
            bail!(
                Shape,
                "{op}: shape {dims:?} has {} axes, and the limit is {MAX_RANK}; merge some",
                dims.len()
            );
        }
        let mut shape = Self {
            rank: dims.len() as u8,
            ..Self::SCALAR
        };
        let mut extent = 1usize;
        for (slot, &dim) in shape.dims.iter_mut().zip(dims) {
            *slot = dim;
            extent = extent.saturating_mul(dim.max(1));
        }
        if extent > isize::MAX as usize {
            bail!(
                Shape,
                "{op}: shape {dims:?} has more elements than can be addressed"
            );
        }
        Ok(shape)
    }

    /// The lengths in `parts`, end to end.
    pub fn joined(op: &str, parts: &[&[usize]]) -> Result<Self> {
        let mut dims = [0; MAX_RANK];
        let mut rank = 0;
        for &dim in parts.iter().copied().flatten() {
            if rank == MAX_RANK {
                return Self::new(op, &parts.concat());
            }
            dims[rank] = dim;
            rank += 1;
        }
        Self::new(op, &dims[..rank])
    }

    /// The number of elements.
    #[inline]
    pub fn size(&self) -> usize {
        self.dims.iter().product()
    }

    /// The length of `axis`, or an error if there is no such axis.
    #[inline]
    pub fn axis(&self, op: &str, axis: usize) -> Result<usize> {
        match self.get(axis) {
            Some(&len) => Ok(len),
            None => bail!(
                Index,
                "{op}: there is no axis {axis} in shape {self:?}; axes count from 0"
            ),
        }
    }

    /// This shape with `axis` replaced by the axes in `with`.
    pub fn replace(&self, op: &str, axis: usize, with: &[usize]) -> Result<Self> {
        self.axis(op, axis)?;
        Self::joined(op, &[&self[..axis], with, &self[axis + 1..]])
    }

    /// The element counts before, within and after the axes `first..end`.
    pub(crate) fn split(&self, first: usize, end: usize) -> [usize; 3] {
        [&self[..first], &self[first..end], &self[end..]].map(|dims| dims.iter().product())
    }

    /// The shape that both broadcast to, by NumPy's rule.
    pub fn broadcast(&self, op: &str, other: &Self) -> Result<Self> {
        let (long, short) = if self.rank >= other.rank {
            (self, other)
        } else {
            (other, self)
        };
        let mut dims = long.dims;
        let dims = &mut dims[..long.len()];
        for (dim, &theirs) in dims.iter_mut().rev().zip(short.iter().rev()) {
            if *dim == 1 {
                *dim = theirs;
            } else if theirs != 1 && theirs != *dim {
                bail!(
                    Shape,
                    "{op}: shapes {self:?} and {other:?} do not broadcast; \
                     counted from the last axis, lengths must be equal or 1"
                );
            }
        }
        Self::new(op, dims)
    }
}

impl Deref for Shape {
    type Target = [usize];

    #[inline]
    fn deref(&self) -> &[usize] {
        &self.dims[..usize::from(self.rank)]
    }
}

impl AsRef<[usize]> for Shape {
    #[inline]
    fn as_ref(&self) -> &[usize] {
        self
    }
}

impl fmt::Debug for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", &**self)
    }
}
