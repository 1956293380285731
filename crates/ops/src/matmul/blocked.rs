//! Cuts a product into blocks that fit the caches.
//!
//! A block of `b` stays in cache while strips of `a` pass over it. Each strip is read from
//! the first-level cache for all its tiles, so `a` needs no packing if its rows are contiguous.
//! A block of `b` whose rows are contiguous is packed by the first strip that reads it, unless
//! it has to be widened.

use std::mem::MaybeUninit;

use super::pack::{PACKED_ROWS, pack_a, pack_b};
use super::plan::{ALIGNMENT, Blocks, MAX_STRIDED_DEPTH, STACK_BYTES};
use super::prefetch::{Lines, Prefetcher};
use super::tile::{TILE_ROWS, packing_strip, strip};
use super::{Strided, Task};
use crate::Element;
use crate::simd::FloatSimd;

#[repr(C, align(64))]
struct StackBlock([u8; STACK_BYTES]);

/// A block of `b`, as the tiles read it.
struct Panels<T> {
    /// The first of the panels that are as wide as a tile.
    whole: Strided<T>,
    /// The distance between those.
    step: usize,
    /// Their columns together.
    whole_cols: usize,
    /// The panel with the remaining columns.
    edge: Strided<T>,
    /// Whether the next strip is to pack the whole panels.
    unpacked: bool,
}

impl<T> Panels<T> {
    /// Points to the packed copy of the whole panels.
    #[inline(always)]
    fn move_to<S: FloatSimd>(&mut self, buffer: *const T, depth: usize) {
        let tile_cols = S::TILE_VECTORS * S::LANES;
        self.whole = Strided::new(buffer, [tile_cols, 1]);
        (self.step, self.unpacked) = (depth * tile_cols, false);
    }
}

/// # Safety
/// The task is valid and not empty, and `blocks` was planned for it.
#[inline(never)]
pub(super) unsafe fn run<S: FloatSimd, B: Element>(
    cpu: S,
    task: &Task<S::Scalar, B>,
    blocks: &Blocks,
    scratch: &mut [MaybeUninit<S::Scalar>],
) {
    let mut stack = MaybeUninit::<StackBlock>::uninit();
    let buffer: *mut S::Scalar = if blocks.scratch::<S>() == 0 {
        stack.as_mut_ptr().cast()
    } else {
        let scratch = &mut scratch[..blocks.scratch::<S>()];
        let skip = scratch.as_ptr().addr().wrapping_neg() % ALIGNMENT / size_of::<S::Scalar>();
        scratch[skip..].as_mut_ptr().cast()
    };

    // Runs that lie a power of two apart would share their cache sets, so their spacing is odd.
    let depth_blocks = task.depth.div_ceil(blocks.depth) | usize::from(blocks.strided_depth);
    for number in 0..depth_blocks {
        let done = number * blocks.depth;
        let depth_block = if blocks.strided_depth {
            task.strided_depth(number, depth_blocks)
        } else {
            task.depth_block(done..task.depth.min(done + blocks.depth))
        };
        let depth = depth_block.depth;
        let mut col = 0;
        while col < task.cols {
            let cols = col..task.cols.min(col + blocks.cols);
            let block = depth_block.part(0..task.rows, cols);
            let [next_row, next_col] = if col + block.cols < task.cols {
                [done, col + block.cols]
            } else {
                [done + depth, 0]
            };
            let mut next_b = Lines::NONE;
            if blocks.prefetch && blocks.pack_b && next_row < task.depth {
                let size = [
                    depth.min(task.depth - next_row),
                    blocks.cols.min(task.cols - next_col),
                ];
                let tiles = task.rows.div_ceil(TILE_ROWS) * tiles_across::<S>(block.cols);
                next_b = Lines::new(task.b.from(next_row, next_col), size, tiles);
            }
            // SAFETY: a block of a valid task is valid, since the first pass in depth
            // initialises the output. The plan has sized the buffer for what is packed.
            unsafe {
                let panels = panels(cpu, &block, blocks.pack_b, buffer);
                strips(
                    cpu,
                    &block.with_b(panels.whole),
                    blocks,
                    panels,
                    buffer,
                    next_b,
                );
            }
            col += block.cols;
        }
    }
}

