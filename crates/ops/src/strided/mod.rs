//! Copies between any two layouts.
//!
//! A copy orders its axes by the destination's strides and merges them. It then halves the work until
//! a block fits the cache. `transpose` moves a block whose sides run along different axes, and `plane`
//! any other, two axes at a time. Only the size of an element matters, so there are four copies of the code.
#![allow(unsafe_code)]

mod plane;
mod squares;
mod table;
mod take;
mod transpose;

use table::OffsetTable;
pub use take::take_rows;
use transpose::{Large, Transpose};

use crate::{Dst, Element};

/// The most axes that a strided copy has.
const RANK: usize = 6;
/// Work is halved until it has no more bytes than this.
const BLOCK_BYTES: usize = 32 << 10;
/// A source of more bytes is likely to lie beyond the nearer caches.
const LARGE_BYTES: usize = 2 << 20;
/// A plane of fewer elements does not repay its call.
const SMALL_PLANE: usize = 32;

/// Where the elements of a strided copy lie in a slice. Both fields count elements.
#[derive(Clone, Copy, Debug)]
pub struct Positions {
    /// The position of the first element.
    pub start: usize,
    /// The stride of each axis, the innermost first.
    pub strides: [isize; RANK],
}

impl Positions {
    /// Panics unless all positions for `lens`, none of which is 0, are below `len`.
    fn check(&self, lens: &[usize; RANK], len: usize) {
        let (mut below, mut above) = (0usize, 0usize);
        for (axis, &count) in lens.iter().enumerate() {
            let stride = self.strides[axis];
            let reach = if stride < 0 { &mut below } else { &mut above };
            *reach = reach.saturating_add((count - 1).saturating_mul(stride.unsigned_abs()));
        }
        let fits = below <= self.start && self.start.saturating_add(above) < len;
        assert!(fits, "a strided copy leaves its slice");
    }
}

/// Copies a block whose axes have `lens`, the innermost first, from one layout to another.
///
/// # Panics
/// If a position is outside its slice.
#[inline]
pub fn copy_strided<T: Element>(
    lens: &[usize; RANK],
    from: &[T],
    from_at: &Positions,
    to: &mut [T],
    to_at: &Positions,
) {
    let (from, to) = (
        (from.as_ptr().cast(), from.len()),
        (to.as_mut_ptr().cast(), to.len()),
    );
    // SAFETY: the slices are that long and apart, and hold one type.
    unsafe { copy(size_of::<T>(), lens, from, from_at, to, to_at) }
}

/// As [`copy_strided`], to all of `out` in row-major order.
///
/// # Panics
/// If a position is outside `from`, or `out` has another size than the block.
#[inline]
pub fn pack_strided<'o, T: Element>(
    lens: &[usize; RANK],
    from: &[T],
    from_at: &Positions,
    mut out: Dst<'o, T>,
) -> &'o mut [T] {
    let to_at = &row_major(lens, out.len());
    let (from, to) = (
        (from.as_ptr().cast(), from.len()),
        (out.as_mut_ptr().cast(), out.len()),
    );
    // SAFETY: as in `copy_strided`. Row-major positions cover `out`, so all of it is written.
    unsafe {
        copy(size_of::<T>(), lens, from, from_at, to, to_at);
        out.assume_init()
    }
}

fn row_major(lens: &[usize; RANK], len: usize) -> Positions {
    let (mut strides, mut size) = ([0; RANK], 1usize);
    for axis in 0..RANK {
        (strides[axis], size) = (size as isize, size.saturating_mul(lens[axis]));
    }
    assert_eq!(size, len, "a strided copy does not fit its output");
    Positions { start: 0, strides }
}

/// One axis of a copy, with its stride on each side.
#[derive(Clone, Copy)]
struct Axis {
    len: usize,
    from: isize,
    to: isize,
}

impl Axis {
    const UNIT: Self = Self {
        len: 1,
        from: 1,
        to: 1,
    };
}

/// # Safety
/// `from` is readable and `to` writable for their counts of elements of `size` bytes. They are
/// aligned to that size, and apart.
unsafe fn copy(
    size: usize,
    lens: &[usize; RANK],
    (from, from_len): (*const u8, usize),
    from_at: &Positions,
    (to, to_len): (*mut u8, usize),
    to_at: &Positions,
) {
    if lens.contains(&0) {
        return;
    }
    from_at.check(lens, from_len);
    to_at.check(lens, to_len);
    let (mut axes, rank) = merged(lens, &from_at.strides, &to_at.strides);
    let mut axes = &mut axes[..rank.max(2)];
    // SAFETY: the first position of each side was checked.
    let (from, to) = unsafe { (from.add(from_at.start * size), to.add(to_at.start * size)) };
    let (mut table, transpose) = (None, Transpose::plan(size, axes));
    let large = Large {
        source: from_len * size > LARGE_BYTES,
        destination: to_len * size > BLOCK_BYTES,
    };
    if let Some(transpose) = &transpose {
        if bytes(size, axes) <= BLOCK_BYTES {
            // SAFETY: every position was checked.
            return unsafe { transpose.copy(from, to, large) };
        }
    } else if bytes(size, axes) <= BLOCK_BYTES
        && let Some(wide) = widened(size, axes)
        && let Some(transpose) = Transpose::plan(size * axes[0].len, &wide[..axes.len() - 1])
    {
        // SAFETY: these are the same bytes.
        return unsafe { transpose.copy(from, to, large) };
    } else if let listed @ 1.. = OffsetTable::axes_for(axes) {
        table = Some(OffsetTable::new(&axes[..listed]));
        // One axis stays, to stand for the table as a plane's columns.
        axes = &mut axes[listed - 1..];
        axes[0].len = 1;
    }
    choose_rows(axes);
    let blocks = BlockCopy {
        size,
        plane: plane::for_size(size),
        large,
        table: table.as_ref(),
    };
    // SAFETY: every position was checked, and the plan has the same ones.
    unsafe { blocks.halve(from, to, axes) };
}

