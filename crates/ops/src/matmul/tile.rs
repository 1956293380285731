//! The register tile: the one loop in which a large product spends its time.

use std::hint::black_box;

use super::prefetch::Prefetcher;
use super::{Strided, Task};
use crate::Real;
use crate::simd::{FloatSimd, LINE_BYTES, MAX_LANES, Vector, enter, prefetch};

/// With [`FloatSimd::TILE_VECTORS`], this fills three quarters of the registers with sums.
pub(super) const TILE_ROWS: usize = 6;
const MAX_TILE_VECTORS: usize = 4;
/// In place of a number of rows that is known when compiling.
const ANY_ROWS: usize = 0;

/// Computes a strip of at most [`TILE_ROWS`] rows, in tiles that are `vectors` wide.
///
/// `task.b` is the first tile's panel of `b`, and each next one starts `panel_step` later.
///
/// # Safety
/// The task is valid but for `b`, whose panels are readable as `depth` rows of `vectors`
/// whole vectors. Only the last vector of the last tile may reach past `task.cols`.
#[inline(never)]
pub(super) unsafe fn strip<S: FloatSimd>(
    cpu: S,
    task: &Task<S::Scalar>,
    vectors: usize,
    panel_step: usize,
    prefetcher: &mut Prefetcher,
) {
    macro_rules! by_rows {
        ($task:ident, $vectors:literal: $($rows:literal)*) => {
            match $task.rows {
                $($rows => enter!(S, cpu, {
                    // SAFETY: the constants equal the sizes that the caller vouches for.
                    unsafe { tiles::<S, $rows, $vectors>(cpu, $task, panel_step, prefetcher, #[inline(always)] |_, _| ()) }
                }),)*
                _ => unreachable!("a strip has 1 to {TILE_ROWS} rows"),
            }
        };
    }
    // The constant conditions keep unused shapes from being compiled.
    macro_rules! by_shape {
        ($task:ident: $($rows:literal)*) => {
            if vectors == 1 {
                by_rows!($task, 1: $($rows)*)
            } else if vectors == 2 {
                by_rows!($task, 2: $($rows)*)
            } else if const { S::TILE_VECTORS < MAX_TILE_VECTORS } {
                unreachable!("a tile is at most TILE_VECTORS wide")
            } else if vectors == 3 {
                by_rows!($task, 3: $($rows)*)
            } else {
                by_rows!($task, 4: $($rows)*)
            }
        };
    }
    if const { S::UNROLLED } {
        by_shape!(task: 1 2 3 4 5 6);
    } else if matches!(task.rows, 1 | 2 | TILE_ROWS) {
        by_shape!(task: 1 2 6);
    } else {
        for rows in [0..2, 2..task.rows] {
            // SAFETY: some rows of a strip are a strip.
            unsafe {
                strip(
                    cpu,
                    &task.part(rows, 0..task.cols),
                    vectors,
                    panel_step,
                    prefetcher,
                )
            };
        }
    }
}

/// Computes a strip of whole tiles from `b` in place, and packs `b` into `to` on the way. The
/// arithmetic hides the cost of the copy.
///
/// # Safety
/// As for [`strip`], with [`TILE_ROWS`] rows and whole tiles, and `to` is writable for all of `b`.
#[inline(never)]
pub(super) unsafe fn packing_strip<S: FloatSimd>(
    cpu: S,
    task: &Task<S::Scalar>,
    to: *mut S::Scalar,
) {
    // SAFETY: the caller's terms are those of `packing_tiles`.
    unsafe {
        if const { S::TILE_VECTORS == MAX_TILE_VECTORS } {
            packing_tiles::<S, MAX_TILE_VECTORS>(cpu, task, to);
        } else {
            packing_tiles::<S, 2>(cpu, task, to);
        }
    }
}

/// # Safety
/// As for [`packing_strip`], with tiles of `VECTORS` vectors.
#[inline(always)]
unsafe fn packing_tiles<S: FloatSimd, const VECTORS: usize>(
    cpu: S,
    task: &Task<S::Scalar>,
    mut to: *mut S::Scalar,
) {
    enter!(S, cpu, {
        let (width, mut idle) = (VECTORS * S::LANES, Prefetcher::IDLE);
        // SAFETY: each row of each panel is copied once, to the next place in `to`.
        unsafe {
            tiles::<S, TILE_ROWS, VECTORS>(
                cpu,
                task,
                width,
                &mut idle,
                #[inline(always)]
                move |b, b_row| {
                    for (i, vector) in b_row.iter().enumerate() {
                        if (i * size_of::<Vector<S>>()).is_multiple_of(LINE_BYTES) {
                            // The same row of the next panel, from its end.
                            prefetch(b.wrapping_add((2 * VECTORS - i) * S::LANES - 1));
                        }
                        vector.store(to, S::LANES);
                        to = to.wrapping_add(S::LANES);
                    }
                },
            );
        }
    });
}

/// At each step of depth, `visit` gets where the panel's row starts, and that row.
///
/// # Safety
/// As for [`strip`], with `ROWS` rows and `VECTORS` vectors.
#[inline(always)]
unsafe fn tiles<S: FloatSimd, const ROWS: usize, const VECTORS: usize>(
    cpu: S,
    task: &Task<S::Scalar>,
    panel_step: usize,
    prefetcher: &mut Prefetcher,
    mut visit: impl FnMut(*const S::Scalar, &[Vector<S>; VECTORS]),
) {
    let zero = Vector::zero(cpu);
    // Two pointers and two offsets reach all rows. Opaque, so that each stays in a register: knowing
    // that they are multiples of one stride, the compiler adds them up again in the inner loop.
    let offsets = [
        0,
        black_box(task.a.row),
        black_box(task.a.row.wrapping_mul(2)),
    ];
    let starts = [task.a.start, black_box(task.a.at(3, 0))];
    let mut panel = task.b.start;
    let mut col = 0;
    while col < task.cols {
        prefetcher.advance(task.out.from(0, col + VECTORS * S::LANES - 1), ROWS);
        let mut sums = [[zero; VECTORS]; ROWS];
        let (mut a, mut b) = (starts, panel);
        let (a_step, b_step) = (task.a.col, task.b.row);
        for _ in 0..task.depth {
            let mut b_row = [zero; VECTORS];
            for (i, vector) in b_row.iter_mut().enumerate() {
                // SAFETY: a row of the panel holds `VECTORS` whole vectors.
                *vector = unsafe { zero.load(b.wrapping_add(i * S::LANES), S::LANES) };
            }
            for (row, sums) in sums.iter_mut().enumerate() {
                // SAFETY: `a` has `ROWS` rows, and has moved by less than its depth.
                let factor =
                    Vector::splat(cpu, unsafe { *a[row / 3].wrapping_add(offsets[row % 3]) });
                for i in 0..VECTORS {
                    sums[i] = factor.mul_add(b_row[i], sums[i]);
                }
            }
            visit(b, &b_row);
            a = [a[0].wrapping_add(a_step), a[1].wrapping_add(a_step)];
            b = b.wrapping_add(b_step);
        }
        // SAFETY: the task is valid, and only the last vector can reach past its columns.
        unsafe { write_tile(cpu, task, col, sums) };
        panel = panel.wrapping_add(panel_step);
        col += VECTORS * S::LANES;
    }
}

/// Writes the tile that starts at column `col`, with the epilogue.
///
/// # Safety
/// The task is valid and has `ROWS` rows. Every vector of the tile starts within its columns.
#[inline(always)]
unsafe fn write_tile<S: FloatSimd, const ROWS: usize, const VECTORS: usize>(
    cpu: S,
    task: &Task<S::Scalar>,
    col: usize,
    sums: [[Vector<S>; VECTORS]; ROWS],
) {
    // SAFETY: the caller vouches for the task. If its output's rows are not contiguous, it is transposed.
    unsafe {
        if task.out.col == 1 {
            write_rows(cpu, task, [0, col], sums);
        } else {
            let copy = sums;
            if const { S::UNROLLED } {
                write_transposed::<S, ROWS>(cpu, task, col, copy.as_flattened());
            } else {
                write_transposed::<S, ANY_ROWS>(cpu, task, col, copy.as_flattened());
            }
        }
    }
}

/// Writes `sums` from `(top, left)` on, with the epilogue, as far as the task has columns.
///
/// # Safety
/// The task is valid and has those rows and that column, and its output's rows are contiguous.
#[inline(always)]
pub(super) unsafe fn write_rows<S: FloatSimd, const ROWS: usize, const VECTORS: usize>(
    cpu: S,
    task: &Task<S::Scalar>,
    [top, left]: [usize; 2],
    mut sums: [[Vector<S>; VECTORS]; ROWS],
) {
    let (zero, out, bias) = (Vector::zero(cpu), task.out, task.bias);
    let (biased, accumulate) = (task.biased, task.accumulate);
    let (start, cols) = (out.at(top, left).cast_mut(), task.cols - left);
    let place = |row: usize, i: usize| start.wrapping_add(row * out.row + i * S::LANES);
    // SAFETY: unless the tile is ragged, a vector from each place on lies within a row of `out`, and of
    // the bias.
    unsafe {
        if cols < VECTORS * S::LANES {
            // Indexing the sums by a variable would keep them out of the registers everywhere.
            let copy = sums;
            let tile = copy.as_flattened();
            return if const { S::UNROLLED } {
                write_ragged(cpu, task, [top, left], tile, [ROWS, VECTORS])
            } else {
                call_write_ragged(cpu, task, [top, left], tile, [ROWS, VECTORS])
            };
        }
        if biased {
            for i in 0..VECTORS {
                let bias = bias_at(cpu, bias, left + i * S::LANES, S::LANES);
                for sums in &mut sums {
                    sums[i] = sums[i] + bias;
                }
            }
        }
        if accumulate {
            for (row, sums) in sums.iter_mut().enumerate() {
                for (i, sum) in sums.iter_mut().enumerate() {
                    *sum = *sum + zero.load(place(row, i), S::LANES);
                }
            }
        }
        for (row, sums) in sums.iter().enumerate() {
            for (i, sum) in sums.iter().enumerate() {
                sum.store(place(row, i), S::LANES);
            }
        }
    }
}

/// Writes a row-major `tile` that reaches past the task's columns.
///
/// # Safety
/// As for [`write_rows`].
#[inline(always)]
unsafe fn write_ragged<S: FloatSimd>(
    cpu: S,
    task: &Task<S::Scalar>,
    [top, left]: [usize; 2],
    tile: &[Vector<S>],
    [rows, vectors]: [usize; 2],
) {
    let Task {
        out,
        bias,
        biased,
        accumulate,
        cols,
        ..
    } = *task;
    let (start, cols) = (out.at(top, left).cast_mut(), cols - left);
    for i in 0..cols.div_ceil(S::LANES) {
        let count = cols - i * S::LANES;
        for row in 0..rows {
            let (mut sum, place) = (
                tile[row * vectors + i],
                start.wrapping_add(row * out.row + i * S::LANES),
            );
            // SAFETY: `count` elements from the place on lie within a row of `out`, and of the bias.
            unsafe {
                if biased {
                    sum = sum + bias_at(cpu, bias, left + i * S::LANES, count);
                }
                if accumulate {
                    sum = sum + Vector::zero(cpu).load(place, count);
                }
                sum.store(place, count);
            }
        }
    }
}

/// [`write_ragged`] as a call, so that tiles of all shapes share one copy of it.
///
/// # Safety
/// As for [`write_rows`].
#[inline(always)]
unsafe fn call_write_ragged<S: FloatSimd>(
    cpu: S,
    task: &Task<S::Scalar>,
    corner: [usize; 2],
    tile: &[Vector<S>],
    shape: [usize; 2],
) {
    // SAFETY: the terms are the same.
    enter!(S, cpu, unsafe {
        write_ragged(cpu, task, corner, tile, shape)
    });
}

/// The bias of `count` columns from `col` on.
///
/// # Safety
/// As for [`write_rows`], and the task is biased and has those columns.
#[inline(always)]
unsafe fn bias_at<S: FloatSimd>(
    cpu: S,
    bias: Strided<S::Scalar>,
    col: usize,
    count: usize,
) -> Vector<S> {
    // SAFETY: the caller vouches for the columns.
    unsafe {
        // A bias that varies by row belongs to a transposed task. That has one row here, since its
        // output's rows are contiguous.
        match bias.col {
            0 => Vector::splat(cpu, *bias.start),
            _ => Vector::zero(cpu).load(bias.start.add(col), count),
        }
    }
}

/// Writes a row-major tile of a transposed task, a square at a time.
///
/// # Safety
/// As for [`write_tile`], and the columns of the output and of the bias are contiguous.
#[inline(never)]
unsafe fn write_transposed<S: FloatSimd, const ROWS: usize>(
    cpu: S,
    task: &Task<S::Scalar>,
    first: usize,
    tile: &[Vector<S>],
) {
    enter!(S, cpu, {
        let rows = if ROWS == ANY_ROWS { task.rows } else { ROWS };
        let (task, zero, vectors) = (*task, Vector::zero(cpu), tile.len() / rows);
        for part in 0..rows.div_ceil(S::LANES) {
            let top = part * S::LANES;
            let count = S::LANES.min(rows - top);
            let mut bias = zero;
            if task.biased {
                // SAFETY: a transposed task's bias has a value per row.
                bias = unsafe { zero.load(task.bias.at(top, 0), count) };
            }
            for i in 0..vectors {
                let mut square = [zero; MAX_LANES];
                for (row, vector) in square[..count].iter_mut().enumerate() {
                    *vector = tile[(top + row) * vectors + i];
                }
                Vector::transpose(&mut square);
                let left = first + i * S::LANES;
                for (col, &(mut sum)) in square[..S::LANES].iter().enumerate() {
                    if left + col >= task.cols {
                        break;
                    }
                    let out = task.out.at(top, left + col).cast_mut();
                    if task.biased {
                        sum = sum + bias;
                    }
                    // SAFETY: these rows of this column lie within the task.
                    unsafe {
                        if task.accumulate {
                            sum = sum + zero.load(out, count);
                        }
                        sum.store(out, count);
                    }
                }
            }
        }
    });
}
