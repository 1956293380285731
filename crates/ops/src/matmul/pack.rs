//! Copies blocks of the operands into the order in which a tile reads them.

use super::Grid;
use super::tile::TILE_ROWS;
use crate::Element;
use crate::simd::{FloatBackend, MAX_LANES, Vector};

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
            let mut col = 0;
            // SAFETY: each branch reads columns below `cols`, and writes their places in the panels.
            unsafe {
                if b.col == 1 {
                    col = cols / tile_cols * tile_cols;
                    copy_panels(cpu, b, depth, col, to);
                }
                while col < cols {
                    let first = col / tile_cols * tile_cols;
                    let width = (cols - first).min(tile_cols).next_multiple_of(B::LANES);
                    let to = Grid::new(to.wrapping_add(first * depth + col - first), [width, 1]);
                    pack_vector(cpu, b.from(0, col), depth, (cols - col).min(B::LANES), to);
                    col += B::LANES;
                }
            }
        },
    );
}

/// Copies whole panels of a `b` with contiguous rows, in the order that it lies in memory.
///
/// # Safety
/// As for [`pack_b`], and `cols` is a multiple of the tile's width.
#[inline(always)]
unsafe fn copy_panels<B: FloatBackend>(
    cpu: B,
    b: Grid<B::Scalar>,
    depth: usize,
    cols: usize,
    to: *mut B::Scalar,
) {
    /// Rows copied together. Panels lie a power of two apart, so that writing only a little
    /// to each in turn would evict their lines.
    const ROWS: usize = 8;
    let (zero, tile_cols) = (Vector::zero(cpu), B::TILE_VECTORS * B::LANES);
    for first in (0..depth).step_by(ROWS) {
        for panel in 0..cols / tile_cols {
            for row in first..depth.min(first + ROWS) {
                let from = b.at(row, panel * tile_cols);
                let to = to.wrapping_add((panel * depth + row) * tile_cols);
                for i in 0..B::TILE_VECTORS {
                    // SAFETY: a whole vector of this panel's row, on both sides.
                    unsafe {
                        zero.load(from.wrapping_add(i * B::LANES), B::LANES)
                            .store(to.wrapping_add(i * B::LANES), B::LANES);
                    }
                }
            }
        }
    }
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
    let whole = if a.row == 1 { rows / TILE_ROWS } else { 0 };
    for col in 0..depth {
        let place = |strip: usize| to.wrapping_add((strip * depth + col) * TILE_ROWS);
        // SAFETY: every element lies in `a`, and its place in a strip that the caller
        // vouches for; whole strips are contiguous in `a`.
        unsafe {
            for strip in 0..whole {
                *place(strip).cast() = *a.at(strip * TILE_ROWS, col).cast::<[T; TILE_ROWS]>();
            }
            for row in whole * TILE_ROWS..rows {
                *place(row / TILE_ROWS).wrapping_add(row % TILE_ROWS) = *a.at(row, col);
            }
        }
    }
}
