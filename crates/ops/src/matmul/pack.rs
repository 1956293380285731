//! Copies blocks of the operands into the order in which a tile reads them.

use super::Grid;
use super::tile::TILE_ROWS;
use crate::Element;
use crate::simd::{FloatBackend, MAX_LANES, Vector, prefetch};

/// Rows of `a` that are packed together, so that most of each cache line is used.
pub(super) const PACKED_ROWS: usize = 4 * TILE_ROWS;

/// Packs `depth × cols` of `b` into panels as wide as a tile, each row-major. The last panel
/// is only as many vectors wide as it needs, and is padded with zeros.
///
/// # Safety
/// `b` is readable as `depth × cols`, and `to` is writable for `depth` times `cols` rounded
/// up to whole vectors.
pub(super) unsafe fn pack_b<B: FloatBackend>(
    cpu: B,
    b: Grid<B::Scalar>,
    depth: usize,
    cols: usize,
    to: *mut B::Scalar,
) {
    cpu.enter(
        #[inline(always)]
        move || {
            let tile_cols = B::TILE_VECTORS * B::LANES;
            for col in (0..cols).step_by(B::LANES) {
                let first = col / tile_cols * tile_cols;
                let width = (cols - first).min(tile_cols).next_multiple_of(B::LANES);
                let to = Grid::new(to.wrapping_add(first * depth + col - first), [width, 1]);
                let count = (cols - col).min(B::LANES);
                // SAFETY: it reads columns below `cols`, and writes their places in the panels.
                unsafe { pack_vector(cpu, b.from(0, col), depth, count, to) };
            }
        },
    );
}

/// Packs `count` columns, at most one vector, with any strides.
///
/// # Safety
/// `b` is readable as `depth × count`, and `to` is writable as `depth × LANES`.
#[inline(always)]
unsafe fn pack_vector<B: FloatBackend>(
    cpu: B,
    b: Grid<B::Scalar>,
    depth: usize,
    count: usize,
    to: Grid<B::Scalar>,
) {
    let zero = Vector::zero(cpu);
    let mut row = 0;
    // SAFETY: rows stay below `depth` and columns below `count`; vectors are only loaded
    // along a contiguous axis.
    unsafe {
        if b.col == 1 {
            for row in 0..depth {
                zero.load(b.at(row, 0), count)
                    .store(to.at(row, 0).cast_mut(), B::LANES);
            }
            return;
        }
        while b.row == 1 && row + B::LANES <= depth {
            let mut square = [zero; MAX_LANES];
            for (col, vector) in square[..B::LANES].iter_mut().enumerate() {
                if col < count {
                    *vector = zero.load(b.at(row, col), B::LANES);
                    prefetch(b.at(row, col + B::LANES));
                }
            }
            Vector::transpose(&mut square);
            for (i, vector) in square[..B::LANES].iter().enumerate() {
                vector.store(to.at(row + i, 0).cast_mut(), B::LANES);
            }
            row += B::LANES;
        }
        for row in row..depth {
            let to = to.at(row, 0).cast_mut();
            zero.store(to, B::LANES);
            for col in 0..count {
                *to.wrapping_add(col) = *b.at(row, col);
            }
        }
    }
}

/// Packs `rows × depth` of `a` into strips of [`TILE_ROWS`] rows, each column-major.
///
/// # Safety
/// `a` is readable as `rows × depth`, and `to` is writable for `depth` times `rows` rounded
/// up to whole strips.
#[inline(never)]
pub(super) unsafe fn pack_a<T: Element>(a: Grid<T>, rows: usize, depth: usize, to: *mut T) {
    // SAFETY: the terms are the same. With constants, the usual case needs no inner loop.
    unsafe {
        match (a.row, rows) {
            (1, PACKED_ROWS) => pack_strips(a, PACKED_ROWS / TILE_ROWS, PACKED_ROWS, depth, to),
            (1, _) => pack_strips(a, rows / TILE_ROWS, rows, depth, to),
            _ => pack_strips(a, 0, rows, depth, to),
        }
    }
}

/// # Safety
/// As for [`pack_a`], and the columns of the first `whole` strips are contiguous.
#[inline(always)]
unsafe fn pack_strips<T: Element>(a: Grid<T>, whole: usize, rows: usize, depth: usize, to: *mut T) {
    for col in 0..depth {
        let place = |strip: usize| to.wrapping_add((strip * depth + col) * TILE_ROWS);
        // SAFETY: every element lies in `a`, and its place in a strip that the caller
        // vouches for; whole strips are contiguous in `a`.
        unsafe {
            for strip in 0..whole {
                *place(strip).cast() = *a.at(0, col).cast::<[T; TILE_ROWS]>().add(strip);
            }
            for row in whole * TILE_ROWS..rows {
                *place(row / TILE_ROWS).wrapping_add(row % TILE_ROWS) = *a.at(row, col);
            }
        }
    }
}
