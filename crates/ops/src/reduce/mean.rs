//! Turns sums into means.

use crate::DType;
use crate::simd::Scalar;

/// Divides the `sums` of the middle axis of `x` by its length. A rounded sum can miss the mean of
/// equal values, or overflow, so those get their value itself.
pub(super) fn divide_sums<T: Scalar>(x: &[T], [_, len, inner]: [usize; 3], sums: &mut [T]) {
    assert!(
        matches!(T::DTYPE, DType::F32 | DType::F64),
        "reduce: a mean needs floats"
    );
    let count = T::from_f64(len as f64);
    sums.iter_mut().for_each(|sum| *sum = sum.over(count));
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
