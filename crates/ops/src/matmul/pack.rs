//! Copies blocks of the operands into the order in which a tile reads them.

use super::Strided;
use super::tile::TILE_ROWS;
use crate::Element;
use crate::simd::{FloatSimd, MAX_LANES, Vector, enter, prefetch};

/// Rows of `a` that are packed together, so that most of each cache line is used.
pub(super) const PACKED_ROWS: usize = 4 * TILE_ROWS;

/// Packs `depth × cols` of `b` into panels as wide as a tile, each row-major. The last panel
/// is only as many vectors wide as it needs, and is padded with zeros. 16-bit floats are widened.
///
/// # Safety
/// `b` is readable as `depth × cols`, and `to` is writable for `depth` times `cols` rounded
/// up to whole vectors.
pub(super) unsafe fn pack_b<S: FloatSimd, B: Element>(
    cpu: S,
    b: Strided<B>,
    depth: usize,
    cols: usize,
    to: *mut S::Scalar,
) {
    enter!(S, cpu, {
        let tile_cols = S::TILE_VECTORS * S::LANES;
        let mut done = 0;
        // Rows of the lanes' own type are mostly packed by the first strip that reads them.
        if const { size_of::<B>() == 2 } && b.col == 1 {
            done = cols / tile_cols * tile_cols;
            for row in 0..depth {
                for panel in 0..cols / tile_cols {
                    for i in 0..S::TILE_VECTORS {
                        let (first, col) = (panel * tile_cols, i * S::LANES);
                        let to = to.wrapping_add(first * depth + row * tile_cols + col);
                        // SAFETY: it reads a vector of a whole panel, and writes its place there.
                        unsafe {
                            Vector::load_widened(cpu, b.at(row, first + col), S::LANES)
                                .store(to, S::LANES);
                        }
                    }
                }
            }
        }
        for col in (done..cols).step_by(S::LANES) {
            let first = col / tile_cols * tile_cols;
            let width = (cols - first).min(tile_cols).next_multiple_of(S::LANES);
            let to = Strided::new(to.wrapping_add(first * depth + col - first), [width, 1]);
            let count = (cols - col).min(S::LANES);
            // SAFETY: it reads columns below `cols`, and writes their places in the panels.
            unsafe { pack_vector(cpu, b.from(0, col), depth, count, to) };
        }
    });
}

/// Copies `rows × cols` of `from` to the rows of `to`, and pads each with zeros to `width`.
///
/// # Safety
/// `from` is readable as `rows × cols`, and `to` is writable as `rows × width`, with contiguous rows.
/// `width` is whole vectors.
pub(super) unsafe fn pack_rows<S: FloatSimd>(
    cpu: S,
    from: Strided<S::Scalar>,
    [rows, cols, width]: [usize; 3],
    to: Strided<S::Scalar>,
) {
    enter!(S, cpu, {
        let (zero, mut col) = (Vector::zero(cpu), 0);
        // SAFETY: it reads columns below `cols`, and writes those below `width`.
        unsafe {
            // Row by row where it can, which reads each cache line once.
            if from.col == 1 {
                col = cols / S::LANES * S::LANES;
                for row in 0..rows {
                    for first in (0..cols / S::LANES).map(|i| i * S::LANES) {
                        zero.load(from.start.add(row * from.row + first), S::LANES)
                            .store(to.start.add(row * to.row + first).cast_mut(), S::LANES);
                    }
                }
            }
            while col < width {
                let count = cols.saturating_sub(col).min(S::LANES);
                if count == 0 {
                    for row in 0..rows {
                        zero.store(to.at(row, col).cast_mut(), S::LANES);
                    }
                } else {
                    pack_vector(cpu, from.from(0, col), rows, count, to.from(0, col));
                }
                col += S::LANES;
            }
        }
    });
}

/// Packs `count` columns, at most one vector, with any strides.
///
/// # Safety
/// `b` is readable as `depth × count`, and `to` is writable as `depth × LANES`.
#[inline(always)]
unsafe fn pack_vector<S: FloatSimd, B: Element>(
    cpu: S,
    b: Strided<B>,
    depth: usize,
    count: usize,
    to: Strided<S::Scalar>,
) {
    let zero = Vector::zero(cpu);
    let mut row = 0;
    // SAFETY: rows stay below `depth` and columns below `count`; vectors are only loaded
    // along a contiguous axis.
    unsafe {
        if b.col == 1 {
            for row in 0..depth {
                Vector::load_widened(cpu, b.at(row, 0), count)
                    .store(to.at(row, 0).cast_mut(), S::LANES);
            }
            return;
        }
        while b.row == 1 && row + S::LANES <= depth {
            let mut square = [zero; MAX_LANES];
            for (col, vector) in square[..S::LANES].iter_mut().enumerate() {
                if col < count {
                    *vector = Vector::load_widened(cpu, b.at(row, col), S::LANES);
                    prefetch(b.at(row, col + S::LANES));
                }
            }
            Vector::transpose(&mut square);
            for (i, vector) in square[..S::LANES].iter().enumerate() {
                vector.store(to.at(row + i, 0).cast_mut(), S::LANES);
            }
            row += S::LANES;
        }
        for row in row..depth {
            let to = to.at(row, 0).cast_mut();
            zero.store(to, S::LANES);
            for col in 0..count {
                *to.wrapping_add(col) = (*b.at(row, col)).cast();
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
pub(super) unsafe fn pack_a<T: Element>(a: Strided<T>, rows: usize, depth: usize, to: *mut T) {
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
unsafe fn pack_strips<T: Element>(
    a: Strided<T>,
    whole: usize,
    rows: usize,
    depth: usize,
    to: *mut T,
) {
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
