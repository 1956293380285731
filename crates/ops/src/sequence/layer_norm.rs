//! Layer normalisation of rows. The backward pass finds a row's statistics again while it is in
//! the cache, so none are saved.

use std::mem::MaybeUninit;
use std::ops::Range;

use crate::kernels::kernel_table;
use crate::operand::assume_init;
use crate::reduce::fold::{Sum, fold_chunks, fold_slice};
use crate::share::share_slices;
use crate::simd::{FloatScalar, FloatSimd, Vector, enter, for_each_chunk};
use crate::{Element, Float, Real};

/// The most rows in a group, and the most bytes, so that it stays in the first-level cache.
const GROUP: usize = 8;
const GROUP_BYTES: usize = 8 << 10;

kernel_table! {
    struct LayerNormKernels<T, S> {
        layer_norm: fn(&[T], [&[T]; 2], T, &mut [MaybeUninit<T>]) = kernel::<S>,
        layer_norm_grad: fn([&[T]; 3], T, NormGrads<'_, '_, T>) = grad_kernel::<S>,
    }
}

/// Where [`layer_norm_grad`] puts the gradients.
#[derive(Debug)]
pub struct NormGrads<'x, 'a, T> {
    /// Is filled.
    pub x: &'x mut [MaybeUninit<T>],
    /// Is added to.
    pub weight: &'a mut [T],
    /// Is added to.
    pub bias: &'a mut [T],
}

/// `(x - mean) / √(variance + eps) * weight + bias` for each row as long as `weight`.
/// A constant row gives exactly `bias`, and no square overflows.
#[inline]
#[allow(unsafe_code)]
pub fn layer_norm<'o, T: Float>(
    x: &[T],
    [weight, bias]: [&[T]; 2],
    eps: T,
    out: &'o mut [MaybeUninit<T>],
) -> &'o mut [T] {
    if has_rows(
        x.len(),
        weight.len(),
        [out.len(), out.len(), bias.len(), bias.len()],
    ) {
        share_slices(x.len() / 2, weight.len(), [&mut *out], &|rows, [out]| {
            (LayerNormKernels::active().layer_norm)(&x[rows], [weight, bias], eps, out);
        });
    }
    // SAFETY: the parts cover the output, and the kernel has written each whole, or panicked.
    unsafe { assume_init(out) }
}

/// The gradients of [`layer_norm`], given that of its result. It returns that of `x`.
#[inline]
#[allow(unsafe_code)]
pub fn layer_norm_grad<'o, T: Float>(
    [x, weight, dy]: [&[T]; 3],
    eps: T,
    grads: NormGrads<'o, '_, T>,
) -> &'o mut [T] {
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
        let lent = NormGrads {
            x: grads.x,
            weight: grads.weight,
            bias: grads.bias,
        };
        (LayerNormKernels::active().layer_norm_grad)([x, weight, dy], eps, lent);
    }
    // SAFETY: the kernel has written every element, or panicked.
    unsafe { assume_init(grads.x) }
}

fn has_rows(len: usize, width: usize, others: [usize; 4]) -> bool {
    assert!(
        len.is_multiple_of(width) && others == [len, len, width, width],
        "layer_norm: lengths {len}, {width} and {others:?} do not fit"
    );
    len > 0
}

/// Whether a row's spread stands clear of the rounding of its mean, and its squares stayed in range.
/// `sequence.cu` has its twin.
#[inline(always)]
fn is_well_conditioned<T: FloatScalar>(mean: T, variance: T, eps: T) -> bool {
    let noise = mean * mean * T::from_f64(T::EPSILON);
    let square = variance + eps;
    (variance > noise || mean == T::ZERO) && square > T::from_f64(T::TINY) && square < T::HIGHEST
}

/// The mean and the inverse deviation of any row. Values are scaled by the largest and measured
/// from the first, so that nothing overflows and equal values cancel exactly.
#[cold]
#[inline(never)]
fn rescaled_statistics<T: FloatScalar>(row: &[T], eps: T) -> [T; 2] {
    let values = row.iter().map(|x| x.to_f64());
    let largest = values.clone().map(f64::abs).fold(T::TINY, f64::max);
    // Its exponent alone, since a power of two divides without rounding.
    let unit = f64::from_bits(largest.to_bits() & f64::INFINITY.to_bits());
    let (first, count) = (row[0].to_f64() / unit, row.len() as f64);
    let offsets = values.map(|x| x / unit - first);
    let shift = offsets.clone().sum::<f64>() / count;
    let variance = offsets.map(|x| (x - shift) * (x - shift)).sum::<f64>() / count;
    let deviation = (variance.sqrt() * unit).hypot(eps.to_f64().sqrt());
    let inverse = deviation.clamp(T::TINY, f64::INFINITY).recip();
    [(first + shift) * unit, inverse].map(T::from_f64)
}

