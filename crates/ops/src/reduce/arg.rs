//! The position of an extreme.

use std::mem::MaybeUninit;

use super::columns::{BAND, rows_side_by_side};
use super::fold::{FoldOp, Max, Min, fold_row, fold_slice};
use super::{Extreme, check_dims};
use crate::operand::assume_init;
use crate::simd::{FloatSimd, Scalar, Simd, Vector, enter};
use crate::{Element, Real};

/// Up to this length, a row is searched faster element by element than in vectors.
/// Each of its elements has a bit in a `u32`.
pub(super) const SHORT_ROW: usize = 32;

type ColumnSearch<T> = fn(Extreme, &[T], usize, &mut [MaybeUninit<u32>]);

pub(crate) fn arg_reduce_kernel<S: FloatSimd>(
    op: Extreme,
    x: &[S::Scalar],
    dims @ [_, len, inner]: [usize; 3],
    out: &mut [MaybeUninit<u32>],
) {
    check_arg_dims(op, x.len(), dims, out.len());
    if out.is_empty() {
        return;
    }
    if inner == 1 && len <= SHORT_ROW {
        return search_short_rows(op, x, len, out);
    }
    let cpu = S::new();
    if inner == 1 {
        return enter!(S, cpu, {
            for (row, out) in x.chunks(len).zip(out) {
                out.write(search_row(cpu, op, row) as u32);
            }
        });
    }
    search_matrices(op, x, dims, out, |op, band, stride, out| {
        enter!(S, S::new(), search_columns(op, band, stride, out));
    });
}

pub(super) fn check_arg_dims(
    op: Extreme,
    input: usize,
    dims @ [_, len, _]: [usize; 3],
    output: usize,
) {
    check_dims(input, dims, output);
    if output > 0 {
        assert!(len > 0, "arg_reduce: {op:?} of no values");
        assert!(
            u32::try_from(len - 1).is_ok(),
            "arg_reduce: an index below {len} may not fit u32"
        );
    }
}

/// Searches down the columns of each matrix, a band of them at a time.
#[inline(never)]
pub(super) fn search_matrices<T: Scalar>(
    op: Extreme,
    x: &[T],
    [_, len, inner]: [usize; 3],
    out: &mut [MaybeUninit<u32>],
    search: ColumnSearch<T>,
) {
    let group = rows_side_by_side(len, inner);
    for (matrix, out) in x.chunks(len * inner).zip(out.chunks_mut(inner)) {
        if group > 1 {
            search_narrow(op, matrix, group, out, search);
            continue;
        }
        for (band, out) in out.chunks_mut(BAND).enumerate() {
            search(op, &matrix[band * BAND..], inner, out);
        }
    }
}

/// Searches each `group` of rows as one wide row, and then the winners and the rows that are left.
fn search_narrow<T: Scalar>(
    op: Extreme,
    matrix: &[T],
    group: usize,
    out: &mut [MaybeUninit<u32>],
    search: ColumnSearch<T>,
) {
    let (inner, width) = (out.len(), group * out.len());
    let (wide, searched) = (
        &mut [MaybeUninit::new(0); BAND][..width],
        matrix.len() / width * width,
    );
    search(op, &matrix[..searched], width, wide);
    // SAFETY: they began as zeros, and a search writes only positions.
    #[allow(unsafe_code)]
    let wide = unsafe { assume_init(wide) };
    for (column, out) in out.iter_mut().enumerate() {
        let winners = (0..group).map(|row| wide[row * inner + column] as usize * group + row);
        let (value, mut best) = (|row: usize| matrix[row * inner + column], 0);
        for row in winners.chain(searched / inner..matrix.len() / inner) {
            let is_earlier_tie = row < best && !beats(op, value(best), value(row));
            if is_earlier_tie || beats(op, value(row), value(best)) {
                best = row;
            }
        }
        out.write(best as u32);
    }
}

/// Whether `value` replaces an earlier `best`.
#[inline(always)]
fn beats<T: Scalar>(op: Extreme, value: T, best: T) -> bool {
    let better = match op {
        Extreme::Max => value > best,
        Extreme::Min => value < best,
    };
    better | (value.is_nan() & !best.is_nan())
}

/// Marks the places of a row's extreme in bits, since a branch on them cannot be predicted.
#[inline(never)]
pub(super) fn search_short_rows<T: Scalar>(
    op: Extreme,
    x: &[T],
    len: usize,
    out: &mut [MaybeUninit<u32>],
) {
    for (row, out) in x.chunks_exact(len).zip(out) {
        let rest = row[1..].iter().copied();
        let best = match op {
            Extreme::Max => rest.fold(row[0], |best, x| if x > best { x } else { best }),
            Extreme::Min => rest.fold(row[0], |best, x| if x < best { x } else { best }),
        };
        let (mut equal, mut nan) = (0u32, 0u32);
        for &value in row.iter().rev() {
            equal = 2 * equal + u32::from(value == best);
            nan = 2 * nan + u32::from(value.is_nan());
        }
        out.write(if nan == 0 { equal } else { nan }.trailing_zeros());
    }
}

/// Finds the first block that holds the extreme, at vector speed, and then its place there.
#[inline(always)]
fn search_row<S: FloatSimd>(cpu: S, op: Extreme, row: &[S::Scalar]) -> usize {
    let (mut best, mut start) = (row[0], 0);
    for (index, block) in row.chunks(BAND).enumerate() {
        let extreme = match op {
            Extreme::Max => extreme_of::<S, Max>(cpu, block),
            Extreme::Min => extreme_of::<S, Min>(cpu, block),
        };
        if beats(op, extreme, best) {
            (best, start) = (extreme, index * BAND);
        }
    }
    if !best.is_nan() {
        let best = Vector::splat(cpu, best);
        while start + S::LANES < row.len() && !cpu.any(best.read(&row[start..]).equal(best)) {
            start += S::LANES;
        }
    }
    let is_best = |value: &S::Scalar| *value == best || value.is_nan();
    start + row[start..].iter().position(is_best).unwrap_or(0)
}

#[inline(always)]
fn extreme_of<S: Simd, F: FoldOp>(cpu: S, block: &[S::Scalar]) -> S::Scalar {
    if const { S::UNROLLED } {
        return fold_slice::<S, F>(cpu, block).first();
    }
    fold_row::<S, F>(cpu, block)
}

/// Free of branches, so that the compiler vectorises it across the columns.
#[inline(always)]
pub(super) fn search_columns<T: Scalar>(
    op: Extreme,
    band: &[T],
    stride: usize,
    out: &mut [MaybeUninit<u32>],
) {
    let width = out.len();
    let best = &mut [<T as Element>::ZERO; BAND][..width];
    let positions = &mut [0_u32; BAND][..width];
    best.copy_from_slice(&band[..width]);
    for (index, row) in band.chunks(stride).enumerate().skip(1) {
        for ((best, position), &value) in best.iter_mut().zip(&mut *positions).zip(row) {
            let wins = beats(op, value, *best);
            *best = if wins { value } else { *best };
            *position = if wins { index as u32 } else { *position };
        }
    }
    for (out, &position) in out.iter_mut().zip(&*positions) {
        out.write(position);
    }
}
