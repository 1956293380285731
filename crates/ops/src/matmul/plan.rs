//! Chooses how to compute a product, from its shapes and strides alone.

use super::tile::TILE_ROWS;
use crate::simd::FloatBackend;

/// The most terms that a tile sums before it adds them to the output. A strip of `a` of
/// this depth stays in the first-level cache.
pub(super) const MAX_DEPTH: usize = 256;
/// The size of a packed block of `b` that many rows share: it stays in the second-level cache.
const BLOCK_BYTES: usize = 256 << 10;
/// The most packed bytes that lie on the stack instead of in the scratch.
pub(super) const STACK_BYTES: usize = 32 << 10;
/// Packed blocks start on a cache line.
pub(super) const ALIGNMENT: usize = 64;
/// A matrix of this size stays in the first-level cache, so packing it gains nothing.
const CACHED_BYTES: usize = 32 << 10;
/// Up to this many rows, `b` is read too few times to repay a copy.
const FEW_ROWS: usize = 2 * TILE_ROWS;
/// How many rows of a large unpacked `b` are read side by side: few enough for the prefetcher.
const STREAMS: usize = 8;
/// Up to this thickness, dot products beat packing.
const THIN: usize = 4;

#[derive(Clone, Copy)]
pub(super) struct Shape {
    pub rows: usize,
    pub depth: usize,
    pub cols: usize,
    /// Row and column strides.
    pub a: [usize; 2],
    pub b: [usize; 2],
}

pub(super) struct Plan {
    /// Whether `method` applies to the transposed task.
    pub transposed: bool,
    pub method: Method,
}

pub(super) enum Method {
    /// A dimension is 0.
    Empty,
    /// The rows of `a` and the columns of `b` are contiguous, and there are few columns.
    Dots,
    Blocked(Blocks),
}

#[derive(Clone, Copy)]
pub(super) struct Blocks {
    /// The rows in a block of `b`, from 1 to [`MAX_DEPTH`].
    pub depth: usize,
    /// The columns in a block of `b`: whole vectors.
    pub cols: usize,
    /// If not set, the rows of `b` are contiguous.
    pub pack_b: bool,
    pub pack_a: bool,
    /// The most columns of `b` that are packed at once: whole vectors.
    packed_cols: usize,
}

impl Blocks {
    /// The elements of scratch needed, with room to align them.
    #[inline(always)]
    pub(super) fn scratch<B: FloatBackend>(&self) -> usize {
        let size = size_of::<B::Scalar>();
        let packed = self.depth * self.packed_cols;
        if packed * size > STACK_BYTES {
            packed + ALIGNMENT / size
        } else {
            0
        }
    }
}

impl Plan {
    #[inline(always)]
    pub(super) fn new<B: FloatBackend>(shape: Shape) -> Self {
        let Shape {
            rows,
            depth,
            cols,
            a,
            b,
        } = shape;
        if rows == 0 || depth == 0 || cols == 0 {
            return Self {
                transposed: false,
                method: Method::Empty,
            };
        }
        if a[1] == 1 && b[0] == 1 && rows.min(cols) <= THIN && depth >= B::LANES {
            return Self {
                transposed: rows < cols,
                method: Method::Dots,
            };
        }
        let flipped = Shape {
            rows: cols,
            depth,
            cols: rows,
            a: [b[1], b[0]],
            b: [a[1], a[0]],
        };
        // The tiles of a transposed product are scattered, unless it has just one row.
        let transposed = flipped.cost::<B>(cols > 1) < shape.cost::<B>(false);
        let blocks = if transposed { flipped } else { shape }.blocks::<B>();
        Self {
            transposed,
            method: Method::Blocked(blocks),
        }
    }
}

impl Shape {
    /// A rough time per unit of depth, in vector multiply-adds.
    #[inline(always)]
    fn cost<B: FloatBackend>(&self, scattered: bool) -> f32 {
        let (rows, vectors) = (self.rows as f32, self.cols.div_ceil(B::LANES) as f32);
        let packing = match self.b {
            [_, 1] => 3.0,
            [1, _] => 12.0,
            _ => 3.0 * B::LANES as f32,
        };
        // One vector per row is bound by its loads, not by arithmetic.
        let mut cost = rows * vectors.max(1.5) + packing * vectors;
        if scattered {
            cost += 4.0 * rows * self.cols as f32 / self.depth.min(MAX_DEPTH) as f32;
        }
        cost
    }

    #[inline(always)]
    fn blocks<B: FloatBackend>(&self) -> Blocks {
        let size = size_of::<B::Scalar>();
        let tile_cols = B::TILE_VECTORS * B::LANES;
        let span = self.depth.saturating_mul(self.b[0].max(self.cols));
        let cached = span <= CACHED_BYTES / size;
        let pack_b = self.b[1] != 1 || !(cached || self.rows <= FEW_ROWS);

        let depth = if !pack_b && !cached && self.cols > 4 * tile_cols {
            self.depth.min(STREAMS * self.rows).min(MAX_DEPTH)
        } else if self.depth <= MAX_DEPTH {
            self.depth
        } else {
            // Equal blocks, since a shallow last one would be slow.
            self.depth.div_ceil(self.depth.div_ceil(MAX_DEPTH))
        };

        // A wide block saves passes over `a`, which only matters once that leaves the cache.
        let width = if !pack_b {
            BLOCK_BYTES / size / FEW_ROWS
        } else if self.rows.saturating_mul(depth * size) <= BLOCK_BYTES / 2 {
            STACK_BYTES / size / depth
        } else {
            BLOCK_BYTES / size / MAX_DEPTH
        };
        let width = (width / tile_cols).max(1) * tile_cols;
        let cols = self.cols.min(width).next_multiple_of(B::LANES);
        let pack_a = self.a[1] > 1
            && cols >= 4 * tile_cols
            && depth.saturating_mul(self.a[1]) > CACHED_BYTES / size / 2;
        let packed_cols = if pack_b {
            cols
        } else if self.cols.is_multiple_of(B::LANES) {
            0
        } else {
            (self.cols % tile_cols).next_multiple_of(B::LANES)
        };
        Blocks {
            depth,
            cols,
            pack_b,
            pack_a,
            packed_cols,
        }
    }
}
