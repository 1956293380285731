//! Layer normalisation of rows. The backward pass finds a row's statistics again while it is in
//! the cache, so none are saved.

use std::mem::MaybeUninit;
use std::ops::Range;

use crate::reduce::fold::{Sum, fold_chunks, fold_slice};
use crate::simd::{FloatBackend, Vector, for_each_chunk};
use crate::threads::take;
use crate::{Float, Real, Team};

/// Where [`layer_norm_grad`] puts the gradients.
#[derive(Debug)]
pub struct NormGrads<'a, T> {
    /// Is filled.
    pub x: &'a mut [MaybeUninit<T>],
    /// Is added to.
    pub weight: &'a mut [T],
    /// Is added to.
    pub bias: &'a mut [T],
}

/// `(x - mean) / √(variance + eps) * weight + bias` for each row as long as `weight`.
#[inline]
pub fn layer_norm<T: Float>(
    x: &[T],
    [weight, bias]: [&[T]; 2],
    eps: T,
    mut out: &mut [MaybeUninit<T>],
) {
    if has_rows(
        x.len(),
        weight.len(),
        [out.len(), out.len(), bias.len(), bias.len()],
    ) {
        let team = Team::gather::<T>(x.len() / 2, 0);
        let rows = team.ranges(x.len(), weight.len());
        let parts = rows.map(|rows| (take(&mut out, rows.len()), &x[rows]));
        team.for_each(parts, |(out, x)| {
            (T::float_kernels().sequence.layer_norm)(x, [weight, bias], eps, out);
        });
    }
}

/// The gradients of [`layer_norm`], given that of its result.
#[inline]
pub fn layer_norm_grad<T: Float>([x, weight, dy]: [&[T]; 3], eps: T, grads: NormGrads<'_, T>) {
    if has_rows(
        x.len(),
        weight.len(),
        [
            dy.len(),
            grads.x.len(),
            grads.weight.len(),
            grads.bias.len(),
        ],
    ) {
        (T::float_kernels().sequence.layer_norm_grad)([x, weight, dy], eps, grads);
    }
}

fn has_rows(len: usize, width: usize, others: [usize; 4]) -> bool {
    assert!(
        len.is_multiple_of(width) && others == [len, len, width, width],
        "layer_norm: lengths {len}, {width} and {others:?} do not fit"
    );
    len > 0
}

/// A row with its statistics, each in every lane.
#[derive(Clone, Copy)]
struct Row<'a, B: FloatBackend> {
    x: &'a [B::Scalar],
    mean: Vector<B>,
    inverse_deviation: Vector<B>,
}

impl<'a, B: FloatBackend> Row<'a, B> {
    #[inline(always)]
    fn new(cpu: B, x: &'a [B::Scalar], eps: B::Scalar) -> Self {
        let sum = fold_slice::<B, Sum>(cpu, x);
        let count = sum.constant(x.len() as f64);
        let mean = sum / count;
        let squares = fold_chunks::<B, Sum>(
            cpu,
            x.len(),
            #[inline(always)]
            |at| {
                let centred = mean.read(&x[at]) - mean;
                centred * centred
            },
        );
        let inverse_deviation =
            sum.constant(1.0) / (squares / count + Vector::splat(cpu, eps)).sqrt();
        Self {
            x,
            mean,
            inverse_deviation,
        }
    }

    /// Lanes past the range are zero.
    #[inline(always)]
    fn normalised(&self, at: &Range<usize>) -> Vector<B> {
        (self.mean.read(&self.x[at.clone()]) - self.mean) * self.inverse_deviation
    }
}

pub(super) fn kernel<B: FloatBackend>(
    x: &[B::Scalar],
    [weight, bias]: [&[B::Scalar]; 2],
    eps: B::Scalar,
    out: &mut [MaybeUninit<B::Scalar>],
) {
    let (cpu, width) = (B::new(), weight.len());
    cpu.enter(
        #[inline(always)]
        move || {
            let zero = Vector::zero(cpu);
            for (x, out) in x.chunks_exact(width).zip(out.chunks_exact_mut(width)) {
                let row = Row::new(cpu, x, eps);
                for_each_chunk::<B>(
                    width,
                    #[inline(always)]
                    |at| {
                        let (weight, bias) =
                            (zero.read(&weight[at.clone()]), zero.read(&bias[at.clone()]));
                        row.normalised(&at).mul_add(weight, bias).init(&mut out[at]);
                    },
                );
            }
        },
    );
}

pub(super) fn grad_kernel<B: FloatBackend>(
    [x, weight, dy]: [&[B::Scalar]; 3],
    eps: B::Scalar,
    grads: NormGrads<'_, B::Scalar>,
) {
    let (cpu, width) = (B::new(), weight.len());
    cpu.enter(
        #[inline(always)]
        move || {
            let zero = Vector::zero(cpu);
            let count = zero.constant(width as f64);
            for ((x, dy), dx) in x
                .chunks_exact(width)
                .zip(dy.chunks_exact(width))
                .zip(grads.x.chunks_exact_mut(width))
            {
                let row = Row::new(cpu, x, eps);
                let (mut shift, mut slope) = (zero, zero);
                for_each_chunk::<B>(
                    width,
                    #[inline(always)]
                    |at| {
                        let (dy, normalised) = (zero.read(&dy[at.clone()]), row.normalised(&at));
                        let weighted = dy * zero.read(&weight[at.clone()]);
                        (shift, slope) = (shift + weighted, weighted.mul_add(normalised, slope));
                        let (dw, db) = (&mut grads.weight[at.clone()], &mut grads.bias[at]);
                        dy.mul_add(normalised, zero.read(dw)).write(dw);
                        (dy + zero.read(db)).write(db);
                    },
                );
                let (shift, slope) = (
                    shift.across(std::ops::Add::add) / count,
                    slope.across(std::ops::Add::add) / count,
                );
                for_each_chunk::<B>(
                    width,
                    #[inline(always)]
                    |at| {
                        let weighted = zero.read(&dy[at.clone()]) * zero.read(&weight[at.clone()]);
                        ((weighted - shift - row.normalised(&at) * slope) * row.inverse_deviation)
                            .init(&mut dx[at]);
                    },
                );
            }
        },
    );
}
