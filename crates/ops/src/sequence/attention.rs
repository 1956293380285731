//! Scaled dot-product attention, a block of queries at a time.
//!
//! Only one block's scores exist at once, and the backward pass computes them again. Under a
//! causal mask, the keys after a block's last query are never read.

use std::array;
use std::mem::MaybeUninit;
use std::ops::{Add, Range};

use crate::image::zeroed;
use crate::kernels::kernel_table;
use crate::reduce::fold::{Sum, fold_chunks};
use crate::simd::{FloatScalar, FloatSimd, MAX_LANES, Scalar, Vector, enter, for_each_chunk};
use crate::threads::take;
use crate::{
    Dst, Element, Epilogue, Float, Matrix, Real, Team, formula::flush, matmul, matmul_scratch,
};

/// Queries per block: enough to pay for packing the keys, and few enough to skip most masked scores.
const BLOCK: usize = 32;

kernel_table! {
    struct AttentionKernels<T, S> {
        weights: fn(&mut [T], usize, usize, T) = weights_kernel::<S>,
        score_grad: fn(&[T], &mut [T], usize, T) = score_grad_kernel::<S>,
    }
}

/// One head of one sequence: `softmax(q · kᵀ / √d) · v`.
#[derive(Clone, Copy, Debug)]
pub struct Head<'a, T> {
    /// A row per query.
    pub q: Matrix<'a, T>,
    /// A row per key, as wide as `q`. Neither `k` nor `v` is empty.
    pub k: Matrix<'a, T>,
    /// A row per key.
    pub v: Matrix<'a, T>,
    /// The queries are the last positions of the keys' sequence, and none sees a later key.
    pub causal: bool,
    /// For each key, whether any query may see it. A query that sees none gives zeros.
    pub keep: Option<&'a [bool]>,
}

/// Working space for heads of one geometry.
#[derive(Debug)]
pub struct HeadScratch<'a, T> {
    /// [`Head::scores_len`] elements, or twice that for [`Head::backward`].
    pub scores: &'a mut [T],
    /// [`Head::packing_len`] elements.
    pub packing: &'a mut [MaybeUninit<T>],
}

/// Some queries, and the keys and values that they see.
struct QueryBlock<'a, T> {
    rows: Range<usize>,
    head: Head<'a, T>,
}

impl<'a, T: Float> Head<'a, T> {
    /// The size of one block of scores.
    pub fn scores_len(&self) -> usize {
        self.q.rows.min(BLOCK) * self.k.rows
    }

