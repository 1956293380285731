//! Chooses how to compute a product, from its shapes and strides alone.

use super::few_rows::MAX_ROWS;
use super::tile::TILE_ROWS;
use crate::simd::{FloatScalar, FloatSimd, MAX_LANES};

/// The length of a row in a strip of `a`, so that the strip stays in the first-level cache.
const DEPTH_BYTES: usize = 2 << 10;
/// The most columns in a strip of `a` whose rows are not contiguous.
pub(super) const MAX_STRIDED_DEPTH: usize = 256;
/// The size of the largest packed block of `b`, which stays in the second-level cache.
pub(super) const BLOCK_BYTES: usize = 256 << 10;
/// The most packed bytes that lie on the stack instead of in the scratch.
pub(super) const STACK_BYTES: usize = 32 << 10;
/// Packed blocks start on a cache line.
pub(super) const ALIGNMENT: usize = 64;
/// A matrix of this size stays in the first-level cache, so packing it gains nothing.
const CACHED_BYTES: usize = 32 << 10;
/// Above this size, a `b` that is read once comes from beyond the second-level cache.
const UNCACHED_BYTES: usize = 1 << 20;
/// With a shorter side of `b` for each row of `a`, tiles beat the methods for few rows.
const SIDE_PER_ROW: usize = 32;
/// Up to this many rows, `b` is read too few times to repay a copy.
const FEW_ROWS: usize = 2 * TILE_ROWS;
/// How many rows of a large unpacked `b` are read side by side: few enough for the prefetcher.
const STREAMS: usize = 8;
/// The widest block of an unpacked `b`.
const MAX_UNPACKED_COLS: usize = 4096;
/// From this depth on, a tile lasts long enough to hide a wait for memory.
const LONG_TILE: usize = 128;
/// Up to this thickness, dot products beat packing.
const THIN: usize = 4;
/// Up to this many vector multiply-adds, a plain loop beats tiles.
const TINY: usize = 64;

#[derive(Clone, Copy)]
pub(super) struct ProductShape {
    pub rows: usize,
    pub depth: usize,
    pub cols: usize,
    /// Row and column strides.
    pub a: [usize; 2],
    pub b: [usize; 2],
    /// Whether `b` is in 16 bits. Then the task is not transposed, and no tile reads `b` in place.
    pub widened: bool,
}

pub(super) struct MatmulPlan {
    /// Whether `method` applies to the transposed task.
    pub transposed: bool,
    pub method: MatmulMethod,
}

pub(super) enum MatmulMethod {
    /// A dimension is 0.
    Empty,
    /// The rows of `a` and the columns of `b` are contiguous, and there are few columns.
    Dots,
    /// There are few rows, which are contiguous, as the columns of a large `b` are.
    FewDots,
    /// There are few rows, and those of a large `b` are contiguous.
    FewSums,
    /// The rows of `b` and of the output are contiguous, and there is little to do.
    Tiny,
    /// The rows or the columns of `b` are contiguous, and `a` is largely zeros. Only the values can show this.
    Sparse,
    Blocked(Blocks),
}

#[derive(Clone, Copy)]
pub(super) struct Blocks {
    /// The rows in a block of `b`, which a tile sums before it adds to the output.
    pub depth: usize,
    /// The columns in a block of `b`: whole vectors.
    pub cols: usize,
    /// If not set, the rows of `b` are contiguous.
    pub pack_b: bool,
    /// If set, `depth` is at most [`MAX_STRIDED_DEPTH`].
    pub pack_a: bool,
    /// Whether to ask for operands and output before they are needed.
    pub prefetch: bool,
    /// Whether a block takes its rows from all over `b`, so that successive blocks read it in a few
    /// long runs, which the prefetcher can follow. If set, `pack_b` is not.
    pub strided_depth: bool,
    /// The most columns of `b` that are packed at once: whole vectors.
    packed_cols: usize,
}

