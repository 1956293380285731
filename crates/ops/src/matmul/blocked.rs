//! Cuts a product into blocks that fit the caches.
//!
//! A block of `b` stays in cache while strips of `a` pass over it. Each strip is read from
//! the first-level cache for all its tiles, so `a` needs no packing if its rows are contiguous.

use std::mem::MaybeUninit;

use super::pack::{pack_a, pack_b};
use super::plan::{ALIGNMENT, Blocks, MAX_STRIDED_DEPTH, STACK_BYTES};
use super::tile::{TILE_ROWS, strip};
use super::{Grid, Task};
use crate::simd::FloatBackend;

/// Rows of `a` that are packed together, so that most of each cache line is used.
const PACKED_ROWS: usize = 4 * TILE_ROWS;

#[repr(C, align(64))]
struct StackBlock([u8; STACK_BYTES]);

/// A block of `b`, as the tiles read it.
struct Panels<T> {
    /// The first of the panels that are as wide as a tile.
    whole: Grid<T>,
    /// The distance between those.
    step: usize,
    /// Their columns together.
    whole_cols: usize,
    /// The panel with the remaining columns.
    edge: Grid<T>,
}

/// # Safety
/// The task is valid and not empty, and `blocks` was planned for it.
#[inline(never)]
pub(super) unsafe fn run<B: FloatBackend>(
    cpu: B,
    task: &Task<B::Scalar>,
    blocks: &Blocks,
    scratch: &mut [MaybeUninit<B::Scalar>],
) {
    let mut stack = MaybeUninit::<StackBlock>::uninit();
    let needed = blocks.scratch::<B>();
    assert!(
        scratch.len() >= needed,
        "matmul: {needed} elements of scratch are needed, but {} were given",
        scratch.len()
    );
    let buffer: *mut B::Scalar = if needed == 0 {
        stack.as_mut_ptr().cast()
    } else {
        let skip = scratch.as_ptr().addr().wrapping_neg() % ALIGNMENT / size_of::<B::Scalar>();
        scratch[skip..].as_mut_ptr().cast()
    };

    let mut done = 0;
    while done < task.depth {
        let depth = blocks.depth.min(task.depth - done);
        let mut col = 0;
        while col < task.cols {
            let block = Task {
                rows: task.rows,
                depth,
                cols: blocks.cols.min(task.cols - col),
                a: task.a.from(0, done),
                b: task.b.from(done, col),
                out: task.out.from(0, col),
                bias: task.bias.from(0, col),
                biased: task.biased && done == 0,
                accumulate: task.accumulate || done > 0,
            };
            // SAFETY: a block of a valid task is valid, since the first pass in depth
            // initialises the output. The plan has sized the buffer for what is packed.
            unsafe {
                let panels = panels(cpu, &block, blocks.pack_b, buffer);
                if blocks.pack_a {
                    packed_strips(cpu, &block, &panels);
                } else {
                    strips(cpu, &block, &panels);
                }
            }
            col += block.cols;
        }
        done += depth;
    }
}

/// Packs the block of `b`, or else only an edge that does not fill its last vector.
///
/// # Safety
/// The block is valid, `buffer` has room for what is packed, and the rows of `b` are
/// contiguous unless `pack` is set.
#[inline(always)]
unsafe fn panels<B: FloatBackend>(
    cpu: B,
    block: &Task<B::Scalar>,
    pack: bool,
    buffer: *mut B::Scalar,
) -> Panels<B::Scalar> {
    let Task { b, depth, cols, .. } = *block;
    let tile_cols = B::TILE_VECTORS * B::LANES;
    let whole_cols = cols / tile_cols * tile_cols;
    let edge_strides = [(cols - whole_cols).next_multiple_of(B::LANES), 1];
    if pack {
        // SAFETY: the caller vouches for the block and the buffer.
        unsafe { pack_b(cpu, b, depth, cols, buffer) };
        return Panels {
            whole: Grid::new(buffer, [tile_cols, 1]),
            step: depth * tile_cols,
            whole_cols,
            edge: Grid::new(buffer.wrapping_add(depth * whole_cols), edge_strides),
        };
    }
    let mut edge = b.from(0, whole_cols);
    if !cols.is_multiple_of(B::LANES) {
        // SAFETY: as above.
        unsafe { pack_b(cpu, edge, depth, cols - whole_cols, buffer) };
        edge = Grid::new(buffer, edge_strides);
    }
    Panels {
        whole: b,
        step: tile_cols,
        whole_cols,
        edge,
    }
}

/// Computes a block with `a` in place.
///
/// # Safety
/// The block is valid, and `panels` holds its `b`.
#[inline(always)]
unsafe fn strips<B: FloatBackend>(cpu: B, block: &Task<B::Scalar>, panels: &Panels<B::Scalar>) {
    let mut row = 0;
    while row < block.rows {
        let rows = match block.rows - row {
            left @ ..=TILE_ROWS => left,
            // A very low strip has too few sums to hide their latency, so share the rest.
            left if left < 2 * TILE_ROWS => left.div_ceil(2),
            _ => TILE_ROWS,
        };
        // SAFETY: these rows lie within the block.
        unsafe { one_strip(cpu, block, panels, block.a.from(row, 0), row, rows) };
        row += rows;
    }
}

/// Computes a block from packed copies of `a`.
///
/// # Safety
/// As for [`strips`], and the block is at most [`MAX_STRIDED_DEPTH`] deep.
#[inline(never)]
unsafe fn packed_strips<B: FloatBackend>(
    cpu: B,
    block: &Task<B::Scalar>,
    panels: &Panels<B::Scalar>,
) {
    let mut buffer = MaybeUninit::<[B::Scalar; PACKED_ROWS * MAX_STRIDED_DEPTH]>::uninit();
    let buffer = buffer.as_mut_ptr().cast::<B::Scalar>();
    for first in (0..block.rows).step_by(PACKED_ROWS) {
        let rows = PACKED_ROWS.min(block.rows - first);
        // SAFETY: these rows lie within the block and fit the buffer, and each strip reads
        // only the rows that were packed for it.
        unsafe {
            pack_a(block.a.from(first, 0), rows, block.depth, buffer);
            for row in (0..rows).step_by(TILE_ROWS) {
                let a = Grid::new(buffer.wrapping_add(row * block.depth), [1, TILE_ROWS]);
                one_strip(
                    cpu,
                    block,
                    panels,
                    a,
                    first + row,
                    TILE_ROWS.min(rows - row),
                );
            }
        }
    }
}

/// # Safety
/// As for [`strips`], and `a` holds the block's `rows` rows from `first` on.
#[inline(always)]
unsafe fn one_strip<B: FloatBackend>(
    cpu: B,
    block: &Task<B::Scalar>,
    panels: &Panels<B::Scalar>,
    a: Grid<B::Scalar>,
    first: usize,
    rows: usize,
) {
    let part = |b, col, cols| Task {
        rows,
        cols,
        a,
        b,
        out: block.out.from(first, col),
        bias: block.bias.from(first, col),
        ..*block
    };
    let Panels {
        whole,
        step,
        whole_cols,
        edge,
    } = *panels;
    let edge_cols = block.cols - whole_cols;
    // SAFETY: both are parts of a valid block, whose panels are whole vectors wide.
    unsafe {
        if whole_cols > 0 {
            strip(cpu, &part(whole, 0, whole_cols), B::TILE_VECTORS, step);
        }
        if edge_cols > 0 {
            strip(
                cpu,
                &part(edge, whole_cols, edge_cols),
                edge_cols.div_ceil(B::LANES),
                step,
            );
        }
    }
}
