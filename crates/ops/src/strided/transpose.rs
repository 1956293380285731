//! Cuts a transpose into the planes that `squares` copies.
//!
//! The columns are axes that lie end to end in the destination, and the rows are others that do so
//! in the source. Their offsets on the far side are listed, so a square may span several short axes.
//! A matrix, which has one axis of each, needs no lists.

use super::squares::{PlainMatrix, Plane, Squares};
use super::{Axis, RANK};
use crate::simd::LINE_BYTES;

/// Further axes join a group until it is this long, so that little is lost where squares overlap.
const WANTED: usize = 32;
/// The most offsets in a list. A longer group is copied in pieces.
const LISTED: usize = 128;
/// The processor follows about so many streams of reads itself.
const STREAMS: usize = 16;

/// Which sides of a copy are too large for the nearer caches.
#[derive(Clone, Copy)]
pub(super) struct Large {
    pub(super) source: bool,
    pub(super) destination: bool,
}

/// Some axes of a copy by their numbers, the innermost first.
#[derive(Clone, Copy)]
struct AxisGroup {
    members: [usize; RANK],
    rank: usize,
    len: usize,
}

impl AxisGroup {
    const EMPTY: Self = Self {
        members: [0; RANK],
        rank: 0,
        len: 1,
    };

    /// Takes the free axis whose `stride` continues this group's, and tells whether there was one.
    #[inline(always)]
    fn grow(&mut self, axes: &[Axis], free: &mut u8, stride: impl Fn(&Axis) -> isize) -> bool {
        for (k, axis) in axes.iter().enumerate() {
            let continues = stride(axis) == self.len as isize && axis.len > 1;
            if continues && *free >> k & 1 == 1 && self.len < WANTED {
                *free ^= 1 << k;
                self.push(k, axis);
                return true;
            }
        }
        false
    }

    #[inline(always)]
    fn push(&mut self, k: usize, axis: &Axis) {
        self.members[self.rank] = k;
        (self.rank, self.len) = (self.rank + 1, self.len.saturating_mul(axis.len));
    }
}

/// How a block is cut into squares.
pub(super) struct Transpose<'a> {
    size: usize,
    axes: &'a [Axis],
    squares: Squares,
    columns: AxisGroup,
    rows: AxisGroup,
    others: AxisGroup,
}

impl<'a> Transpose<'a> {
    /// For elements of `size` bytes, if the two sides run along different axes and a square fits.
    #[inline(always)]
    pub(super) fn plan(size: usize, axes: &'a [Axis]) -> Option<Self> {
        if axes[0].to != 1 || axes[0].from.abs() <= 1 {
            return None;
        }
        // `plane` interleaves a few long runs faster.
        let Axis { len, from, to } = axes[1];
        if axes[0].len <= 4 && (from, to) == (1, axes[0].len as isize) && len >= WANTED {
            return None;
        }
        let ([mut columns, mut rows, mut others], mut free) = ([AxisGroup::EMPTY; 3], u8::MAX);
        // Both may want the same axis, so the shorter chooses first.
        while columns.len <= rows.len && columns.grow(axes, &mut free, |axis| axis.to)
            || rows.grow(axes, &mut free, |axis| axis.from)
            || columns.grow(axes, &mut free, |axis| axis.to)
        {}
        let squares = Squares::largest(size, columns.len.min(rows.len))?;
        for (k, axis) in axes.iter().enumerate() {
            if free >> k & 1 == 1 {
                others.push(k, axis);
            }
        }
        Some(Self {
            size,
            axes,
            squares,
            columns,
            rows,
            others,
        })
    }