impl Blocks {
    /// The elements of scratch needed, with room to align them.
    #[inline(always)]
    pub(super) fn scratch<S: FloatSimd>(&self) -> usize {
        let size = size_of::<S::Scalar>();
        let packed = self.depth * self.packed_cols;
        if packed * size > STACK_BYTES {
            packed + ALIGNMENT / size
        } else {
            0
        }
    }
}

/// Whether no plan needs scratch for a product of this depth, and of no longer a side. It spares
/// small products the making of a plan to find that out.
#[inline(always)]
pub(super) fn fits_the_stack<T>(side: usize, depth: usize) -> bool {
    let packed = side.saturating_add(MAX_LANES).saturating_mul(depth);
    packed <= STACK_BYTES / size_of::<T>()
}

impl MatmulPlan {
    #[inline(always)]
    pub(super) fn new<S: FloatSimd>(shape: ProductShape) -> Self {
        let ProductShape {
            rows,
            depth,
            cols,
            a,
            b,
            widened,
        } = shape;
        if rows == 0 || depth == 0 || cols == 0 {
            return Self {
                transposed: false,
                method: MatmulMethod::Empty,
            };
        }
        let for_widened = || widened.then(|| MatmulMethod::Blocked(shape.blocks::<S>()));
        if let Some(method) = shape.few_rows::<S>().or_else(for_widened) {
            return Self {
                transposed: false,
                method,
            };
        }
        if a[1] == 1 && b[0] == 1 && rows.min(cols) <= THIN && depth >= S::LANES {
            return Self {
                transposed: rows < cols,
                method: MatmulMethod::Dots,
            };
        }
        let flipped = ProductShape {
            rows: cols,
            depth,
            cols: rows,
            a: [b[1], b[0]],
            b: [a[1], a[0]],
            widened,
        };
        // A single column is computed as a row.
        let (direct, transposed) = if cols == 1 {
            (flipped, true)
        } else {
            (shape, false)
        };
        let vectors = direct.cols.div_ceil(S::LANES).saturating_mul(direct.rows);
        if direct.b[1] == 1 && vectors.saturating_mul(depth) <= TINY {
            return Self {
                transposed,
                method: MatmulMethod::Tiny,
            };
        }
        let already_best = b[1] == 1 && cols >= rows;
        // The tiles of a transposed product are scattered, unless it has just one row.
        let transposed = !already_best && flipped.cost::<S>(cols > 1) < shape.cost::<S>(false);
        let blocks = if transposed { flipped } else { shape }.blocks::<S>();
        Self {
            transposed,
            method: MatmulMethod::Blocked(blocks),
        }
    }
}

impl ProductShape {
    /// The method for a few rows against a `b` that is read from memory, or has to be widened.
    #[inline(always)]
    fn few_rows<S: FloatSimd>(&self) -> Option<MatmulMethod> {
        let (rows, size) = (self.rows, size_of::<S::Scalar>());
        // One row of `f32` is as fast through `Dots` and the tiles.
        let large = rows > 1 && self.depth.saturating_mul(self.cols) > UNCACHED_BYTES / size;
        if !(S::Scalar::IS_SINGLE && rows <= MAX_ROWS && (large || self.widened))
            || self.depth.min(self.cols) < SIDE_PER_ROW * rows
        {
            return None;
        }
        match (self.a, self.b) {
            ([_, 1], [1, _]) => Some(MatmulMethod::FewDots),
            (_, [_, 1]) => Some(MatmulMethod::FewSums),
            _ => None,
        }
    }

    #[inline(always)]
    fn max_depth<S: FloatSimd>(&self) -> usize {
        if self.a[1] > 1 {
            MAX_STRIDED_DEPTH
        } else {
            DEPTH_BYTES / size_of::<S::Scalar>()
        }
    }

