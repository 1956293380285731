//! The reductions of integers.
//!
//! Their sums wrap, so any order gives the same result, and the compiler vectorises plain loops.

use std::mem::MaybeUninit;

use super::arg::{SHORT_ROW, check_arg_dims, search_columns, search_matrices, search_short_rows};
use super::columns::BAND;
use super::{Extreme, Reduce, fill_if_empty};
use crate::simd::{Scalar, vectorised};
use crate::{Dst, Positions, copy_strided, pack_strided};

/// A row of fewer bytes does not repay a loop of its own.
const SHORT_BYTES: usize = 32;
/// The elements that are transposed at once.
const TILE: usize = 2048;

/// The loops of one fold. Those around them are compiled once for all folds.
struct Loops<T> {
    /// Folds each row to one total.
    across: fn(&[T], usize, &mut [T]),
    /// Folds rows that begin so far apart, and are as long as the totals. The last may be short.
    spaced: fn(&[T], usize, &mut [T]),
}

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
    Loops::of(op).fold_axis(x, dims, crate::image::zeroed(out));
}

pub(crate) fn spaced_rows_kernel<T: Scalar>(
    op: Reduce,
    x: &[T],
    [_, stride]: [usize; 2],
    out: &mut [MaybeUninit<T>],
) {
    (Loops::of(op).spaced)(x, stride, crate::image::zeroed(out));
}

impl<T: Scalar> Loops<T> {
    fn of(op: Reduce) -> Self {
        macro_rules! loops {
            ($combine:expr) => {
                Self {
                    across: |x, len, out| fold_each_row(x, len, out, $combine),
                    spaced: |x, stride, totals| fold_rows(x, stride, totals, $combine),
                }
            };
        }
        match op {
            Reduce::Max => loops!(T::larger),
            Reduce::Min => loops!(T::smaller),
            _ => loops!(T::plus),
        }
    }

    fn down(&self, matrix: &[T], totals: &mut [T]) {
        (self.spaced)(matrix, totals.len(), totals);
    }

    #[inline(never)]
    fn fold_axis(&self, x: &[T], dims @ [outer, len, inner]: [usize; 3], out: &mut [T]) {
        let row = if inner == 1 { len } else { inner };
        if row * size_of::<T>() < SHORT_BYTES && len * inner <= TILE / 16 && outer >= 16 {
            return self.fold_small_matrices(x, dims, out);
        }
        if inner == 1 {
            return (self.across)(x, len, out);
        }
        // So many rows of a tall, narrow matrix count as one, which then fills whole vectors.
        let group = match inner < BAND / 4 && len >= 32 {
            true => 1 << (BAND / inner).min(len / 2).ilog2(),
            false => 1,
        };
        let [mut wide, mut narrow] = [&mut [T::ZERO; BAND], &mut [T::ZERO; BAND]];
        for (matrix, totals) in x.chunks(len * inner).zip(out.chunks_mut(inner)) {
            if group == 1 {
                self.down(matrix, totals);
                continue;
            }
            let mut width = group * inner;
            self.down(matrix, &mut wide[..width]);
            while width > 4 * inner {
                self.down(&wide[..width], &mut narrow[..width / 4]);
                (wide, narrow, width) = (narrow, wide, width / 4);
            }
            self.down(&wide[..width], totals);
        }
    }

    /// Transposes a few matrices at a time, so that each has a lane.
    #[inline(never)]
    fn fold_small_matrices(&self, x: &[T], [outer, len, inner]: [usize; 3], out: &mut [T]) {
        let (mut tile, mut totals) = ([MaybeUninit::uninit(); TILE], [T::ZERO; TILE]);
        let at = |start, first: usize, second: usize| Positions {
            start,
            strides: [first as isize, second as isize, 0, 0, 0, 0],
        };
        let (size, mut done) = (len * inner, 0);
        while done < outer {
            let count = (TILE / size / 16 * 16).min(outer - done);
            let room = Dst::Uninit(&mut tile[..count * size]);
            let lanes = pack_strided(
                &[count, size, 1, 1, 1, 1],
                x,
                &at(done * size, size, 1),
                room,
            );
            let totals = &mut totals[..count * inner];
            self.down(lanes, totals);
            let (from_at, to_at) = (&at(0, 1, count), &at(done * inner, inner, 1));
            copy_strided(&[count, inner, 1, 1, 1, 1], totals, from_at, out, to_at);
            done += count;
        }
    }
}

#[inline(always)]
fn fold_each_row<T: Scalar>(x: &[T], len: usize, out: &mut [T], combine: impl Fn(T, T) -> T) {
    vectorised!({
        for (at, out) in out.iter_mut().enumerate() {
            let row = &x[at * len..][..len];
            let mut total = row[0];
            for &x in &row[1..] {
                total = combine(total, x);
            }
            *out = total;
        }
    });
}

#[inline(always)]
fn fold_rows<T: Scalar>(x: &[T], stride: usize, totals: &mut [T], combine: impl Fn(T, T) -> T) {
    vectorised!({
        let (width, mut at) = (totals.len(), stride);
        totals.copy_from_slice(&x[..width]);
        // With one row a turn, an extreme of `i64` becomes a masked store, which is slow on AMD processors.
        while size_of::<T>() == 8 && at + stride + width <= x.len() {
            let (a, b) = (&x[at..][..width], &x[at + stride..][..width]);
            for i in 0..width {
                totals[i] = combine(combine(totals[i], a[i]), b[i]);
            }
            at += 2 * stride;
        }
        while at < x.len() {
            let len = width.min(x.len() - at);
            let (totals, row) = (&mut totals[..len], &x[at..][..len]);
            for i in 0..len {
                totals[i] = combine(totals[i], row[i]);
            }
            at += stride;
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
    if len <= SHORT_ROW {
        return search_short_rows(op, x, len, out);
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
