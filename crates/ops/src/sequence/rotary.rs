//! Rotary position embeddings: each element of a row's first half turns with its partner in the second.

use std::mem::MaybeUninit;

use crate::kernels::kernel_table;
use crate::operand::{Out, assume_init};
use crate::share::share_slices;
use crate::simd::{FloatSimd, Vector, enter, for_each_chunk};
use crate::threads::take;
use crate::{Float, Positions};

kernel_table! {
    struct RotaryKernels<T, S> {
        rotate: fn([Rows<'_, T>; 3], usize, T, Out<'_, T>) = kernel::<S>,
    }
}

/// Evenly spaced rows in `values`.
#[derive(Clone, Copy)]
struct Rows<'a, T> {
    values: &'a [T],
    start: usize,
    step: isize,
}

impl<'a, T> Rows<'a, T> {
    /// The rows from number `row` on, as far as the innermost of `lens` goes.
    fn starting_at(values: &'a [T], at: &Positions, lens: &[usize], mut row: usize) -> Self {
        let (mut start, step) = (at.start, at.strides[0]);
        for (&len, stride) in lens.iter().zip(at.strides) {
            if row == 0 {
                break;
            }
            start = start.wrapping_add_signed((row % len) as isize * stride);
            row /= len;
        }
        Self {
            values,
            start,
            step,
        }
    }

    #[inline(always)]
    fn next_row(&mut self, len: usize) -> &'a [T] {
        let row = &self.values[self.start..][..len];
        self.start = self.start.wrapping_add_signed(self.step);
        row
    }
}

/// Turns rows of `2 * half` elements by the angles in rows of `half`, or back if `direction` is -1.
///
/// `inputs` are the rows, the cosines and the sines. `starts` says where each of their rows begins,
/// along axes of `lens`, the innermost first.
///
/// # Panics
/// If a row leaves its slice, or `out` is not as long as all rows.
#[inline]
#[allow(unsafe_code)]
pub fn rotary<'o, T: Float>(
    inputs: [&[T]; 3],
    (lens, starts): (&[usize], &[Positions; 3]),
    half: usize,
    direction: T,
    out: &'o mut [MaybeUninit<T>],
) -> &'o mut [T] {
    let (width, rotate) = (2 * half, RotaryKernels::<T>::active().rotate);
    let len = lens.iter().fold(width, |len, &n| len.saturating_mul(n));
    assert_eq!(len, out.len(), "rotary: the rows do not fit the output");
    if len > 0 {
        share_slices(len / 3, width, [&mut *out], &|range, [mut out]| {
            let (mut row, end) = (range.start / width, range.end / width);
            while row < end {
                let count = (lens[0] - row % lens[0]).min(end - row);
                let rows = [0, 1, 2].map(|n| Rows::starting_at(inputs[n], &starts[n], lens, row));
                rotate(rows, half, direction, take(&mut out, count * width));
                row += count;
            }
        });
    }
    // SAFETY: the parts are whole rows that cover the output, and the kernel has written each, or panicked.
    unsafe { assume_init(out) }
}

fn kernel<S: FloatSimd>(
    [mut x, mut cos, mut sin]: [Rows<'_, S::Scalar>; 3],
    half: usize,
    direction: S::Scalar,
    mut out: Out<'_, S::Scalar>,
) {
    let cpu = S::new();
    enter!(S, cpu, {
        let (zero, direction) = (Vector::zero(cpu), Vector::splat(cpu, direction));
        while !out.is_empty() {
            let (first, second) = x.next_row(2 * half).split_at(half);
            let (second, cos, sin) = (&second[..half], cos.next_row(half), sin.next_row(half));
            let (to_first, to_second) = (take(&mut out, half), take(&mut out, half));
            for_each_chunk::<S>(
                half,
                #[inline(always)]
                |at| {
                    let a = zero.read(&first[at.clone()]);
                    let b = zero.read(&second[at.clone()]);
                    let cos = zero.read(&cos[at.clone()]);
                    let sin = zero.read(&sin[at.clone()]) * direction;
                    (a * cos - b * sin).init(&mut to_first[at.clone()]);
                    (b * cos + a * sin).init(&mut to_second[at]);
                },
            );
        }
    });
}