/// Writes the mean and the inverse deviation of each row of `x`. Each stage covers all rows before
/// the next starts, so that their waits overlap.
#[inline(always)]
fn find_statistics<S: FloatSimd>(
    cpu: S,
    x: &[S::Scalar],
    width: usize,
    eps: S::Scalar,
    out: &mut [[S::Scalar; 2]; GROUP],
) {
    enter!(S, cpu, {
        let (count, out) = (
            S::Scalar::from_f64(width as f64),
            &mut out[..x.len() / width],
        );
        let row = |index: usize| &x[index * width..][..width];
        for (index, [mean, _]) in out.iter_mut().enumerate() {
            *mean = fold_slice::<S, Sum>(cpu, row(index)).first() / count;
        }
        for (index, [mean, squares]) in out.iter_mut().enumerate() {
            let (x, mean) = (row(index), Vector::splat(cpu, *mean));
            *squares = fold_chunks::<S, Sum>(
                cpu,
                width,
                #[inline(always)]
                |at| {
                    let centred = mean.read(&x[at]) - mean;
                    centred * centred
                },
            )
            .first();
        }
        for (index, statistics) in out.iter_mut().enumerate() {
            let (mean, variance) = (statistics[0], statistics[1] / count);
            *statistics = if is_well_conditioned(mean, variance, eps) {
                [mean, S::Scalar::ONE / (variance + eps).sqrt()]
            } else {
                rescaled_statistics(row(index), eps)
            };
        }
    });
}

/// A row with its statistics, each in every lane.
#[derive(Clone, Copy)]
struct NormRow<'a, S: FloatSimd> {
    x: &'a [S::Scalar],
    mean: Vector<S>,
    inverse_deviation: Vector<S>,
}

impl<'a, S: FloatSimd> NormRow<'a, S> {
    /// Calls `body` on each row of `x`, with where it starts.
    #[inline(always)]
    fn each(
        cpu: S,
        x: &'a [S::Scalar],
        width: usize,
        eps: S::Scalar,
        mut body: impl FnMut(usize, Self),
    ) {
        let group = (GROUP_BYTES / size_of_val(&x[..width])).clamp(1, GROUP);
        let (mut statistics, mut next) = ([[S::Scalar::ZERO; 2]; GROUP], group);
        for index in 0..x.len() / width {
            let start = index * width;
            if next == group {
                let rows = &x[start..x.len().min(start + group * width)];
                find_statistics(cpu, rows, width, eps, &mut statistics);
                next = 0;
            }
            let [mean, inverse_deviation] = statistics[next];
            next += 1;
            body(
                start,
                Self {
                    x: &x[start..][..width],
                    mean: Vector::splat(cpu, mean),
                    inverse_deviation: Vector::splat(cpu, inverse_deviation),
                },
            );
        }
    }

    /// Lanes past the range are zero.
    #[inline(always)]
    fn normalised(&self, at: &Range<usize>) -> Vector<S> {
        (self.mean.read(&self.x[at.clone()]) - self.mean) * self.inverse_deviation
    }
}

fn kernel<S: FloatSimd>(
    x: &[S::Scalar],
    [weight, bias]: [&[S::Scalar]; 2],
    eps: S::Scalar,
    out: &mut [MaybeUninit<S::Scalar>],
) {
    let (cpu, width) = (S::new(), weight.len());
    enter!(S, cpu, {
        let zero = Vector::zero(cpu);
        let bias = &bias[..width];
        NormRow::each(
            cpu,
            x,
            width,
            eps,
            #[inline(always)]
            |start, row| {
                let out = &mut out[start..][..width];
                for_each_chunk::<S>(
                    width,
                    #[inline(always)]
                    |at| {
                        let (weight, bias) =
                            (zero.read(&weight[at.clone()]), zero.read(&bias[at.clone()]));
                        row.normalised(&at).mul_add(weight, bias).init(&mut out[at]);
                    },
                );
            },
        );
    });
}

fn grad_kernel<S: FloatSimd>(
    [x, weight, dy]: [&[S::Scalar]; 3],
    eps: S::Scalar,
    grads: NormGrads<'_, '_, S::Scalar>,
) {
    let (cpu, width) = (S::new(), weight.len());
    enter!(S, cpu, {
        let zero = Vector::zero(cpu);
        let count = zero.constant(width as f64);
        let (dw, db) = (&mut grads.weight[..width], &mut grads.bias[..width]);
        NormRow::each(
            cpu,
            x,
            width,
            eps,
            #[inline(always)]
            |start, row| {
                let (dy, dx) = (&dy[start..][..width], &mut grads.x[start..][..width]);
                let (mut shift, mut slope) = (zero, zero);
                for_each_chunk::<S>(
                    width,
                    #[inline(always)]
                    |at| {
                        let (dy, normalised) = (zero.read(&dy[at.clone()]), row.normalised(&at));
                        let weighted = dy * zero.read(&weight[at.clone()]);
                        (shift, slope) = (shift + weighted, weighted.mul_add(normalised, slope));
                        let (dw, db) = (&mut dw[at.clone()], &mut db[at]);
                        dy.mul_add(normalised, zero.read(dw)).write(dw);
                        (dy + zero.read(db)).write(db);
                    },
                );
                let (shift, slope) = (
                    shift.across(std::ops::Add::add) / count,
                    slope.across(std::ops::Add::add) / count,
                );
                for_each_chunk::<S>(
                    width,
                    #[inline(always)]
                    |at| {
                        let weighted = zero.read(&dy[at.clone()]) * zero.read(&weight[at.clone()]);
                        ((weighted - shift - row.normalised(&at) * slope) * row.inverse_deviation)
                            .init(&mut dx[at]);
                    },
                );
            },
        );
    });
}