/// The bytes in a block, if each position has `each`.
#[inline(always)]
fn bytes(mut each: usize, axes: &[Axis]) -> usize {
    for axis in axes {
        each = each.saturating_mul(axis.len);
    }
    each
}

/// The other axes, if the first is so short that it can count as one element, as a complex number does.
#[inline(always)]
fn widened(size: usize, axes: &[Axis]) -> Option<[Axis; RANK]> {
    let Axis { len, from, to } = axes[0];
    if axes.len() < 3 || (from, to) != (1, 1) || !len.is_power_of_two() || len * size > 8 {
        return None;
    }
    let (mut wide, shift) = ([Axis::UNIT; RANK], len.ilog2());
    for (k, axis) in axes[1..].iter().enumerate() {
        if (axis.from | axis.to).trailing_zeros() < shift {
            return None;
        }
        let (len, from, to) = (axis.len, axis.from >> shift, axis.to >> shift);
        wide[k] = Axis { len, from, to };
    }
    Some(wide)
}

/// The axes in the order of the destination's memory, merged, and their number.
fn merged(lens: &[usize; RANK], from: &[isize; RANK], to: &[isize; RANK]) -> ([Axis; RANK], usize) {
    let (mut sorted, mut count) = ([Axis::UNIT; RANK], 0);
    for axis in 0..RANK {
        if lens[axis] == 1 {
            continue;
        }
        let (len, from, to, mut at) = (lens[axis], from[axis], to[axis], count);
        while at > 0 && sorted[at - 1].to.abs() > to.abs() {
            sorted[at] = sorted[at - 1];
            at -= 1;
        }
        (sorted[at], count) = (Axis { len, from, to }, count + 1);
    }
    let (mut axes, mut rank) = ([Axis::UNIT; RANK], 0);
    for &axis in &sorted[..count] {
        let continues = |last: &Axis| {
            let end = |stride: isize| stride.wrapping_mul(last.len as isize);
            (axis.from, axis.to) == (end(last.from), end(last.to)) && axis.to != 0
        };
        match axes[..rank].last_mut() {
            Some(last) if continues(last) => last.len *= axis.len,
            _ => (axes[rank], rank) = (axis, rank + 1),
        }
    }
    (axes, rank)
}

/// The first axis gives a plane its columns. This moves the best axis for its rows to second place.
fn choose_rows(axes: &mut [Axis]) {
    let rank = axes.len();
    if rank > 2 {
        let columns = axes[0];
        let is_nearer = |&k: &usize| (1..columns.from.abs()).contains(&axes[k].from.abs());
        let nearest = (1..rank).filter(is_nearer);
        let mut rows = nearest.min_by_key(|&k| axes[k].from.abs()).unwrap_or(1);
        if columns.len.saturating_mul(axes[rows].len) < SMALL_PLANE {
            rows = (1..rank).max_by_key(|&k| axes[k].len).unwrap_or(rows);
        }
        (1..rows).rev().for_each(|k| axes.swap(k, k + 1));
    }
}

/// Cuts a copy into planes. Its methods need every position of `axes` to be valid on both sides.
struct BlockCopy<'a> {
    size: usize,
    plane: plane::Kernel,
    large: Large,
    /// If there is one, each position stands for all of its offsets.
    table: Option<&'a OffsetTable>,
}

impl BlockCopy<'_> {
    /// Halves the axis that spans the most memory on the side where it spans less. So a block has
    /// long runs on both sides.
    unsafe fn halve(&self, from: *const u8, to: *mut u8, axes: &mut [Axis]) {
        let each = self.size * self.table.map_or(1, OffsetTable::len);
        if bytes(each, axes) <= BLOCK_BYTES {
            // SAFETY: the terms are the same.
            return unsafe {
                match Transpose::plan(self.size, axes) {
                    Some(transpose) if self.table.is_none() => transpose.copy(from, to, self.large),
                    _ => self.planes(from, to, axes),
                }
            };
        }
        let span = |&k: &usize| {
            let Axis { len, from, to } = axes[k];
            let stride = if from == 0 { to } else { from };
            (len - 1).saturating_mul(stride.abs().min(to.abs()).max(1) as usize)
        };
        let k = (0..axes.len()).max_by_key(span).unwrap_or(0);
        let whole = axes[k];
        // Cuts fall between cache lines, and so between the squares of a transpose.
        let half = match whole.len {
            ..=64 => whole.len / 2,
            len => (len / 2).next_multiple_of(32),
        };
        let skipped = (half * self.size) as isize;
        // SAFETY: each half has some of the positions.
        unsafe {
            axes[k].len = half;
            self.halve(from, to, axes);
            axes[k].len = whole.len - half;
            let from = from.offset(skipped * whole.from);
            self.halve(from, to.offset(skipped * whole.to), axes);
        }
        axes[k] = whole;
    }

    unsafe fn planes(&self, from: *const u8, to: *mut u8, axes: &[Axis]) {
        // SAFETY: each call has some of the positions.
        unsafe {
            match *axes {
                [columns, rows] => match self.table {
                    Some(table) => table.copy(self.size, from, to, rows),
                    None => (self.plane)(from, to, columns, rows),
                },
                [ref inner @ .., outer] => {
                    for skipped in (0..outer.len).map(|i| (i * self.size) as isize) {
                        let from = from.offset(skipped * outer.from);
                        self.planes(from, to.offset(skipped * outer.to), inner);
                    }
                }
                [] => {}
            }
        }
    }
}
