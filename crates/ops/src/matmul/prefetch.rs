//! Fetches what a product will pack or write next, a few cache lines per tile.
//!
//! Packing reads short runs far apart, which the processor does not foresee. Without this it would
//! wait for each, while the tiles that follow leave the memory bus idle.

use super::Strided;
use crate::simd::{LINE_BYTES, prefetch};

/// More requests at once would stall the tile.
const MAX_LINES_PER_TILE: usize = 24;

/// What the tiles of a block fetch.
pub(super) struct Prefetcher {
    /// If not set, nothing.
    pub active: bool,
    pub a: Lines,
    pub b: Lines,
}

impl Prefetcher {
    pub(super) const IDLE: Self = Self {
        active: false,
        a: Lines::NONE,
        b: Lines::NONE,
    };

    /// Fetches one tile's share of the operands, and `rows` rows of its output, which end at `last`.
    #[inline(always)]
    pub(super) fn advance<T>(&mut self, last: Strided<T>, rows: usize) {
        if self.active {
            self.a.advance();
            self.b.advance();
            (0..rows).for_each(|row| prefetch(last.at(row, 0)));
        }
    }
}

/// A cursor over the cache lines of a matrix. It never reads them, so they may lie anywhere.
#[derive(Clone, Copy)]
pub(super) struct Lines {
    /// The start of the current contiguous run.
    run: *const u8,
    /// All three in bytes.
    offset: usize,
    run_len: usize,
    run_step: usize,
    lines_left: usize,
    lines_per_tile: usize,
}

impl Lines {
    /// Fetches nothing.
    pub(super) const NONE: Self = Self {
        run: std::ptr::null(),
        offset: 0,
        run_len: 0,
        run_step: 0,
        lines_left: 0,
        lines_per_tile: 0,
    };

    /// Fetches `rows × cols` of `matrix` in the course of `tiles` tiles, if an axis is contiguous.
    #[inline(always)]
    pub(super) fn new<T>(matrix: Strided<T>, [rows, cols]: [usize; 2], tiles: usize) -> Self {
        let (runs, len, step) = match [matrix.row, matrix.col] {
            [step, 1] => (rows, cols, step),
            [1, step] => (cols, rows, step),
            _ => return Self::NONE,
        };
        let run_len = len * size_of::<T>();
        let lines = runs * run_len.div_ceil(LINE_BYTES);
        Self {
            // Each line is named by its last byte. The line before a run belongs to an earlier one.
            run: matrix
                .start
                .cast::<u8>()
                .wrapping_add(run_len.wrapping_sub(1) % LINE_BYTES),
            offset: 0,
            run_len,
            run_step: step.wrapping_mul(size_of::<T>()),
            lines_left: lines,
            lines_per_tile: lines.div_ceil(tiles.max(1)).min(MAX_LINES_PER_TILE),
        }
    }

    /// Fetches one tile's share.
    #[inline(always)]
    fn advance(&mut self) {
        if self.lines_left == 0 {
            return;
        }
        let lines = self.lines_per_tile.min(self.lines_left);
        let Self {
            mut run,
            mut offset,
            ..
        } = *self;
        for _ in 0..lines {
            prefetch(run.wrapping_add(offset));
            offset += LINE_BYTES;
            if offset >= self.run_len {
                (run, offset) = (run.wrapping_add(self.run_step), 0);
            }
        }
        (self.run, self.offset, self.lines_left) = (run, offset, self.lines_left - lines);
    }
}
