//! The position of an extreme.

use std::mem::MaybeUninit;

use super::fold::{Max, Min, fold_slice};
use super::{Extreme, check_dims};
use crate::Element;
use crate::simd::{Backend, Scalar};

/// Values that are searched together.
const BAND: usize = 256;

pub(crate) fn arg_reduce_kernel<B: Backend>(
    op: Extreme,
    x: &[B::Scalar],
    dims @ [_, len, inner]: [usize; 3],
    out: &mut [MaybeUninit<u32>],
) {
    check_dims(x.len(), dims, out.len());
    if out.is_empty() {
        return;
    }
    assert!(len > 0, "arg_reduce: {op:?} of no values");
    assert!(
        u32::try_from(len - 1).is_ok(),
        "arg_reduce: an index below {len} may not fit u32"
    );
    let cpu = B::new();
    if inner == 1 {
        return cpu.enter(
            #[inline(always)]
            move || {
                for (row, out) in x.chunks(len).zip(out) {
                    out.write(search_row(cpu, op, row) as u32);
                }
            },
        );
    }
    for (matrix, out) in x.chunks(len * inner).zip(out.chunks_mut(inner)) {
        for (band, out) in out.chunks_mut(BAND).enumerate() {
            let band = &matrix[band * BAND..];
            cpu.enter(
                #[inline(always)]
                move || search_columns(op, band, inner, out),
            );
        }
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

/// Finds the first block that holds the extreme, at vector speed, and then its place there.
#[inline(always)]
fn search_row<B: Backend>(cpu: B, op: Extreme, row: &[B::Scalar]) -> usize {
    let (mut best, mut start) = (row[0], 0);
    for (index, block) in row.chunks(BAND).enumerate() {
        let extreme = match op {
            Extreme::Max => fold_slice::<B, Max>(cpu, block).first(),
            Extreme::Min => fold_slice::<B, Min>(cpu, block).first(),
        };
        if beats(op, extreme, best) {
            (best, start) = (extreme, index * BAND);
        }
    }
    let is_best = |value: &B::Scalar| *value == best || value.is_nan();
    start + row[start..].iter().position(is_best).unwrap_or(0)
}

/// Free of branches, so that the compiler vectorises it across the columns.
#[inline(always)]
fn search_columns<T: Scalar>(op: Extreme, band: &[T], stride: usize, out: &mut [MaybeUninit<u32>]) {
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