    /// A rough time for one block of depth, in halves of a vector multiply-add.
    #[inline(always)]
    fn cost<S: FloatSimd>(&self, scattered: bool) -> u64 {
        // Past these sizes the comparison no longer changes, and below them nothing overflows.
        let [rows, cols] = [self.rows.min(1 << 24) as u64, self.cols.min(1 << 24) as u64];
        let depth = self.depth.min(MAX_STRIDED_DEPTH) as u64;
        let vectors = cols.div_ceil(S::LANES as u64);
        let packing = match self.b {
            [_, 1] => 2,
            [1, _] => 24,
            _ => 6 * S::LANES as u64,
        };
        // A tile of one vector per row is bound by its loads, not by arithmetic.
        let arithmetic = rows * (2 * vectors).max(3);
        depth * (arithmetic + packing * vectors) + if scattered { 3 * rows * cols } else { 0 }
    }

    #[inline(always)]
    fn blocks<S: FloatSimd>(&self) -> Blocks {
        let size = size_of::<S::Scalar>();
        let tile_cols = S::TILE_VECTORS * S::LANES;
        let b_bytes = self
            .depth
            .saturating_mul(self.b[0].max(self.cols))
            .saturating_mul(size);
        let cached = b_bytes <= CACHED_BYTES;
        let pack_b = self.widened || self.b[1] != 1 || !(cached || self.rows <= FEW_ROWS);

        let streamed = !pack_b && !cached && self.cols > 4 * tile_cols;
        // With more rows, the runs would be too many, and evict each other.
        let strided_depth = streamed && self.rows == 1;
        let max_depth = if streamed {
            STREAMS * self.rows
        } else {
            self.max_depth::<S>()
        };
        let depth = equal_parts(self.depth, max_depth);

        let padded_cols = self.cols.min(usize::MAX / 2).next_multiple_of(S::LANES);
        let (cols, packed_cols) = if pack_b {
            let budget = self.block_bytes(depth * size, b_bytes) / size;
            let cols = if padded_cols.saturating_mul(depth) <= budget {
                padded_cols
            } else {
                let panels = (budget / tile_cols / depth).max(1);
                padded_cols.min(equal_parts(padded_cols.div_ceil(tile_cols), panels) * tile_cols)
            };
            (cols, cols)
        } else {
            let ragged = !self.cols.is_multiple_of(S::LANES);
            let edge = if ragged {
                (self.cols % tile_cols).next_multiple_of(S::LANES)
            } else {
                0
            };
            // The output's rows are read again for each block of depth, so they must stay cached.
            (padded_cols.min(MAX_UNPACKED_COLS), edge)
        };

        // Columns of `a` that lie far apart evict each other before the next tile reads them.
        let pack_a = self.a[1] > 1
            && cols > 2 * tile_cols
            && depth.saturating_mul(self.a[1]) > CACHED_BYTES / size / 2;
        let elements = (self
            .rows
            .saturating_mul(self.depth.saturating_add(self.cols)))
        .saturating_add(self.depth.saturating_mul(self.cols));
        let prefetch = depth >= LONG_TILE && elements > 2 * BLOCK_BYTES / size;
        Blocks {
            prefetch,
            depth,
            cols,
            pack_b,
            pack_a,
            strided_depth,
            packed_cols,
        }
    }

    /// How much of `b` to pack at once. More costs scratch, but saves passes over `a` and
    /// reads longer runs of `b`.
    #[inline(always)]
    fn block_bytes(&self, depth_bytes: usize, b_bytes: usize) -> usize {
        if self.rows.saturating_mul(depth_bytes) > BLOCK_BYTES / 2 {
            BLOCK_BYTES
        } else if self.a[1] > 1 || (self.b[1] == 1 && b_bytes > 4 * BLOCK_BYTES) {
            BLOCK_BYTES / 2
        } else {
            STACK_BYTES
        }
    }
}

/// The size of the fewest equal parts of at most `max` that cover `total`. A small last
/// part would be slow.
#[inline(always)]
fn equal_parts(total: usize, max: usize) -> usize {
    if total <= max {
        total
    } else {
        total.div_ceil(total.div_ceil(max))
    }
}
