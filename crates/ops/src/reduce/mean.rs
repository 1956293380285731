//! Means, from sums.

use std::mem::MaybeUninit;

use super::{Reduce, reduce};
use crate::Float;

/// Divides the sums of the middle axis of `x` by its length. A rounded sum can miss the mean of
/// equal values, or overflow, so those get their value itself.
#[inline(never)]
pub(super) fn mean<T: Float>(
    x: &[T],
    dims @ [outer, len, inner]: [usize; 3],
    out: &mut [MaybeUninit<T>],
) {
    let sums = reduce(Reduce::Sum, x, dims, out);
    let count = T::from_f64(len as f64);
    sums.iter_mut().for_each(|sum| *sum = *sum / count);
    if x.is_empty() {
        return;
    }
    let last = (len - 1) * inner;
    // It has no branch, which data with many zeros would mispredict.
    let may_be_constant = |first: T, last: T| (first == last) & (first != T::ZERO);
    if inner == 1 {
        for (row, mean) in sums.iter_mut().enumerate() {
            let row = &x[row * len..][..len];
            if may_be_constant(row[0], row[last]) {
                keep_constant(row, 1, mean);
            }
        }
        return;
    }
    for o in 0..outer {
        let (matrix, mut start) = (&x[o * len * inner..][..len * inner], 0);
        while start < inner {
            // Most stretches of columns are ruled out by a few vector instructions.
            let count = (inner - start).min(16);
            let (firsts, lasts) = (&matrix[start..][..count], &matrix[last + start..][..count]);
            let mut any = false;
            for i in 0..count {
                any |= may_be_constant(firsts[i], lasts[i]);
            }
            for i in 0..if any { count } else { 0 } {
                if may_be_constant(firsts[i], lasts[i]) {
                    keep_constant(
                        &matrix[start + i..],
                        inner,
                        &mut sums[o * inner + start + i],
                    );
                }
            }
            start += count;
        }
    }
}

/// Sets `mean` to every `step`th value, if those are equal.
#[inline(always)]
fn keep_constant<T: Float>(values: &[T], step: usize, mean: &mut T) {
    let mut at = step;
    while at < values.len() && values[at] == values[0] {
        at += step;
    }
    if at >= values.len() {
        *mean = values[0];
    }
}
