//! What the kernels along one axis have in common: sharing by rows.

use std::mem::MaybeUninit;

use ndspace_ops::{Binary, Dst, Formula, Number, Src, Team};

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