    /// The scratch that the products need, with those of the backward pass if `dy` is given.
    pub fn packing_len(&self, dy: Option<&Matrix<'_, T>>) -> usize {
        let need = |QueryBlock {
                        rows,
                        head: Head { q, k, v, .. },
                    }: QueryBlock<'a, T>| {
            let p = dense(&[], q.rows, k.rows);
            let backward = dy.map_or(0, |dy| {
                let dy = rows_of(dy, rows);
                let products = [(t(p), dy), (dy, t(v)), (p, k), (t(p), q)];
                products
                    .iter()
                    .map(|(a, b)| matmul_scratch(a, b))
                    .fold(0, usize::max)
            });
            matmul_scratch(&q, &t(k))
                .max(matmul_scratch(&p, &v))
                .max(backward)
        };
        self.blocks().map(need).fold(0, usize::max)
    }

    /// The scratch that [`share`](Self::share) needs.
    pub fn scratch_len(&self, dy: Option<&Matrix<'_, T>>) -> usize {
        self.scores_room(dy.is_some()) + self.packing_len(dy)
    }

    /// Shares `count` heads of this one's geometry among threads. `run` gets a head's number, its
    /// piece of each of `outputs`, and scratch: for the backward pass too, if `dy` is given.
    ///
    /// # Panics
    /// If `scratch` is shorter than [`scratch_len`](Self::scratch_len).
    pub fn share<const N: usize>(
        &self,
        count: usize,
        dy: Option<&Matrix<'_, T>>,
        mut outputs: [&mut [T]; N],
        scratch: &mut [MaybeUninit<T>],
        run: impl Fn(usize, [&mut [T]; N], &mut HeadScratch<'_, T>) + Sync,
    ) {
        fn take_heads<'o, T, const N: usize>(
            outputs: &mut [&'o mut [T]; N],
            heads: usize,
            left: usize,
        ) -> [&'o mut [T]; N] {
            (outputs.each_mut()).map(|rest| take(rest, rest.len() / left * heads))
        }

        let team = self.team(count, dy.is_some(), scratch.len());
        let parts = (team.ranges(count, 1)).map(|heads| {
            (
                take_heads(&mut outputs, heads.len(), count - heads.start),
                heads,
            )
        });
        team.share(parts, scratch, |(mut outputs, heads), scratch| {
            let scratch = &mut self.carve(dy.is_some(), scratch);
            for n in heads.clone() {
                run(n, take_heads(&mut outputs, 1, heads.end - n), scratch);
            }
        });
    }

    pub(super) fn team(&self, count: usize, backward: bool, scratch: usize) -> Team {
        let products = if backward { 5 } else { 2 };
        let each = matmul::cost(self.q.rows, self.q.cols, self.k.rows).saturating_mul(products);
        // One head is left to its products, which may be large enough to share.
        let cost = if count > 1 {
            each.saturating_mul(count)
        } else {
            0
        };
        Team::gather::<T>(cost, scratch)
    }

    /// Divides [`scratch_len`](Self::scratch_len) elements.
    pub(super) fn carve<'s>(
        &self,
        backward: bool,
        scratch: &'s mut [MaybeUninit<T>],
    ) -> HeadScratch<'s, T> {
        let (scores, packing) = scratch.split_at_mut(self.scores_room(backward));
        HeadScratch {
            scores: zeroed(scores),
            packing,
        }
    }

    fn scores_room(&self, backward: bool) -> usize {
        ((1 + usize::from(backward)) * self.scores_len()).next_multiple_of(MAX_LANES)
    }

    /// Overwrites the row-major `out` with a row per query.
    pub fn forward(&self, out: &mut [T], scratch: &mut HeadScratch<'_, T>) {
        for QueryBlock { rows, head } in self.blocks() {
            let p = head.weights(scratch.scores, scratch.packing);
            product(
                p,
                head.v,
                false,
                &mut out[rows.start * self.v.cols..],
                scratch.packing,
            );
        }
    }

    /// Overwrites `dq` and adds to `dk` and `dv`, all row-major, given the result's gradient.
    pub fn backward(
        &self,
        dy: &Matrix<'_, T>,
        [dq, dk, dv]: [&mut [T]; 3],
        scratch: &mut HeadScratch<'_, T>,
    ) {
        let (weights, scores) = scratch.scores.split_at_mut(self.scores_len());
        for QueryBlock { rows, head } in self.blocks() {
            let (p, dy) = (
                head.weights(weights, scratch.packing),
                rows_of(dy, rows.clone()),
            );
            product(t(p), dy, true, dv, scratch.packing);
            let ds = product(dy, t(head.v), false, scores, scratch.packing);
            (AttentionKernels::active().score_grad)(p.data, ds, p.cols, self.scale());
            let ds = dense(ds, p.rows, p.cols);
            product(
                ds,
                head.k,
                false,
                &mut dq[rows.start * self.q.cols..],
                scratch.packing,
            );
            product(t(ds), head.q, true, dk, scratch.packing);
        }
    }

    fn scale(&self) -> T {
        T::from_f64((self.q.cols as f64).sqrt().recip())
    }

    fn blocks(&self) -> impl Iterator<Item = QueryBlock<'a, T>> {
        let Self {
            q,
            k,
            v,
            causal,
            keep,
        } = *self;
        (0..q.rows).step_by(BLOCK).map(move |start| {
            let rows = start..q.rows.min(start + BLOCK);
            let seen = if causal {
                k.rows - (q.rows - rows.end)
            } else {
                k.rows
            };
            let head = Head {
                q: rows_of(&q, rows.clone()),
                k: rows_of(&k, 0..seen),
                v: rows_of(&v, 0..seen),
                causal,
                keep: keep.map(|keep| &keep[..seen]),
            };
            QueryBlock { rows, head }
        })
    }

    fn weights<'p>(&self, scores: &'p mut [T], packing: &mut [MaybeUninit<T>]) -> Matrix<'p, T> {
        let (queries, keys) = (self.q.rows, self.k.rows);
        let scores = product(self.q, t(self.k), false, scores, packing);
        let first_sees = if self.causal {
            keys - queries + 1
        } else {
            keys
        };
        // The queries that see no key come first, since each sees all that the last one did.
        let blind = self.keep.map_or(0, |keep| {
            hide(scores, keep);
            match keep.iter().position(|&kept| kept) {
                Some(first) => (first + 1).saturating_sub(first_sees),
                None => queries,
            }
        });
        let (zeros, rest) = scores.split_at_mut(blind * keys);
        zeros.fill(T::ZERO);
        (AttentionKernels::active().weights)(rest, keys, first_sees + blind, self.scale());
        dense(scores, queries, keys)
    }
}

/// Sets the scores of the keys that are not kept to -∞. Padding comes in runs, so each is one fill.
fn hide<T: Float>(scores: &mut [T], keep: &[bool]) {
    let mut start = 0;
    for run in keep.chunk_by(|a, b| a == b) {
        if !run[0] {
            for row in scores.chunks_exact_mut(keep.len()) {
                row[start..][..run.len()].fill(T::from_f64(f64::NEG_INFINITY));
            }
        }
        start += run.len();
    }
}

fn dense<T>(data: &[T], rows: usize, cols: usize) -> Matrix<'_, T> {
    Matrix {
        data,
        rows,
        cols,
        row_stride: cols,
        col_stride: 1,
    }
}