/// Packs what the first strip does not: a block of `b` that is in 16 bits or whose rows are not
/// contiguous, or an edge.
///
/// # Safety
/// The block is valid, and `buffer` has room for what is packed. For a `b` in 16 bits, `pack` is set.
#[inline(always)]
unsafe fn panels<S: FloatSimd, B: Element>(
    cpu: S,
    block: &Task<S::Scalar, B>,
    pack: bool,
    buffer: *mut S::Scalar,
) -> Panels<S::Scalar> {
    let Task { b, depth, cols, .. } = *block;
    let tile_cols = S::TILE_VECTORS * S::LANES;
    let whole_cols = cols / tile_cols * tile_cols;
    let mut panels = Panels {
        whole: b.cast(),
        step: tile_cols,
        whole_cols,
        edge: b.from(0, whole_cols).cast(),
        unpacked: pack,
    };
    let edge_cols = cols - whole_cols;
    // SAFETY: the caller vouches for the block and the buffer.
    unsafe {
        if pack && (block.plain().is_none() || b.col != 1 || strip_rows(block.rows) < TILE_ROWS) {
            pack_b(cpu, b, depth, whole_cols, buffer);
            panels.move_to::<S>(buffer, depth);
        }
        if edge_cols > 0 && (pack || !cols.is_multiple_of(S::LANES)) {
            let to = buffer.wrapping_add(if pack { depth * whole_cols } else { 0 });
            pack_b(cpu, b.from(0, whole_cols), depth, edge_cols, to);
            panels.edge = Strided::new(to, [edge_cols.next_multiple_of(S::LANES), 1]);
        }
    }
    panels
}

#[inline(always)]
fn tiles_across<S: FloatSimd>(cols: usize) -> usize {
    cols.div_ceil(S::TILE_VECTORS * S::LANES)
}

/// The height of the next strip, when so many rows are `left`.
#[inline(always)]
fn strip_rows(left: usize) -> usize {
    match left {
        ..=TILE_ROWS => left,
        // A very low strip has too few sums to hide their latency, so share the rest.
        _ if left < TILE_ROWS + 4 => left.div_ceil(2),
        _ => TILE_ROWS,
    }
}

/// Computes a block, and meanwhile fetches `next_b`.
///
/// # Safety
/// The block is valid but for `b`, which `panels` holds. It follows `blocks`, and `buffer` has room
/// for what is packed of `b`.
#[inline(always)]
unsafe fn strips<S: FloatSimd>(
    cpu: S,
    block: &Task<S::Scalar>,
    blocks: &Blocks,
    mut panels: Panels<S::Scalar>,
    buffer: *mut S::Scalar,
    next_b: Lines,
) {
    let mut packed_a = MaybeUninit::<[S::Scalar; PACKED_ROWS * MAX_STRIDED_DEPTH]>::uninit();
    let packed_a = packed_a.as_mut_ptr().cast::<S::Scalar>();
    let prefetcher = &mut Prefetcher {
        active: blocks.prefetch,
        a: Lines::NONE,
        b: next_b,
    };
    let mut row = 0;
    while row < block.rows {
        let left = block.rows - row;
        let (mut rows, mut a) = (strip_rows(left), block.a.from(row, 0));
        if blocks.pack_a {
            if row.is_multiple_of(PACKED_ROWS) {
                // SAFETY: these rows lie within the block, which is shallow enough for the buffer.
                unsafe { pack_a(a, left.min(PACKED_ROWS), block.depth, packed_a) };
                if prefetcher.active {
                    let next = [
                        left.saturating_sub(PACKED_ROWS).min(PACKED_ROWS),
                        block.depth,
                    ];
                    let tiles = PACKED_ROWS / TILE_ROWS * tiles_across::<S>(block.cols);
                    prefetcher.a = Lines::new(a.from(PACKED_ROWS, 0), next, tiles);
                }
            }
            rows = left.min(TILE_ROWS);
            a = Strided::new(
                packed_a.wrapping_add(row % PACKED_ROWS * block.depth),
                [1, TILE_ROWS],
            );
        }
        let part = |b, cols| Task {
            a,
            b,
            ..block.part(row..row + rows, cols)
        };
        let (whole, edge) = (0..panels.whole_cols, panels.whole_cols..block.cols);
        // SAFETY: each part lies within the block, whose panels are whole vectors wide. They are only
        // left unpacked for a first strip of full height.
        unsafe {
            if panels.unpacked {
                packing_strip(cpu, &part(panels.whole, whole), buffer);
                panels.move_to::<S>(buffer, block.depth);
            } else if !whole.is_empty() {
                strip(
                    cpu,
                    &part(panels.whole, whole),
                    S::TILE_VECTORS,
                    panels.step,
                    prefetcher,
                );
            }
            if !edge.is_empty() {
                let vectors = edge.len().div_ceil(S::LANES);
                strip(cpu, &part(panels.edge, edge), vectors, 0, prefetcher);
            }
        }
        row += rows;
    }
}
