//! Pairwise folds down the columns of a row-major matrix.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;

use super::fold::FoldOp;
use crate::Element;
use crate::simd::{Simd, Vector, enter, for_each_chunk};

/// Columns per pass. Each level of the pairwise tree keeps this many partial results on the stack.
pub(super) const BAND: usize = 256;
/// How many rows are folded in order before the pairwise tree takes over.
const BLOCK_ROWS: usize = 32;
/// Vectors of adjacent columns that are folded side by side.
const CHAINS: usize = 4;

/// How many rows of a tall, narrow matrix to fold as one, so that they fill whole vectors.
pub(super) fn rows_side_by_side(rows: usize, columns: usize) -> usize {
    if columns >= BAND / CHAINS || rows < 3 * BLOCK_ROWS {
        return 1;
    }
    1 << (BAND / columns).min(rows / 8).ilog2()
}

/// The vector steps of one fold. The loops around them are compiled once for all folds and
/// instruction sets.
pub(super) struct ColumnFold<T> {
    /// Folds this many rows of a band, which lie this far apart, in order.
    block: fn(&[T], usize, usize, &mut [T]),
    /// Combines later totals into earlier ones.
    merge: fn(&mut [T], &[T]),
}

impl<T: Element> ColumnFold<T> {
    pub(super) fn of<S: Simd<Scalar = T>, F: FoldOp>() -> Self {
        Self {
            block: fold_block::<S, F>,
            merge: merge_totals::<S, F>,
        }
    }

    /// Folds each column of the matrices in `x`, which is not empty.
    #[inline(never)]
    pub(super) fn run(&self, x: &[T], [_, rows, stride]: [usize; 3], out: &mut [MaybeUninit<T>]) {
        let (mut totals, group) = ([T::ZERO; BAND], rows_side_by_side(rows, stride));
        for (matrix, out) in x.chunks(rows * stride).zip(out.chunks_mut(stride)) {
            for (band, out) in out.chunks_mut(BAND).enumerate() {
                let totals = &mut totals[..out.len()];
                match group {
                    1 => self.fold_band(&matrix[band * BAND..], rows, stride, totals),
                    _ => self.fold_narrow(matrix, group, totals),
                }
                for (out, &total) in out.iter_mut().zip(&*totals) {
                    out.write(total);
                }
            }
        }
    }

    /// Folds the first columns of rows that begin `stride` apart, one for each element of `out`.
    #[inline(never)]
    pub(super) fn run_spaced(
        &self,
        x: &[T],
        [rows, stride]: [usize; 2],
        out: &mut [MaybeUninit<T>],
    ) {
        for (band, out) in out.chunks_mut(BAND).enumerate() {
            self.fold_band(&x[band * BAND..], rows, stride, crate::image::zeroed(out));
        }
    }

    /// Folds each `group` of rows as one wide row, and then the rows of that result.
    fn fold_narrow(&self, matrix: &[T], group: usize, totals: &mut [T]) {
        let (stride, width) = (totals.len(), group * totals.len());
        let wide = &mut [T::ZERO; BAND][..width];
        self.fold_band(matrix, matrix.len() / width, width, wide);
        let rest = matrix.chunks_exact(width).remainder();
        (self.merge)(&mut wide[..rest.len()], rest);
        self.fold_band(wide, group, stride, totals);
    }

    fn fold_band(&self, band: &[T], rows: usize, stride: usize, totals: &mut [T]) {
        if rows <= BLOCK_ROWS {
            return (self.block)(band, rows, stride, totals);
        }
        let half = (rows / 2).next_multiple_of(BLOCK_ROWS);
        self.fold_band(band, half, stride, totals);
        let lower = &mut [T::ZERO; BAND][..totals.len()];
        self.fold_band(&band[half * stride..], rows - half, stride, lower);
        (self.merge)(totals, lower);
    }
}

fn merge_totals<S: Simd, F: FoldOp>(totals: &mut [S::Scalar], later: &[S::Scalar]) {
    let cpu = S::new();
    enter!(S, cpu, {
        let zero = Vector::zero(cpu);
        for_each_chunk::<S>(
            totals.len(),
            #[inline(always)]
            |at| {
                let totals = &mut totals[at.clone()];
                // In the other order, an extreme becomes a masked store, which is slow on AMD processors.
                F::combine(zero.read(&later[at]), zero.read(totals)).write(totals);
            },
        );
    });
}

fn fold_block<S: Simd, F: FoldOp>(
    band: &[S::Scalar],
    rows: usize,
    stride: usize,
    totals: &mut [S::Scalar],
) {
    let (cpu, width) = (S::new(), totals.len());
    let last_row = rows.saturating_sub(1).saturating_mul(stride);
    assert!(last_row.saturating_add(width) <= band.len());
    enter!(S, cpu, {
        let identity = Vector::splat(cpu, F::identity());
        let place = |row: usize, column: usize| band.as_ptr().wrapping_add(row * stride + column);
        let mut column = 0;
        // SAFETY: every row has `width` columns, as was checked, and so has `totals`.
        unsafe {
            while column + CHAINS * S::LANES <= width {
                let mut chains = [identity; CHAINS];
                for row in 0..rows {
                    for (i, chain) in chains.iter_mut().enumerate() {
                        let values = identity.load(place(row, column + i * S::LANES), S::LANES);
                        *chain = F::combine(*chain, values);
                    }
                }
                for chain in chains {
                    chain.store(totals.as_mut_ptr().add(column), S::LANES);
                    column += S::LANES;
                }
            }
            while column < width {
                let mut total = identity;
                for row in 0..rows {
                    total = F::combine(total, identity.load(place(row, column), width - column));
                }
                total.write(&mut totals[column..]);
                column += S::LANES;
            }
        }
    });
}
