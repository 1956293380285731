//! Shares products among threads: a large one by rows or columns, a stack of small ones by matrix.

use std::mem::MaybeUninit;

use super::plan::MatmulMethod;
use super::tile::TILE_ROWS;
use super::{Epilogue, Matrix, Task, matmul, matmul_scratch};
use crate::simd::FloatSimd;
use crate::threads::even_ranges;
use crate::{Dst, Element, Float, Team};

/// From this cost on, a product keeps all threads busy by itself.
const LARGE: usize = 500_000;

/// About how many nanoseconds a product takes: its arithmetic, and a pass over its operands.
#[inline(always)]
pub(crate) fn cost(rows: usize, depth: usize, cols: usize) -> usize {
    let operands = depth.saturating_mul(rows.saturating_add(cols));
    rows.saturating_mul(cols).saturating_mul(depth) / 48 + operands / 16
}

/// [`matmul`] for each of `count` pairs of operands, which all have the shapes and strides of the
/// first. The results follow each other in `out`.
///
/// # Panics
/// As [`matmul`] does, and if `out` does not hold `count` results.
#[inline]
pub fn matmul_stack<'a, 'o, T: Float>(
    count: usize,
    operands: impl Fn(usize) -> [Matrix<'a, T>; 2] + Sync,
    epilogue: Epilogue<'_, T>,
    mut out: Dst<'o, T>,
    scratch: &mut [MaybeUninit<T>],
) -> &'o mut [T] {
    let [a, b] = operands(0);
    if count == 1 {
        return matmul(a, b, epilogue, out, scratch);
    }
    let (size, each) = (a.rows.saturating_mul(b.cols), cost(a.rows, a.cols, b.cols));
    assert!(
        count.checked_mul(size) == Some(out.len()),
        "matmul: {count} products do not give {} elements",
        out.len()
    );
    let shared = if each < LARGE { each.max(1) } else { 0 };
    let team = Team::gather::<T>(shared.saturating_mul(count), matmul_scratch(&a, &b));
    let mut rest = out.reborrow();
    let parts = (team.ranges(count, 1)).map(|range| (rest.take(range.len() * size), range));
    team.share(parts, scratch, |(mut out, range), scratch| {
        for [a, b] in range.map(&operands) {
            matmul(a, b, epilogue, out.take(size), scratch);
        }
    });
    // SAFETY: the products cover the output, and `matmul` has written each whole.
    unsafe { out.assume_init() }
}

/// A part of a valid task, whose output no other part overlaps.
#[derive(Clone, Copy)]
struct TaskPart<T, B>(Task<T, B>);

// SAFETY: it stands for shared borrows of the operands and an exclusive one of its output.
unsafe impl<T: Float, B: Element> Send for TaskPart<T, B> {}

/// # Safety
/// As for [`MatmulMethod::run`].
#[inline(never)]
pub(super) unsafe fn run<S: FloatSimd, B: Element>(
    task: &Task<S::Scalar, B>,
    method: &MatmulMethod,
    scratch: &mut [MaybeUninit<S::Scalar>],
) {
    let cost = cost(task.rows, task.depth, task.cols);
    let team = Team::gather::<S::Scalar>(cost, method.scratch::<S>());
    let tile_cols = S::TILE_VECTORS * S::LANES;
    share_parts(team, task, method, tile_cols, scratch, &|part, scratch| {
        // SAFETY: the parts are valid and apart. A plan serves any rows, and columns that are cut
        // at multiples of the tile's width, which a block narrower than the task is too.
        unsafe { method.run::<S, B>(part, scratch) }
    });
}

type PartKernel<'a, T, B> = dyn Fn(&Task<T, B>, &mut [MaybeUninit<T>]) + Sync + 'a;

fn share_parts<T: Float, B: Element>(
    team: Team,
    task: &Task<T, B>,
    method: &MatmulMethod,
    tile_cols: usize,
    scratch: &mut [MaybeUninit<T>],
    kernel: &PartKernel<'_, T, B>,
) {
    let size = team.size();
    // Each thread reads all of the operand that is not cut, so the larger one is cut.
    let (by_cols, len, unit, count) = match method {
        // A block of `b` costs the same whoever takes it, and many parts even out the load.
        MatmulMethod::Blocked(blocks)
            if size > 1 && task.cols >= task.rows && task.cols / blocks.cols >= 4 * size =>
        {
            (true, task.cols, blocks.cols, usize::MAX)
        }
        MatmulMethod::Blocked(_) if task.cols >= task.rows && task.cols > tile_cols => {
            (true, task.cols, tile_cols, size)
        }
        MatmulMethod::FewDots | MatmulMethod::FewSums => (true, task.cols, tile_cols, size),
        _ => (false, task.rows, TILE_ROWS, size),
    };
    let whole = TaskPart(*task);
    let parts = even_ranges(len, unit, count).map(move |range| {
        // Copied whole, since capturing the field alone would not be `Send`.
        let TaskPart(task) = &{ whole };
        TaskPart(if by_cols {
            task.part(0..task.rows, range)
        } else {
            task.part(range, 0..task.cols)
        })
    });
    team.share(parts, scratch, |TaskPart(task), scratch| {
        kernel(&task, scratch)
    });
}
