//! Pairwise folds down the columns of a row-major matrix.

use std::mem::MaybeUninit;

use super::fold::Fold;
use crate::Element;
use crate::simd::{Backend, Vector, for_each_chunk};

/// Columns per pass. Each level of the pairwise tree keeps this many partial results on the stack.
const BAND: usize = 256;
/// How many rows are folded in order before the pairwise tree takes over.
const BLOCK_ROWS: usize = 32;
/// Vectors of adjacent columns that are folded side by side.
const CHAINS: usize = 4;

/// Folds each column of `matrix`, which has `out.len()` of them and at least one row.
pub(super) fn fold_columns<B: Backend, F: Fold>(
    cpu: B,
    matrix: &[B::Scalar],
    rows: usize,
    out: &mut [MaybeUninit<B::Scalar>],
) {
    let stride = out.len();
    let mut totals = [B::Scalar::ZERO; BAND];
    for (band, out) in out.chunks_mut(BAND).enumerate() {
        let totals = &mut totals[..out.len()];
        fold_band::<B, F>(cpu, &matrix[band * BAND..], rows, stride, totals);
        for (out, &total) in out.iter_mut().zip(&*totals) {
            out.write(total);
        }
    }
}

fn fold_band<B: Backend, F: Fold>(
    cpu: B,
    band: &[B::Scalar],
    rows: usize,
    stride: usize,
    totals: &mut [B::Scalar],
) {
    if rows <= BLOCK_ROWS {
        return cpu.enter(
            #[inline(always)]
            move || fold_block::<B, F>(cpu, band, rows, stride, totals),
        );
    }
    let half = (rows / 2).next_multiple_of(BLOCK_ROWS);
    fold_band::<B, F>(cpu, band, half, stride, totals);
    let lower = &mut [B::Scalar::ZERO; BAND][..totals.len()];
    fold_band::<B, F>(cpu, &band[half * stride..], rows - half, stride, lower);
    cpu.enter(
        #[inline(always)]
        move || {
            let zero = Vector::zero(cpu);
            for_each_chunk::<B>(
                totals.len(),
                #[inline(always)]
                |at| {
                    let totals = &mut totals[at.clone()];
                    F::combine(zero.read(totals), zero.read(&lower[at])).write(totals);
                },
            );
        },
    );
}

#[inline(always)]
fn fold_block<B: Backend, F: Fold>(
    cpu: B,
    band: &[B::Scalar],
    rows: usize,
    stride: usize,
    totals: &mut [B::Scalar],
) {
    let identity = Vector::splat(cpu, F::identity());
    let mut column = 0;
    let mut groups = totals.chunks_exact_mut(CHAINS * B::LANES);
    for totals in &mut groups {
        let mut chains = [identity; CHAINS];
        for row in 0..rows {
            let values = &band[row * stride + column..][..CHAINS * B::LANES];
            for (i, chain) in chains.iter_mut().enumerate() {
                *chain = F::combine(*chain, identity.read(&values[i * B::LANES..]));
            }
        }
        for (i, chain) in chains.into_iter().enumerate() {
            chain.write(&mut totals[i * B::LANES..]);
        }
        column += CHAINS * B::LANES;
    }
    for totals in groups.into_remainder().chunks_mut(B::LANES) {
        let mut total = identity;
        for row in 0..rows {
            let values = &band[row * stride + column..][..totals.len()];
            total = F::combine(total, identity.read(values));
        }
        total.write(totals);
        column += B::LANES;
    }
}
