//! A few rows against a large `b`, which is read once, where it lies, and widened in registers.
//!
//! Such a product waits for memory. So both methods read `b` in a few long runs, and ask for what
//! comes next at an even pace while they compute.
//!
//! The inner loops count by index: without link-time optimisation, `zip` and `from_fn` stay calls.
#![allow(clippy::needless_range_loop)]

use std::mem::MaybeUninit;

use super::Task;
use super::tile::write_rows;
use crate::simd::{FloatSimd, LINE_BYTES, Vector, enter, for_each_chunk, prefetch};
use crate::{Element, Real};

/// The most rows of `a`.
pub(super) const MAX_ROWS: usize = 24;
/// The rows of `a` that share each load of `b` in [`dots`].
const DOT_ROWS: usize = 4;
/// The room for the sums of [`sums`].
const SUM_BYTES: usize = 64 << 10;

#[repr(C, align(64))]
struct SumRoom([u8; SUM_BYTES]);

/// Computes each element as the dot product of a row and a column.
///
/// # Safety
/// The task is valid and not empty. The rows of `a` and the columns of `b` are contiguous.
#[inline(never)]
pub(super) unsafe fn dots<S: FloatSimd, B: Element>(cpu: S, task: &Task<S::Scalar, B>) {
    // SAFETY: the terms are the same.
    unsafe {
        if task.rows == 1 {
            dot_tiles::<S, B, 1, 8>(cpu, task);
        } else if const { S::TILE_VECTORS == 4 } {
            dot_tiles::<S, B, DOT_ROWS, 4>(cpu, task);
        } else {
            dot_tiles::<S, B, DOT_ROWS, 3>(cpu, task);
        }
    }
}

/// A tile that reaches past the task repeats the last row or column, and drops those sums.
///
/// # Safety
/// As for [`dots`].
#[inline(always)]
unsafe fn dot_tiles<S: FloatSimd, B: Element, const ROWS: usize, const COLS: usize>(
    cpu: S,
    task: &Task<S::Scalar, B>,
) {
    enter!(S, cpu, {
        let (task, zero) = (*task, Vector::zero(cpu));
        let (apart, passes) = (task.cols.div_ceil(COLS), task.rows.div_ceil(ROWS));
        // The passes over one group of columns together fetch the next group.
        let pace = LINE_BYTES.div_ceil(passes);
        for first in 0..apart {
            let mut b = [task.b.start; COLS];
            for i in 0..COLS {
                b[i] = task.b.at(0, (first + i * apart).min(task.cols - 1));
            }
            let mut ahead = task.b.col.wrapping_mul(size_of::<B>());
            for pass in 0..passes {
                let (top, mut a) = (pass * ROWS, [task.a.start; ROWS]);
                for i in 0..ROWS {
                    a[i] = task.a.at((top + i).min(task.rows - 1), 0);
                }
                let mut sums = [[zero; COLS]; ROWS];
                for_each_chunk::<S>(
                    task.depth,
                    #[inline(always)]
                    |at| {
                        let (start, count) = (at.start, at.end - at.start);
                        if (start * size_of::<B>()).is_multiple_of(LINE_BYTES) {
                            for i in 0..COLS {
                                prefetch(b[i].wrapping_byte_add(ahead));
                            }
                            ahead = ahead.wrapping_add(pace);
                        }
                        let mut columns = [zero; COLS];
                        // SAFETY: the range lies within the depth, along which both are contiguous.
                        unsafe {
                            for i in 0..COLS {
                                let from = b[i].wrapping_add(start);
                                columns[i] = Vector::load_widened(cpu, from, count);
                            }
                            for row in 0..ROWS {
                                let a = zero.load(a[row].wrapping_add(start), count);
                                for i in 0..COLS {
                                    sums[row][i] = a.mul_add(columns[i], sums[row][i]);
                                }
                            }
                        }
                    },
                );
                let totals = Vector::totals(cpu, sums);
                for row in 0..ROWS.min(task.rows - top) {
                    for i in 0..COLS {
                        if first + i * apart >= task.cols {
                            break;
                        }
                        // SAFETY: the task is valid and has this element.
                        unsafe { task.put(top + row, first + i * apart, totals[row * COLS + i]) };
                    }
                }
            }
        }
    });
}

/// Computes each row as a weighted sum of the rows of `b`.
///
/// # Safety
/// The task is valid and not empty, and has at most [`MAX_ROWS`] rows. The rows of `b` and of the
/// output are contiguous.
#[inline(never)]
pub(super) unsafe fn sums<S: FloatSimd, B: Element>(cpu: S, task: &Task<S::Scalar, B>) {
    // SAFETY: the terms are the same.
    unsafe {
        if const { S::TILE_VECTORS == 4 } {
            sum_bands::<S, B, 8>(cpu, task);
        } else {
            sum_bands::<S, B, 6>(cpu, task);
        }
    }
}