    /// # Safety
    /// Every position of the axes is readable at `from` and writable at `to`, and the sides are apart.
    pub(super) unsafe fn copy(&self, from: *const u8, to: *mut u8, large: Large) {
        let others = &self.others.members[..self.others.rank];
        if let (Some(copy), 1, 1) = (self.squares.copy_matrix, self.columns.rank, self.rows.rank) {
            let [columns, rows] = [
                self.axes[self.columns.members[0]],
                self.axes[self.rows.members[0]],
            ];
            return self.for_each_batch(from, to, others, &|from, to, batch| {
                let matrix = PlainMatrix {
                    columns,
                    rows,
                    batch,
                    is_large: large.source || large.destination,
                };
                // SAFETY: the batch has some of the positions.
                unsafe { copy(from, to, &matrix) }
            });
        }
        let (size, side) = (self.size as isize, self.squares.side);
        let [sources, targets] = &mut [[0; LISTED]; 2];
        let columns = OffsetList::new(self.axes, &self.columns, sources, |axis| axis.from * size);
        let rows = OffsetList::new(self.axes, &self.rows, targets, |axis| axis.to * size);
        let fetches = large.source && self.columns.len > STREAMS;
        let strip = match rows.offsets[1] % 1024 {
            // Rows that lie a large power of two apart share few of the cache's sets.
            0 => side,
            _ if fetches || large.destination => LINE_BYTES >> self.size.ilog2(),
            _ => LISTED,
        };
        let mut row = 0;
        while row < rows.steps {
            let (first_row, row_offsets) = rows.piece(row, side);
            let mut column = 0;
            while column < columns.steps {
                let (first, column_offsets) = columns.piece(column, side);
                let from =
                    from.wrapping_offset(first * columns.stride + first_row * rows.inner * size);
                let to = to.wrapping_offset(first_row * rows.stride + first * columns.inner * size);
                self.for_each_batch(from, to, others, &|from, to, batch| {
                    let plane = Plane {
                        columns: column_offsets,
                        rows: row_offsets,
                        batch,
                        strip,
                        fetches,
                    };
                    // SAFETY: the two pieces and the batch have some of the positions.
                    unsafe { (self.squares.copy)(from, to, &plane) }
                });
                column += columns.listed_steps;
            }
            row += rows.listed_steps;
        }
    }

    /// Shows `visit` the first axis of `others`, at each position of the rest.
    fn for_each_batch(
        &self,
        from: *const u8,
        to: *mut u8,
        others: &[usize],
        visit: &dyn Fn(*const u8, *mut u8, Axis),
    ) {
        match *others {
            [] => visit(from, to, Axis::UNIT),
            [only] => visit(from, to, self.axes[only]),
            [ref inner @ .., outer] => {
                let axis = self.axes[outer];
                for skipped in (0..axis.len).map(|i| (i * self.size) as isize) {
                    let from = from.wrapping_offset(skipped * axis.from);
                    self.for_each_batch(from, to.wrapping_offset(skipped * axis.to), inner, visit);
                }
            }
        }
    }
}

/// The offsets in bytes of a group, for the first steps along its outermost axis. Any other steps
/// have the same, from another start.
struct OffsetList<'a> {
    offsets: &'a [isize; LISTED],
    listed_steps: usize,
    steps: usize,
    /// The elements in a step, which are fewer than [`WANTED`].
    inner: isize,
    /// The bytes between two steps.
    stride: isize,
}

impl<'a> OffsetList<'a> {
    /// `offsets` starts with 0.
    #[inline(always)]
    fn new(
        axes: &[Axis],
        group: &AxisGroup,
        offsets: &'a mut [isize; LISTED],
        stride_of: impl Fn(&Axis) -> isize,
    ) -> Self {
        let (mut inner, mut listed_steps, mut steps, mut stride) = (1, 1, 1, 0);
        for &k in &group.members[..group.rank] {
            inner *= listed_steps;
            (steps, stride) = (axes[k].len, stride_of(&axes[k]));
            listed_steps = steps.min(LISTED / inner);
            if inner == 1 {
                let mut next = 0isize;
                for offset in &mut offsets[..listed_steps] {
                    (*offset, next) = (next, next.wrapping_add(stride));
                }
            } else {
                for i in inner..inner * listed_steps {
                    offsets[i] = offsets[i - inner] + stride;
                }
            }
        }
        Self {
            offsets,
            listed_steps,
            steps,
            inner: inner as isize,
            stride,
        }
    }

    /// The first step and the offsets of the piece at `step`. The last piece begins earlier if it
    /// would be shorter than `side`.
    #[inline(always)]
    fn piece(&self, mut step: usize, side: usize) -> (isize, &'a [isize]) {
        let (inner, mut count) = (
            self.inner as usize,
            self.listed_steps.min(self.steps - step),
        );
        while count * inner < side {
            (step, count) = (step - 1, count + 1);
        }
        (step as isize, &self.offsets[..count * inner])
    }
}
