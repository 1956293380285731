//! Picks rows by index.

use std::mem::MaybeUninit;

use super::{Axis, plane::copy_rows};
use crate::Element;
use crate::operand::assume_init;
use crate::simd::{LINE_BYTES, prefetch, vectorised};

/// `out[o, i, k] = x[o, indices[i], k]`, where the shape of `x` is `[outer, len, inner]`. It gives
/// `None` if an index is not below `len`.
///
/// # Panics
/// If a length does not fit `dims`.
#[inline]
pub fn take_rows<'o, T: Element>(
    x: &[T],
    dims @ [outer, len, inner]: [usize; 3],
    indices: &[u32],
    out: &'o mut [MaybeUninit<T>],
) -> Option<&'o mut [T]> {
    let size = |rows: usize| outer.saturating_mul(rows).saturating_mul(inner);
    let fits = size(len) == x.len() && size(indices.len()) == out.len();
    assert!(fits, "take: the lengths do not fit the shape {dims:?}");
    if !indices.is_empty() && largest(indices) as usize >= len {
        return None;
    }
    let (from, to) = (x.as_ptr().cast(), out.as_mut_ptr().cast());
    // SAFETY: the lengths and the indices were checked, and the rows cover `out`.
    unsafe {
        if !out.is_empty() {
            take_sized(size_of::<T>(), from, to, dims, indices);
        }
        Some(assume_init(out))
    }
}

fn largest(indices: &[u32]) -> u32 {
    vectorised!(indices.iter().fold(0, |most, &index| index.max(most)))
}

/// # Safety
/// The operands are those of [`take_rows`], checked, with elements of `size` bytes.
unsafe fn take_sized(size: usize, from: *const u8, to: *mut u8, dims: [usize; 3], indices: &[u32]) {
    /// A matrix of at most this size is fetched while the one before is picked from.
    const AHEAD_BYTES: usize = 256 << 10;
    /// Indices between two rounds of fetching.
    const ROUND: usize = 128;
    let [outer, len, inner] = dims;
    let (row, count) = (inner * size, indices.len());
    let (matrix, lines) = (len * row, len * row / LINE_BYTES);
    let fetches = outer > 1 && (8..=count).contains(&lines) && matrix <= AHEAD_BYTES;
    let round = if fetches { ROUND } else { count };
    let share = if fetches {
        lines.div_ceil(count.div_ceil(round))
    } else {
        0
    };
    // Without fetching, one round serves all matrices.
    let (turns, batch) = if fetches { (outer, 1) } else { (1, outer) };
    let mut to = to;
    for o in 0..turns {
        let from = from.wrapping_add(o * matrix);
        let (mut ahead, mut rest) = (from.wrapping_add(matrix), indices);
        while let Some(picks) = rest.split_off(..round.min(rest.len()).max(1)) {
            for _ in 0..share {
                prefetch(ahead);
                ahead = ahead.wrapping_add(LINE_BYTES);
            }
            // SAFETY: each index names a row of these matrices, and `to` has room for as many.
            unsafe {
                macro_rules! each_matrix {
                    (|$from:ident| $body:expr) => {
                        for m in 0..batch {
                            let $from = from.add(m * matrix);
                            $body;
                            to = to.add(picks.len() * row);
                        }
                    };
                }
                let rows = Axis {
                    len: picks.len(),
                    from: 0,
                    to: row as isize,
                };
                match row {
                    1 => each_matrix!(|from| pick::<1>(from, to, picks)),
                    2 => each_matrix!(|from| pick::<2>(from, to, picks)),
                    4 => each_matrix!(|from| pick::<4>(from, to, picks)),
                    8 => each_matrix!(|from| pick::<8>(from, to, picks)),
                    _ => each_matrix!(|from| {
                        copy_rows(to, row, rows, |i| from.add(picks[i] as usize * row))
                    }),
                }
            }
        }
    }
}

/// # Safety
/// Each index names a row of `N` bytes at `from`, and `to` has room for as many.
#[inline(always)]
unsafe fn pick<const N: usize>(from: *const u8, to: *mut u8, indices: &[u32]) {
    for (i, &index) in indices.iter().enumerate() {
        // SAFETY: the caller vouches for both rows.
        unsafe { (to.add(i * N)).copy_from_nonoverlapping(from.add(index as usize * N), N) };
    }
}
