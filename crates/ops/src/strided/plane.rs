//! Copies of two axes.
//!
//! Every function here needs each position of its `columns` and `rows` to be readable at `from` and
//! writable at `to`, with the two sides apart.

use super::Axis;
use crate::simd::vectorised;

pub(super) type Kernel = unsafe fn(*const u8, *mut u8, Axis, Axis);

/// From this many bytes on, a row is left to `memcpy`.
const LONG_ROW_BYTES: usize = 512;

pub(super) fn for_size(size: usize) -> Kernel {
    match size {
        1 => copy_plane::<u8>,
        2 => copy_plane::<u16>,
        4 => copy_plane::<u32>,
        8 => copy_plane::<i64>,
        _ => unreachable!("no element has {size} bytes"),
    }
}

unsafe fn copy_plane<E: Copy>(from: *const u8, to: *mut u8, columns: Axis, rows: Axis) {
    let (from, to) = (from.cast::<E>(), to.cast::<E>());
    let is_packed = rows.to == columns.len as isize;
    // SAFETY: the terms are the same, and each kernel's constants are those of the axes.
    unsafe {
        if columns.to != 1 {
            return one_by_one(from, to, columns, rows);
        }
        match (columns.from, columns.len) {
            (1, len) => copy_spaced_rows(size_of::<E>(), from.cast(), to.cast(), len, rows),
            (_, 2) if rows.from == 1 && is_packed => interleave::<E, 2>(from, to, columns, rows),
            (_, 3) if rows.from == 1 && is_packed => interleave::<E, 3>(from, to, columns, rows),
            (_, 4) if rows.from == 1 && is_packed => interleave::<E, 4>(from, to, columns, rows),
            // With a constant length, a row needs no loop.
            (0, 2) => fill_rows::<E, 2>(from, to, Axis { len: 2, ..columns }, rows),
            (0, 3) => fill_rows::<E, 3>(from, to, Axis { len: 3, ..columns }, rows),
            (0, 4..16) => fill_rows::<E, 4>(from, to, columns, rows),
            (0, 16..) => vectorised!(fill_rows::<E, 16>(from, to, columns, rows)),
            (-1, 16..) => every::<E, -1>(from, to, columns, rows),
            (2, 16..) => every::<E, 2>(from, to, columns, rows),
            (3, 16..) => every::<E, 3>(from, to, columns, rows),
            (4, 16..) => every::<E, 4>(from, to, columns, rows),
            _ => one_by_one(from, to, columns, rows),
        }
    }
}

#[inline(never)]
unsafe fn copy_spaced_rows(size: usize, from: *const u8, to: *mut u8, len: usize, mut rows: Axis) {
    (rows.from, rows.to) = (rows.from * size as isize, rows.to * size as isize);
    let source = move |row| from.wrapping_offset(row as isize * rows.from);
    // SAFETY: these are the plane's positions, in bytes.
    vectorised!(unsafe { copy_rows(to, len * size, rows, source) });
}

/// Copies `bytes` from `source(row)` to each row. `rows.from` is not used.
#[inline(always)]
pub(super) unsafe fn copy_rows(
    to: *mut u8,
    bytes: usize,
    rows: Axis,
    source: impl Fn(usize) -> *const u8,
) {
    /// A row's last piece overlaps the one before, so that all have one size.
    #[inline(always)]
    unsafe fn in_pieces<const N: usize>(from: *const u8, to: *mut u8, bytes: usize) {
        // SAFETY: the row has at least `N` bytes, and each piece lies in it.
        unsafe {
            to.copy_from_nonoverlapping(from, N);
            if bytes > N {
                (to.add(bytes - N)).copy_from_nonoverlapping(from.add(bytes - N), N);
            }
        }
    }

    macro_rules! each_row {
        (|$from:ident, $to:ident| $body:expr) => {
            for row in 0..rows.len {
                let $from = source(row);
                let $to = to.offset(row as isize * rows.to);
                $body
            }
        };
    }
    // SAFETY: each row is valid for `bytes`, which are between one piece and two.
    unsafe {
        match bytes {
            0 => {}
            1 => each_row!(|from, to| in_pieces::<1>(from, to, 1)),
            2..4 => each_row!(|from, to| in_pieces::<2>(from, to, bytes)),
            4..8 => each_row!(|from, to| in_pieces::<4>(from, to, bytes)),
            8..16 => each_row!(|from, to| in_pieces::<8>(from, to, bytes)),
            16..32 => each_row!(|from, to| in_pieces::<16>(from, to, bytes)),
            32..=64 => each_row!(|from, to| in_pieces::<32>(from, to, bytes)),
            65..LONG_ROW_BYTES => each_row!(|from, to| {
                for at in (0..bytes - 64).step_by(64) {
                    in_pieces::<64>(from.add(at), to.add(at), 64);
                }
                in_pieces::<64>(from.add(bytes - 64), to.add(bytes - 64), 64);
            }),
            _ => each_row!(|from, to| to.copy_from_nonoverlapping(from, bytes)),
        }
    }
}

/// Repeats one value along each row, which has at least `N` columns.
#[inline(always)]
unsafe fn fill_rows<E: Copy, const N: usize>(
    from: *const E,
    to: *mut E,
    columns: Axis,
    rows: Axis,
) {
    let last = columns.len - N;
    for row in 0..rows.len as isize {
        // SAFETY: each piece lies in the row.
        unsafe {
            let (piece, to) = ([*from.offset(row * rows.from); N], to.offset(row * rows.to));
            let mut at = 0;
            while at < last {
                to.add(at).cast::<[E; N]>().write(piece);
                at += N;
            }
            to.add(last).cast::<[E; N]>().write(piece);
        }
    }
}

/// Weaves `N` runs into rows of `N` without gaps, as from planes of colour to pixels.
unsafe fn interleave<E: Copy, const N: usize>(
    from: *const E,
    to: *mut E,
    columns: Axis,
    rows: Axis,
) {
    // SAFETY: these are the plane's positions.
    vectorised!(unsafe {
        for row in 0..rows.len {
            for column in 0..N {
                let value = *from.offset(column as isize * columns.from).add(row);
                to.add(row * N + column).write(value);
            }
        }
    });
}

/// Takes every `STEP`th element. As a constant, it turns into loads and shuffles.
unsafe fn every<E: Copy, const STEP: isize>(from: *const E, to: *mut E, columns: Axis, rows: Axis) {
    // SAFETY: these are the plane's positions.
    vectorised!(unsafe {
        for row in 0..rows.len as isize {
            let (from, to) = (from.offset(row * rows.from), to.offset(row * rows.to));
            for column in 0..columns.len {
                to.add(column).write(*from.offset(column as isize * STEP));
            }
        }
    });
}

/// Serves any strides. It runs along the rows if the columns are few.
unsafe fn one_by_one<E: Copy>(from: *const E, to: *mut E, columns: Axis, rows: Axis) {
    /// So many rows stay in the cache for the next column.
    const BAND: usize = 128;
    let (inner, outer, band) = match columns.len < rows.len.min(12) {
        true => (rows, columns, BAND),
        false => (columns, rows, columns.len),
    };
    let mut start = 0;
    while start < inner.len {
        let end = inner.len.min(start + band);
        for o in 0..outer.len as isize {
            for i in start as isize..end as isize {
                // SAFETY: these are the plane's positions.
                unsafe {
                    let value = *from.offset(o * outer.from + i * inner.from);
                    to.offset(o * outer.to + i * inner.to).write(value);
                }
            }
        }
        start = end;
    }
}
