//! Thin products, as dot products of contiguous rows: `a` is read once, in place.

use super::{Strided, Task};
use crate::Real;
use crate::simd::{FloatSimd, Vector, enter, for_each_chunk};

/// Rows of `a` that share each load of `b`.
const GROUP: usize = 8;

/// # Safety
/// The task is valid and not empty. The rows of `a` and the columns of `b` are contiguous.
pub(super) unsafe fn run<S: FloatSimd>(cpu: S, task: &Task<S::Scalar>) {
    enter!(S, cpu, {
        let task = *task;
        // A group takes one row from each of several long runs, which the prefetcher can follow.
        let apart = task.rows / GROUP;
        // SAFETY: the caller vouches for the task, and every group lies within it.
        unsafe {
            if task.cols == 1 {
                // Known to the compiler, this spares each group the setting up of a loop.
                let task = Task { cols: 1, ..task };
                for row in 0..apart {
                    group::<S, GROUP>(cpu, &task, row, apart);
                }
            } else {
                for row in 0..apart {
                    group::<S, GROUP>(cpu, &task, row, apart);
                }
            }
            for row in apart * GROUP..task.rows {
                group::<S, 1>(cpu, &task, row, 0);
            }
        }
    });
}

/// Computes `ROWS` rows of the product, from `first` on and so far `apart`.
///
/// # Safety
/// As for [`run`], and the task has those rows.
#[inline(always)]
unsafe fn group<S: FloatSimd, const ROWS: usize>(
    cpu: S,
    task: &Task<S::Scalar>,
    first: usize,
    apart: usize,
) {
    let zero = Vector::zero(cpu);
    let a = Strided::new(task.a.at(first, 0), [task.a.row.wrapping_mul(apart), 1]);
    for col in 0..task.cols {
        let b = task.b.at(0, col);
        let mut sums = [zero; ROWS];
        for_each_chunk::<S>(
            task.depth,
            #[inline(always)]
            |at| {
                let (start, count) = (at.start, at.end - at.start);
                // SAFETY: the range lies within the depth, along which both are contiguous.
                unsafe {
                    let b = zero.load(b.wrapping_add(start), count);
                    for (row, sum) in sums.iter_mut().enumerate() {
                        *sum = zero
                            .load(a.at(row, 0).wrapping_add(start), count)
                            .mul_add(b, *sum);
                    }
                }
            },
        );
        let totals = Vector::totals(cpu, [sums]);
        let column = std::array::from_fn::<_, ROWS, _>(|row| totals[row]);
        // SAFETY: the task is valid and has these elements.
        unsafe { task.put_column([first, apart], col, column) };
    }
}
