//! The register tile: the one loop in which a large product spends its time.

use std::array;
use std::hint::black_box;

use super::Task;
use crate::simd::{FloatBackend, Vector};
use crate::{Float, Real};

/// With [`FloatBackend::TILE_VECTORS`], this fills three quarters of the registers with sums.
pub(super) const TILE_ROWS: usize = 6;
const MAX_TILE_VECTORS: usize = 4;

/// Computes a strip of at most [`TILE_ROWS`] rows, in tiles that are `vectors` wide.
///
/// `task.b` is the first tile's panel of `b`, and each next one starts `panel_step` later.
///
/// # Safety
/// The task is valid but for `b`, whose panels are readable as `depth` rows of `vectors`
/// whole vectors. Only the last vector of the last tile may reach past `task.cols`.
#[inline(never)]
pub(super) unsafe fn strip<B: FloatBackend>(
    cpu: B,
    task: &Task<B::Scalar>,
    vectors: usize,
    panel_step: usize,
) {
    macro_rules! by_rows {
        ($vectors:literal: $($rows:literal)*) => {
            match task.rows {
                $($rows => cpu.enter(#[inline(always)] move || {
                    // SAFETY: the constants equal the sizes that the caller vouches for.
                    unsafe { tiles::<B, $rows, $vectors>(cpu, task, panel_step) }
                }),)*
                _ => unreachable!("a strip has 1 to {TILE_ROWS} rows"),
            }
        };
    }
    // The constant conditions keep unused widths from being compiled.
    if vectors == 1 {
        by_rows!(1: 1 2 3 4 5 6);
    } else if vectors == 2 {
        by_rows!(2: 1 2 3 4 5 6);
    } else if const { B::TILE_VECTORS == MAX_TILE_VECTORS } {
        if vectors == 3 {
            by_rows!(3: 1 2 3 4 5 6);
        } else {
            by_rows!(4: 1 2 3 4 5 6);
        }
    } else {
        unreachable!("a tile is at most TILE_VECTORS wide");
    }
}

/// # Safety
/// As for [`strip`], with `ROWS` rows and `VECTORS` vectors.
#[inline(always)]
unsafe fn tiles<B: FloatBackend, const ROWS: usize, const VECTORS: usize>(
    cpu: B,
    task: &Task<B::Scalar>,
    panel_step: usize,
) {
    let zero = Vector::zero(cpu);
    // Opaque, so that each stays in a register. Knowing that they are multiples of one stride,
    // the compiler adds them up again in every turn of the inner loop.
    let offsets: [usize; ROWS] = array::from_fn(|row| black_box(row.wrapping_mul(task.a.row)));
    let mut panel = task.b.start;
    let mut col = 0;
    while col < task.cols {
        let mut sums = [[zero; VECTORS]; ROWS];
        let (mut a, mut b) = (task.a.start, panel);
        for _ in 0..task.depth {
            let mut b_row = [zero; VECTORS];
            for (i, vector) in b_row.iter_mut().enumerate() {
                // SAFETY: a row of the panel holds `VECTORS` whole vectors.
                *vector = unsafe { zero.load(b.wrapping_add(i * B::LANES), B::LANES) };
            }
            for (row, sums) in sums.iter_mut().enumerate() {
                // SAFETY: `a` has `ROWS` rows, and has moved by less than its depth.
                let factor = Vector::splat(cpu, unsafe { *a.wrapping_add(offsets[row]) });
                for i in 0..VECTORS {
                    sums[i] = factor.mul_add(b_row[i], sums[i]);
                }
            }
            a = a.wrapping_add(task.a.col);
            b = b.wrapping_add(task.b.row);
        }
        // SAFETY: the task is valid, and only the last vector can reach past its columns.
        unsafe { write_tile(cpu, task, col, sums) };
        panel = panel.wrapping_add(panel_step);
        col += VECTORS * B::LANES;
    }
}

/// Writes the tile that starts at column `col`, with the epilogue.
///
/// # Safety
/// The task is valid and has `ROWS` rows. Every vector of the tile starts within its columns.
#[inline(always)]
unsafe fn write_tile<B: FloatBackend, const ROWS: usize, const VECTORS: usize>(
    cpu: B,
    task: &Task<B::Scalar>,
    col: usize,
    mut sums: [[Vector<B>; VECTORS]; ROWS],
) {
    let zero = Vector::zero(cpu);
    let Task {
        out,
        cols,
        accumulate,
        bias,
        biased,
        ..
    } = *task;
    if out.col != 1 {
        let copy = sums;
        // SAFETY: a vector is an array of `LANES` scalars, so the tile is a row-major matrix.
        return unsafe { scatter::<_, ROWS>(task, col, copy.as_ptr().cast(), VECTORS * B::LANES) };
    }
    for i in 0..VECTORS {
        let col = col + i * B::LANES;
        let count = if i + 1 < VECTORS {
            B::LANES
        } else {
            cols - col
        };
        // SAFETY: `count` elements from `col` on lie within each row of `out`, which is
        // contiguous, and of the bias, if that is.
        unsafe {
            if biased {
                // A bias that varies by row belongs to a transposed task. That has one row
                // here, since its output's rows are contiguous.
                let bias = match bias.col {
                    0 => Vector::splat(cpu, *bias.start),
                    _ => zero.load(bias.at(0, col), count),
                };
                for sums in &mut sums {
                    sums[i] = sums[i] + bias;
                }
            }
            if accumulate {
                for (row, sums) in sums.iter_mut().enumerate() {
                    sums[i] = sums[i] + zero.load(out.at(row, col), count);
                }
            }
            for (row, sums) in sums.iter().enumerate() {
                sums[i].store(out.at(row, col).cast_mut(), count);
            }
        }
    }
}

/// Writes a tile element by element.
///
/// # Safety
/// The task is valid and has `ROWS` rows, and `tile` is readable as `ROWS × width`.
#[inline(never)]
unsafe fn scatter<T: Float, const ROWS: usize>(
    task: &Task<T>,
    first: usize,
    tile: *const T,
    width: usize,
) {
    let task = *task;
    for col in 0..width.min(task.cols - first) {
        for row in 0..ROWS {
            // SAFETY: the element lies within both the tile and the task.
            unsafe { task.put(row, first + col, *tile.wrapping_add(row * width + col)) };
        }
    }
}
