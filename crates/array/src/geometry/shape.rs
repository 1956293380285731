use std::{array, fmt, ops::Deref};

use ndspace_arena::{Error, ErrorKind, Result};

use crate::bail;

/// The most axes that an array can have. Shapes are stored inline, so that views allocate nothing.
/// A later release may raise it.
pub const MAX_RANK: usize = 6;

/// The lengths of an array's axes. Their product, zeros left out, fits an `isize`.
#[derive(Clone, Copy, Eq)]
pub struct Shape {
    /// Unused entries are 1, so that products and comparisons need not look at the rank.
    pub(super) dims: [usize; MAX_RANK],
    /// The rank, and `STRIDED`. One whole word, so that a copy of a shape is plain and quick.
    tag: usize,
}

/// Belongs to the enclosing `Layout`, which would outgrow its 112 bytes with a field of its own.
const STRIDED: usize = 1 << 3;

/// Marks the axes that a packed shape does not have.
const NO_AXIS: u32 = u32::MAX;

impl PartialEq for Shape {
    /// Slices would call `memcmp`, which costs more than these few words do.
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        let pairs = self.dims.iter().zip(&other.dims);
        pairs.fold(self.rank() ^ other.rank(), |bits, (a, b)| bits | (a ^ b)) == 0
    }
}

impl Shape {
    /// `dims` has 1 past `rank`, and a product that fits.
    #[inline]
    pub(super) fn of(dims: [usize; MAX_RANK], rank: usize) -> Self {
        Self { dims, tag: rank }
    }

    #[inline]
    pub(crate) fn rank(&self) -> usize {
        self.tag & (STRIDED - 1)
    }

    #[inline]
    pub(super) fn is_marked_contiguous(&self) -> bool {
        self.tag & STRIDED == 0
    }

    #[inline]
    pub(super) fn marked(&self, is_contiguous: bool) -> Self {
        let tag = self.rank() | if is_contiguous { 0 } else { STRIDED };
        Self { tag, ..*self }
    }

    /// Checks `dims` on behalf of `op`.
    #[inline]
    pub fn new(op: &str, dims: &[usize]) -> Result<Self> {
        let extent = (dims.iter()).fold(1usize, |extent, &dim| extent.saturating_mul(dim.max(1)));
        if dims.len() > MAX_RANK || extent > isize::MAX as usize {
            return Err(too_large(op, dims));
        }
        let padded = array::from_fn(|axis| dims.get(axis).copied().unwrap_or(1));
        Ok(Self::of(padded, dims.len()))
    }

    /// As [`new`](Self::new), for `len` elements that are given.
    #[inline]
    pub(crate) fn holding(op: &str, dims: &[usize], len: usize) -> Result<Self> {
        let shape = Self::new(op, dims)?;
        if shape.size() != len {
            bail!(
                Shape,
                "{op}: shape {shape:?} holds {} elements, but {len} were given",
                shape.size()
            );
        }
        Ok(shape)
    }

    /// The lengths of up to four axes, with `NO_AXIS` for the rest, if they fit.
    #[inline]
    pub(crate) fn pack(&self) -> Option<[u32; 4]> {
        let [a, b, c, d, ..] = self.dims;
        let (lens, rank) = ([a, b, c, d], self.rank());
        (rank <= 4 && (a | b | c | d) < NO_AXIS as usize).then(|| {
            array::from_fn(|axis| {
                if axis < rank {
                    lens[axis] as u32
                } else {
                    NO_AXIS
                }
            })
        })
    }

    /// Undoes [`pack`](Self::pack).
    ///
    /// # Panics
    /// If no shape packs to this.
    #[inline]
    pub(crate) fn unpack(packed: [u32; 4]) -> Self {
        let rank = packed.iter().take_while(|&&len| len != NO_AXIS).count();
        let dims: [usize; MAX_RANK] = array::from_fn(|axis| {
            if axis < rank.min(4) {
                packed[axis] as usize
            } else {
                1
            }
        });
        let half = |at: usize| dims[at].max(1) as u64 * dims[at + 1].max(1) as u64;
        assert!(u128::from(half(0)) * u128::from(half(2)) <= isize::MAX as u128);
        Self::of(dims, rank)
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

    /// This shape without the axes `first..end`, which it has.
    #[inline]
    pub(crate) fn without(&self, first: usize, end: usize) -> Self {
        let dims = close_gap(&self.dims, first, end, 1);
        Self::of(dims, self.rank() - (end - first))
    }

    /// The element counts before, within and after the axes `first..end`.
    #[inline]
    pub(crate) fn split(&self, first: usize, end: usize) -> [usize; 3] {
        let (mut before, mut within, mut after) = (1, 1, 1);
        for (axis, &dim) in self.dims.iter().enumerate() {
            before *= if axis < first { dim } else { 1 };
            within *= if (first..end).contains(&axis) { dim } else { 1 };
            after *= if axis >= end { dim } else { 1 };
        }
        [before, within, after]
    }

    /// Checks that repeating this shape can fill `shape`.
    pub(crate) fn check_broadcast_to(&self, op: &str, shape: &Self) -> Result<()> {
        let mut pairs = self.iter().rev().zip(shape.iter().rev());
        if self.len() > shape.len() || !pairs.all(|(&from, &to)| from == to || from == 1) {
            bail!(
                Shape,
                "{op}: shape {self:?} does not broadcast to {shape:?}; \
                 counted from the last axis, each length must match or be 1"
            );
        }
        Ok(())
    }

    /// The shape that both broadcast to, by NumPy's rule.
    pub fn broadcast(&self, op: &str, other: &Self) -> Result<Self> {
        let (long, short) = if self.rank() >= other.rank() {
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

/// `values` without `first..end`, and with `filler` at the back.
#[inline]
pub(super) fn close_gap<T: Copy>(
    values: &[T; MAX_RANK],
    first: usize,
    end: usize,
    filler: T,
) -> [T; MAX_RANK] {
    array::from_fn(|at| {
        let from = if at < first { at } else { at + (end - first) };
        values.get(from).copied().unwrap_or(filler)
    })
}

#[cold]
fn too_large(op: &str, dims: &[usize]) -> Error {
    let message = match dims.len() {
        0..=MAX_RANK => format!("{op}: shape {dims:?} has more elements than can be addressed"),
        axes => {
            format!("{op}: shape {dims:?} has {axes} axes, and the limit is {MAX_RANK}; merge some")
        }
    };
    Error::new(ErrorKind::Shape, message)
}

impl Deref for Shape {
    type Target = [usize];

    #[inline]
    fn deref(&self) -> &[usize] {
        &self.dims[..self.rank().min(MAX_RANK)]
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
