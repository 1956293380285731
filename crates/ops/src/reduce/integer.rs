//! The reductions of integers.
//!
//! Their sums wrap, so any order gives the same result, and the compiler vectorises plain loops.

use std::mem::MaybeUninit;

use super::arg::{check_arg_dims, search_columns, search_matrices};
use super::columns::{BAND, rows_side_by_side};
use super::{Extreme, Reduce, fill_if_empty};
use crate::simd::{Scalar, vectorised};

pub(crate) fn reduce_kernel<T: Scalar>(
    op: Reduce,
    x: &[T],
    dims: [usize; 3],
    out: &mut [MaybeUninit<T>],
) {
    assert!(op != Reduce::Mean, "reduce: a mean needs floats");
    if fill_if_empty(op, x, dims, out) {
        return;
    }
    let out = crate::image::zeroed(out);
    match op {
        Reduce::Max => fold_axis(x, dims, out, T::larger),
        Reduce::Min => fold_axis(x, dims, out, T::smaller),
        _ => fold_axis(x, dims, out, T::plus),
    }
}

fn fold_axis<T: Scalar>(
    x: &[T],
    [_, len, inner]: [usize; 3],
    out: &mut [T],
    combine: impl Fn(T, T) -> T + Copy,
) {
    if inner == 1 {
        return vectorised!({
            for (row, total) in x.chunks_exact(len).zip(out) {
                *total = row[1..].iter().fold(row[0], |total, &x| combine(total, x));
            }
        });
    }
    let (width, mut wide) = (rows_side_by_side(len, inner) * inner, [T::ZERO; BAND]);
    for (mut matrix, totals) in x.chunks(len * inner).zip(out.chunks_mut(inner)) {
        if width > inner {
            fold_rows(matrix, &mut wide[..width], combine);
            matrix = &wide[..width];
        }
        fold_rows(matrix, totals, combine);
    }
}

/// Folds rows as long as `totals`, of which the last may be short.
#[inline(never)]
fn fold_rows<T: Scalar>(matrix: &[T], totals: &mut [T], combine: impl Fn(T, T) -> T) {
    let (first, rest) = matrix.split_at(totals.len());
    totals.copy_from_slice(first);
    vectorised!({
        for row in rest.chunks(first.len()) {
            for (total, &x) in totals.iter_mut().zip(row) {
                *total = combine(*total, x);
            }
        }
    });
}

pub(crate) fn arg_reduce_kernel<T: Scalar>(
    op: Extreme,
    x: &[T],
    dims @ [_, len, inner]: [usize; 3],
    out: &mut [MaybeUninit<u32>],
) {
    check_arg_dims(op, x.len(), dims, out.len());
    if out.is_empty() {
        return;
    }
    if inner > 1 {
        return search_matrices(op, x, dims, out, search_columns);
    }
    let fold = if op == Extreme::Max {
        Reduce::Max
    } else {
        Reduce::Min
    };
    for (row, out) in x.chunks(len).zip(out) {
        let best = super::reduce(fold, row, [1, len, 1], &mut [MaybeUninit::uninit()])[0];
        out.write(row.iter().position(|&x| x == best).unwrap_or(0) as u32);
    }
}
