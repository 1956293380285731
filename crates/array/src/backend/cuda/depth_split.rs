//! Fills the chip with a product of few tiles, by giving each block only a share of the depth.
//!
//! The parts' results are added in a fixed order, and their number depends only on the shapes.

use ndspace_arena::Result;
use ndspace_ops::{DType, Reduce};

use super::{Address, Cuda, Lanes, reduce::reduce_parts, target};
use crate::backend::{ScratchSize, ScratchView};

/// The rows of a block's tile: `ROWS` in `product.cuh`.
pub(super) const TILE_ROWS: usize = 64;
/// Its columns in `matmul.cu` and `conv.cu`.
pub(super) const TILE_COLS: usize = 128;

/// This many blocks fill any GPU. A split aims at up to twice as many.
const ENOUGH_BLOCKS: usize = 256;
/// The most elements that the parts' results may take together.
const MOST_PARTIALS: usize = 2 * ENOUGH_BLOCKS * TILE_ROWS * TILE_COLS;

#[derive(Clone, Copy)]
pub(super) struct DepthSplit {
    pub(super) parts: usize,
    /// The depth of each part but the last.
    pub(super) share: usize,
    /// The elements of one result.
    pub(super) len: usize,
}

impl DepthSplit {
    /// For `len` sums over `depth`, which take `blocks` if they are not split.
    pub(super) fn new(blocks: usize, len: usize, depth: usize, least_share: usize) -> Self {
        let most = (depth / least_share).min(MOST_PARTIALS / len.max(1));
        // A few short sums are over before the launch that would add up their parts.
        let is_brief = most < 4 && blocks < ENOUGH_BLOCKS / 4;
        let parts = match blocks {
            1..ENOUGH_BLOCKS if !is_brief => (2 * ENOUGH_BLOCKS / blocks).min(most).max(1),
            _ => 1,
        };
        let share = depth.max(1).div_ceil(parts).next_multiple_of(TILE_ROWS);
        let parts = depth.max(1).div_ceil(share);
        Self { parts, share, len }
    }

    /// Room for the parts' results, if there are several.
    pub(super) fn scratch(&self, dtype: DType) -> ScratchSize {
        let len = match self.parts {
            1 => 0,
            parts => parts * self.len,
        };
        ScratchSize { dtype, len }
    }

    /// Has `write_parts` write the parts' results one after another, and leaves their sum at `out`.
    pub(super) fn sum(
        &self,
        cuda: Cuda,
        out: Address,
        scratch: ScratchView<'_>,
        write_parts: impl FnOnce(Address) -> Result<()>,
    ) -> Result<()> {
        let Some(room) = scratch.0 else {
            return write_parts(out);
        };
        let (dtype, partials) = (room.dtype(), target(room));
        write_parts(partials)?;
        let dims = [1, self.parts, self.len];
        reduce_parts(cuda, Reduce::Sum, dtype, &Lanes::whole(dims), partials, out)
    }
}
