//! Multi-head self-attention in the layout of the projections around it, so that no pass over memory
//! is spent on separating heads or joining them.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;

use super::{Head, HeadScratch};
use crate::image::zeroed;
use crate::operand::assume_init;
use crate::simd::{LINE_BYTES, MAX_LANES, prefetch};
use crate::{Float, Matrix};

/// Attention over queries, keys and values stacked as `[sequences, positions, 3, heads, width]`.
#[derive(Clone, Copy, Debug)]
pub struct StackedHeads<'a, T> {
    /// In row-major order.
    pub stacked: &'a [T],
    /// `[sequences, positions, heads, width]`, which is the shape of the result. None is 0.
    pub shape: [usize; 4],
    /// Whether no position sees a later one.
    pub causal: bool,
    /// Shaped `[sequences, positions]`: whether any position may see that one.
    pub keep: Option<&'a [bool]>,
}

/// An output whose rows the heads write side by side.
struct Interleaved<T>(*mut T);

// SAFETY: it stands for an exclusive borrow, of which each head writes only its own part.
unsafe impl<T: Float> Sync for Interleaved<T> {}

impl<'a, T: Float> StackedHeads<'a, T> {
    /// The scratch that [`forward`](Self::forward) needs or, given `dy`, [`backward`](Self::backward).
    pub fn scratch_len(&self, dy: Option<&[T]>) -> usize {
        let dy = dy.map(|dy| self.matrix(dy, 1, 0, 0));
        self.results_room(if dy.is_some() { 3 } else { 1 }) + self.head(0).scratch_len(dy.as_ref())
    }

    /// Fills `out` with the result.
    ///
    /// # Panics
    /// If a length does not fit the shape, or `scratch` is too short.
    pub fn forward<'o>(
        &self,
        out: &'o mut [MaybeUninit<T>],
        scratch: &mut [MaybeUninit<T>],
    ) -> &'o mut [T] {
        self.each_head(None, out, scratch, |n, [out], scratch| {
            self.head(n).forward(out, scratch)
        })
    }

    /// Fills `out` with the gradient of `stacked`, given that of the result.
    ///
    /// # Panics
    /// As [`forward`](Self::forward) does.
    pub fn backward<'o>(
        &self,
        dy: &[T],
        out: &'o mut [MaybeUninit<T>],
        scratch: &mut [MaybeUninit<T>],
    ) -> &'o mut [T] {
        self.each_head(Some(dy), out, scratch, |n, [dq, dk, dv], scratch| {
            dk.fill(T::ZERO);
            dv.fill(T::ZERO);
            self.head(n)
                .backward(&self.matrix(dy, 1, 0, n), [dq, dk, dv], scratch);
        })
    }

    /// Lets `run` compute each head's `N` matrices in the scratch, and copies them to their places.
    fn each_head<'o, const N: usize>(
        &self,
        dy: Option<&[T]>,
        out: &'o mut [MaybeUninit<T>],
        scratch: &mut [MaybeUninit<T>],
        run: impl Fn(usize, [&mut [T]; N], &mut HeadScratch<'_, T>) + Sync,
    ) -> &'o mut [T] {
        let [sequences, positions, heads, width] = self.shape;
        let len = self.shape.into_iter().fold(1, usize::saturating_mul);
        assert!(
            len > 0
                && self.stacked.len() == len.saturating_mul(3)
                && out.len() == N * len
                && dy.is_none_or(|dy| dy.len() == len),
            "attention: the lengths do not fit {:?}",
            self.shape
        );
        let (first, count, shared) = (
            self.head(0),
            sequences * heads,
            &Interleaved(out.as_mut_ptr().cast::<T>()),
        );
        let team = first.team(count, dy.is_some(), scratch.len());
        let parts = team.ranges(count, 1);
        team.share(parts, scratch, |part, scratch| {
            let (results, rest) = scratch.split_at_mut(self.results_room(N));
            let (results, scratch) = (zeroed(results), &mut first.carve(dy.is_some(), rest));
            for n in part {
                let Head { q, k, v, .. } = self.head(n);
                [q, k, v]
                    .into_iter()
                    .chain(dy.map(|dy| self.matrix(dy, 1, 0, n)))
                    .for_each(fetch);
                let mut matrices = results.chunks_exact_mut(positions * width);
                run(
                    n,
                    [(); N].map(|()| matrices.next().expect("there is room for each")),
                    scratch,
                );
                for (which, matrix) in results.chunks_exact(positions * width).take(N).enumerate() {
                    let mut to = self.start(N, which, n);
                    for row in matrix.chunks_exact(width) {
                        // SAFETY: this is a row of head `n` in an output of the checked length, and no
                        // other part has that head.
                        unsafe {
                            shared
                                .0
                                .add(to)
                                .copy_from_nonoverlapping(row.as_ptr(), width)
                        };
                        to += N * heads * width;
                    }
                }
            }
        });
        // SAFETY: the rows of all heads tile the output, and each has been written.
        unsafe { assume_init(out) }
    }

    fn results_room(&self, matrices: usize) -> usize {
        (matrices * self.shape[1] * self.shape[3]).next_multiple_of(MAX_LANES)
    }

    fn head(&self, n: usize) -> Head<'a, T> {
        let [q, k, v] = [0, 1, 2].map(|which| self.matrix(self.stacked, 3, which, n));
        let [_, positions, heads, _] = self.shape;
        Head {
            q,
            k,
            v,
            causal: self.causal,
            keep: (self.keep).map(|keep| &keep[n / heads * positions..][..positions]),
        }
    }

    /// Where a matrix of head `n` starts in `[sequences, positions, kinds, heads, width]`.
    fn start(&self, kinds: usize, which: usize, n: usize) -> usize {
        let [_, positions, heads, width] = self.shape;
        ((n / heads * positions * kinds + which) * heads + n % heads) * width
    }

    fn matrix<'d>(&self, data: &'d [T], kinds: usize, which: usize, n: usize) -> Matrix<'d, T> {
        let [_, positions, heads, width] = self.shape;
        Matrix {
            data: &data[self.start(kinds, which, n)..],
            rows: positions,
            cols: width,
            row_stride: kinds * heads * width,
            col_stride: 1,
        }
    }
}

/// Asks for all rows at once. The products would wait for them one by one.
fn fetch<T>(matrix: Matrix<'_, T>) {
    for row in matrix.data.chunks(matrix.row_stride).take(matrix.rows) {
        row[..matrix.cols]
            .iter()
            .step_by(LINE_BYTES / size_of::<T>())
            .for_each(|value| prefetch(value));
    }
}