/// Reads `RUNS` rows of `b` side by side. The sums of a band of columns lie on the stack in the
/// order of their use: the output's own rows may be a power of two apart, and evict each other.
///
/// # Safety
/// As for [`sums`].
#[inline(always)]
unsafe fn sum_bands<S: FloatSimd, B: Element, const RUNS: usize>(
    cpu: S,
    task: &Task<S::Scalar, B>,
) {
    enter!(S, cpu, {
        let (task, zero, width) = (*task, Vector::zero(cpu), 2 * S::LANES);
        let mut room = MaybeUninit::<SumRoom>::uninit();
        let sums = room.as_mut_ptr().cast::<[Vector<S>; 2]>();
        let most_pairs = SUM_BYTES / size_of::<[Vector<S>; 2]>() / task.rows;
        let all_pairs = task.cols.div_ceil(width);
        let band_cols = all_pairs.div_ceil(all_pairs.div_ceil(most_pairs)) * width;
        let apart = task.depth / RUNS;
        for left in (0..task.cols).step_by(band_cols) {
            let band = task.part(0..task.rows, left..task.cols.min(left + band_cols));
            let pairs = band.cols.div_ceil(width);
            // SAFETY: the room holds `pairs` pairs for each row, which are set before they are read.
            // The band is valid, and the steps take each of its places in depth once.
            unsafe {
                for i in 0..pairs * band.rows {
                    sums.add(i).write([zero; 2]);
                }
                for first in 0..apart {
                    add_rows::<S, B, RUNS>(cpu, &band, first, apart, sums);
                }
                for last in apart * RUNS..band.depth {
                    add_rows::<S, B, 1>(cpu, &band, last, 0, sums);
                }
                let out = band.with_b(band.a);
                for pair in 0..pairs {
                    for row in 0..band.rows {
                        let tile = [*sums.add(pair * band.rows + row)];
                        write_rows(cpu, &out, [row, pair * width], tile);
                    }
                }
            }
        }
    });
}

/// Adds `RUNS` rows of `b`, from `first` on and so far `apart`, to the sums of a band.
///
/// # Safety
/// As for [`sums`], and the band has those rows. `sums` holds a pair of vectors for each row of
/// each two vectors of columns.
#[inline(always)]
unsafe fn add_rows<S: FloatSimd, B: Element, const RUNS: usize>(
    cpu: S,
    band: &Task<S::Scalar, B>,
    first: usize,
    apart: usize,
    mut sums: *mut [Vector<S>; 2],
) {
    let mut factors = [[S::Scalar::ZERO; RUNS]; MAX_ROWS];
    let rows = band.rows.min(MAX_ROWS);
    for row in 0..rows {
        for run in 0..RUNS {
            // A plain read becomes an AVX-512 gather, which Bochs refuses with some registers.
            // SAFETY: the band has this place in depth.
            factors[row][run] = unsafe { band.a.at(row, first + run * apart).read_volatile() };
        }
    }
    let (step, width) = (band.b.row.wrapping_mul(apart), 2 * S::LANES);
    let mut add = std::convert::identity(
        #[inline(always)]
        |col: usize, count: usize| {
            let mut b = [[Vector::zero(cpu); 2]; RUNS];
            let mut from = band.b.at(first, col);
            // SAFETY: each row has `count` columns from `col` on, and these have their sums.
            unsafe {
                for run in 0..RUNS {
                    let (second, rest) =
                        (from.wrapping_add(S::LANES), count.saturating_sub(S::LANES));
                    b[run][0] = Vector::load_widened(cpu, from, count);
                    b[run][1] = Vector::load_widened(cpu, second, rest);
                    prefetch(from.wrapping_add(band.b.row));
                    if width * size_of::<B>() > LINE_BYTES {
                        prefetch(second.wrapping_add(band.b.row));
                    }
                    from = from.wrapping_add(step);
                }
                for row in 0..rows {
                    let mut sum = *sums;
                    for run in 0..RUNS {
                        let (factor, b) = (Vector::splat(cpu, factors[row][run]), b[run]);
                        sum = [factor.mul_add(b[0], sum[0]), factor.mul_add(b[1], sum[1])];
                    }
                    *sums = sum;
                    sums = sums.add(1);
                }
            }
        },
    );
    let whole = band.cols / width;
    for pair in 0..whole {
        add(pair * width, width);
    }
    if whole * width < band.cols {
        add(whole * width, band.cols - whole * width);
    }
}
