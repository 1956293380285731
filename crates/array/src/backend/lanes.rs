//! What the kernels along one axis have in common: sums of any number type, and sharing by rows.

use std::mem::MaybeUninit;

use ndspace_ops::{Binary, Dst, Formula, Number, Src, Team};

/// A number that is added up one element at a time.
pub(super) trait Summand: Number {
    /// The type of a running sum. That of `f32` is wider, since such a sum cannot be pairwise.
    type Total: Summand;

    /// Integers wrap.
    fn plus(self, other: Self) -> Self;
}

macro_rules! summands {
    ($($type:ty => $total:ty, $plus:path;)*) => {$(
        impl Summand for $type {
            type Total = $total;

            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                $plus(self, other)
            }
        }
    )*};
}
summands! {
    f32 => f64, std::ops::Add::add;
    f64 => f64, std::ops::Add::add;
    u8 => u8, u8::wrapping_add;
    i32 => i32, i32::wrapping_add;
    u32 => u32, u32::wrapping_add;
    i64 => i64, i64::wrapping_add;
}

/// Calls `work` with the number and the elements of each row of `width` in `out`. All of that takes
/// one thread about `cost` nanoseconds.
pub(super) fn share_rows<T: Send>(
    cost: usize,
    out: &mut [T],
    width: usize,
    work: impl Fn(usize, &mut [T]) + Sync,
) {
    if !out.is_empty() {
        share_parts(cost, out, width, &|first, part| {
            (first..)
                .zip(part.chunks_exact_mut(width))
                .for_each(|(at, row)| work(at, row));
        });
    }
}

/// It takes a pointer, so that it is compiled once for each element type.
fn share_parts<T: Send>(
    cost: usize,
    out: &mut [T],
    width: usize,
    work: &(dyn Fn(usize, &mut [T]) + Sync),
) {
    let team = Team::gather::<u8>(cost, 0);
    let rows = (out.len() / width).div_ceil(team.size());
    let parts = out.chunks_mut(rows * width).enumerate();
    team.for_each(parts, |(at, part)| work(at * rows, part));
}

/// Zeros in `slots`, for a kernel that does not write from front to back.
pub(super) fn zeroed<T: Number>(slots: &mut [MaybeUninit<T>]) -> &mut [T] {
    Binary::Add.run([Src::Scalar(T::ZERO); 2], Dst::Uninit(slots))
}
