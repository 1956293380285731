//! Means, from sums.

use std::mem::MaybeUninit;

use super::{Reduce, reduce};
use crate::Float;

/// Divides the sums of the middle axis of `x` by its length. A rounded sum can miss the mean of
/// equal values, or overflow, so those get their value itself.
#[inline(never)]
pub(super) fn mean<T: Float>(
    x: &[T],
    dims @ [_, len, inner]: [usize; 3],
    out: &mut [MaybeUninit<T>],
) {
    let sums = reduce(Reduce::Sum, x, dims, out);
    let count = T::from_f64(len as f64);
    sums.iter_mut().for_each(|sum| *sum = *sum / count);
    if x.is_empty() {
        return;
    }
    for (matrix, means) in x.chunks(len * inner).zip(sums.chunks_mut(inner)) {
        let ends = matrix.iter().zip(&matrix[(len - 1) * inner..]);
        for (column, (mean, (&first, &last))) in means.iter_mut().zip(ends).enumerate() {
            // Data with many zeros would mispredict a branch on the ends alone.
            let may_be_constant = (first == last) & (first != T::ZERO);
            if may_be_constant && matrix[column..].iter().step_by(inner).all(|&x| x == first) {
                *mean = first;
            }
        }
    }
}