fn t<T>(m: Matrix<'_, T>) -> Matrix<'_, T> {
    Matrix {
        data: m.data,
        rows: m.cols,
        cols: m.rows,
        row_stride: m.col_stride,
        col_stride: m.row_stride,
    }
}

fn rows_of<'a, T: Copy>(m: &Matrix<'a, T>, rows: Range<usize>) -> Matrix<'a, T> {
    Matrix {
        data: &m.data[rows.start * m.row_stride..],
        rows: rows.len(),
        ..*m
    }
}

/// Writes or adds `a · b` at the start of `out`, and returns that part.
fn product<'o, T: Float>(
    a: Matrix<'_, T>,
    b: Matrix<'_, T>,
    accumulate: bool,
    out: &'o mut [T],
    packing: &mut [MaybeUninit<T>],
) -> &'o mut [T] {
    let out = &mut out[..a.rows * b.cols];
    matmul(
        a,
        b,
        Epilogue {
            accumulate,
            bias: None,
        },
        Dst::Init(out),
        packing,
    );
    out
}

/// Turns up to [`BLOCK`] rows of scores into weights. The first row sees `first_sees` keys and each
/// next one more.
///
/// Each stage covers all rows before the next starts, so that short rows overlap in the processor.
fn weights_kernel<S: FloatSimd>(
    scores: &mut [S::Scalar],
    keys: usize,
    first_sees: usize,
    scale: S::Scalar,
) {
    let cpu = S::new();
    enter!(S, cpu, {
        let (zero, scale) = (Vector::zero(cpu), Vector::splat(cpu, scale));
        let lowest = Vector::splat(cpu, S::Scalar::LOWEST);
        let lanes = zero.read(&array::from_fn::<_, MAX_LANES, _>(|lane| {
            S::Scalar::from_f64(lane as f64)
        }));
        // The keys that a row sees, and those masked ones that share their last vector.
        let span = |row: usize| keys.min((first_sees + row).next_multiple_of(S::LANES));
        let mut totals = [zero; BLOCK];

        for (index, row) in scores.chunks_exact_mut(keys).enumerate() {
            let (sees, row) = (first_sees + index, &mut row[..span(index)]);
            if sees < row.len() {
                let last = &mut row[sees - sees % S::LANES..];
                let seen = lanes.less(zero.constant((sees % S::LANES) as f64));
                Vector::select(seen, zero.read(last), lowest).write(last);
            }
            // A NaN is passed over here, and spoils the row through its sum.
            let mut max = lowest;
            for_each_chunk::<S>(
                row.len(),
                #[inline(always)]
                |at| max = larger(max, lowest.read(&row[at])),
            );
            totals[index] = max.across(larger);
        }
        for (index, row) in scores.chunks_exact_mut(keys).enumerate() {
            let (max, row, mut sum) = (totals[index], &mut row[..span(index)], zero);
            for_each_chunk::<S>(
                row.len(),
                #[inline(always)]
                |at| {
                    let exp = ((lowest.read(&row[at.clone()]) - max) * scale).exp();
                    exp.write(&mut row[at]);
                    sum = sum + exp;
                },
            );
            totals[index] = sum;
        }
        for total in &mut totals[..scores.len() / keys] {
            *total = zero.constant(1.0) / total.across(Add::add);
        }
        // Tiny weights would send denormal numbers through the products.
        let floor = zero.constant(S::Scalar::TINY.sqrt());
        for (index, row) in scores.chunks_exact_mut(keys).enumerate() {
            let (share, sees) = (totals[index], first_sees + index);
            for_each_chunk::<S>(
                keys,
                #[inline(always)]
                |at| {
                    let (seen, part) = (at.start < sees, &mut row[at]);
                    let exp = if seen { zero.read(part) } else { zero };
                    (flush(exp, floor) * share).write(part);
                },
            );
        }
    });
}

#[inline(always)]
fn larger<R: Real>(a: R, b: R) -> R {
    R::select(a.less(b), b, a)
}

/// Turns the gradient of the weights into that of the unscaled scores.
fn score_grad_kernel<S: FloatSimd>(
    weights: &[S::Scalar],
    grads: &mut [S::Scalar],
    keys: usize,
    scale: S::Scalar,
) {
    let cpu = S::new();
    enter!(S, cpu, {
        let (zero, scale) = (Vector::zero(cpu), Vector::splat(cpu, scale));
        for (p, g) in weights.chunks_exact(keys).zip(grads.chunks_exact_mut(keys)) {
            let mean = fold_chunks::<S, Sum>(
                cpu,
                keys,
                #[inline(always)]
                |at| zero.read(&p[at.clone()]) * zero.read(&g[at]),
            );
            for_each_chunk::<S>(
                keys,
                #[inline(always)]
                |at| {
                    (zero.read(&p[at.clone()]) * (zero.read(&g[at.clone()]) - mean) * scale)
                        .write(&mut g[at])
                },
            );
        }
    });
}
