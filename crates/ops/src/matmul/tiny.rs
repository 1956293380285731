//! Products so small that setting up tiles would take longer than the arithmetic.

use super::Task;
use super::tile::write_rows;
use crate::Real;
use crate::simd::{FloatSimd, Vector, enter, for_each_chunk};

/// # Safety
/// The task is valid, and the rows of `b` and of the output are contiguous.
#[inline(never)]
pub(super) unsafe fn run<S: FloatSimd>(cpu: S, task: &Task<S::Scalar>) {
    enter!(S, cpu, {
        let (task, zero) = (*task, Vector::zero(cpu));
        for_each_chunk::<S>(
            task.cols,
            #[inline(always)]
            |at| {
                let count = at.end - at.start;
                let band = task.part(0..task.rows, at.start..at.start + count);
                for row in 0..band.rows {
                    let mut sum = zero;
                    // SAFETY: the band is a part of a valid task, `count` columns wide.
                    unsafe {
                        for step in 0..band.depth {
                            let factor = Vector::splat(cpu, *band.a.at(row, step));
                            sum = factor.mul_add(zero.load(band.b.at(step, 0), count), sum);
                        }
                        write_rows(cpu, &band, [row, 0], [[sum]]);
                    }
                }
            },
        );
    });
}
