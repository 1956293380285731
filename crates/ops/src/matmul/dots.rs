//! Thin products, as dot products of contiguous rows: `a` is read once, in place.

use super::Task;
use super::ahead::LEAD_BYTES;
use super::plan::BLOCK_BYTES;
use crate::Real;
use crate::simd::{FloatBackend, Vector, for_each_chunk, prefetch};

/// Rows of `a` that share each load of `b`.
const GROUP: usize = 8;

/// # Safety
/// The task is valid and not empty. The rows of `a` and the columns of `b` are contiguous.
pub(super) unsafe fn run<B: FloatBackend>(cpu: B, task: &Task<B::Scalar>) {
    cpu.enter(
        #[inline(always)]
        move || {
            let task = *task;
            let mut row = 0;
            // SAFETY: the caller vouches for the task, and every group lies within it.
            unsafe {
                while row + GROUP <= task.rows {
                    group::<B, GROUP>(cpu, &task, row);
                    row += GROUP;
                }
                while row < task.rows {
                    group::<B, 1>(cpu, &task, row);
                    row += 1;
                }
            }
        },
    );
}

/// Computes `ROWS` rows of the product, from `first` on.
///
/// # Safety
/// As for [`run`], and the task has those rows.
#[inline(always)]
unsafe fn group<B: FloatBackend, const ROWS: usize>(cpu: B, task: &Task<B::Scalar>, first: usize) {
    let zero = Vector::zero(cpu);
    let a = task.a.from(first, 0);
    let (lead, next_group) = (
        LEAD_BYTES / size_of::<B::Scalar>(),
        a.row.wrapping_mul(ROWS).wrapping_sub(task.depth),
    );
    let streamed = task.rows.saturating_mul(task.depth) > BLOCK_BYTES / size_of::<B::Scalar>();
    for col in 0..task.cols {
        let b = task.b.at(0, col);
        let mut sums = [zero; ROWS];
        for_each_chunk::<B>(
            task.depth,
            #[inline(always)]
            |at| {
                let (start, count) = (at.start, at.end - at.start);
                // Past the end of a row, the lead moves on to the next group.
                let ahead = (start + lead).wrapping_add(if start + lead < task.depth {
                    0
                } else {
                    next_group
                });
                // SAFETY: the range lies within the depth, along which both are contiguous.
                unsafe {
                    let b = zero.load(b.wrapping_add(start), count);
                    for (row, sum) in sums.iter_mut().enumerate() {
                        if streamed {
                            prefetch(a.at(row, 0).wrapping_add(ahead));
                        }
                        *sum = zero
                            .load(a.at(row, 0).wrapping_add(start), count)
                            .mul_add(b, *sum);
                    }
                }
            },
        );
        for (row, sum) in sums.into_iter().enumerate() {
            let total = sum
                .across(
                    #[inline(always)]
                    |a, b| a + b,
                )
                .first();
            // SAFETY: the task is valid and has this element.
            unsafe { task.put(first + row, col, total) };
        }
    }
}
