//! The two passes over `[batch, channels, plane]` that batch normalisation and its gradient are
//! made of. Both subtract each channel's centre first, so a large mean costs no precision.

use std::ops::Range;

use super::plan::blocks;
use super::{Out, count};
use crate::kernels::kernel_table;
use crate::operand::assume_init;
use crate::simd::{FloatSimd, Vector, enter, for_each_chunk};
use crate::{Element, Float, Real};

/// How many values are added in their own type before the sum moves to `f64`.
const RUN: usize = 1024;

kernel_table! {
    struct ChannelKernels<T, S> {
        centred_dots: fn(&[T], usize, &[T], Option<&[T]>, Out<'_, T>) = dots_kernel::<S>,
        centred_affine: fn(&[T], usize, [&[T]; 3], Option<[&[T]; 2]>, Out<'_, T>) = affine_kernel::<S>,
    }
}

/// For each plane of `x`, the sum of `(x - centre) · factor`, or without `factor`, of
/// `(x - centre)²`. `centres` has a value per channel, and `factor` one per element.
///
/// # Panics
/// If the lengths do not fit together.
#[inline]
#[allow(unsafe_code)]
pub fn centred_dots<'o, T: Float>(
    x: &[T],
    plane: usize,
    centres: &[T],
    factor: Option<&[T]>,
    out: Out<'o, T>,
) -> &'o mut [T] {
    (ChannelKernels::active().centred_dots)(x, plane, centres, factor, out);
    // SAFETY: the kernel has written every element, or panicked.
    unsafe { assume_init(out) }
}

/// `(x - centre) · scale + shift`, plus `term · weight` if `extra` holds those two. `channels` is
/// `[centres, scales, shifts]`. `term` has a value per element, and the others one per channel.
///
/// # Panics
/// If the lengths do not fit together.
#[inline]
#[allow(unsafe_code)]
pub fn centred_affine<'o, T: Float>(
    x: &[T],
    plane: usize,
    channels: [&[T]; 3],
    extra: Option<[&[T]; 2]>,
    out: Out<'o, T>,
) -> &'o mut [T] {
    (ChannelKernels::active().centred_affine)(x, plane, channels, extra, out);
    // SAFETY: the kernel has written every element, or panicked.
    unsafe { assume_init(out) }
}

fn dots_kernel<S: FloatSimd>(
    x: &[S::Scalar],
    plane: usize,
    centres: &[S::Scalar],
    factor: Option<&[S::Scalar]>,
    out: Out<'_, S::Scalar>,
) {
    assert!(
        out.len().is_multiple_of(centres.len())
            && x.len() == count(&[out.len(), plane])
            && factor.is_none_or(|factor| factor.len() == x.len()),
        "centred_dots: the lengths do not fit together"
    );
    if out.is_empty() {
        return;
    }
    let cpu = S::new();
    enter!(S, cpu, {
        let zero = Vector::zero(cpu);
        for (image, out) in out.chunks_mut(centres.len()).enumerate() {
            let start = image * centres.len() * plane;
            if plane == 1 {
                for_each_chunk::<S>(
                    centres.len(),
                    #[inline(always)]
                    |lanes| {
                        let centre = zero.read(&centres[lanes.clone()]);
                        centred_product(x, centre, factor, shifted(&lanes, start), zero)
                            .init(&mut out[lanes]);
                    },
                );
                continue;
            }
            for (channel, (out, &centre)) in out.iter_mut().zip(centres).enumerate() {
                let (centre, mut total) = (Vector::splat(cpu, centre), 0.0);
                for run in blocks(plane, RUN) {
                    let (start, mut sum) = (start + channel * plane + run.start, zero);
                    for_each_chunk::<S>(
                        run.len(),
                        #[inline(always)]
                        |lanes| {
                            let at = shifted(&lanes, start);
                            sum = sum + centred_product(x, centre, factor, at, zero);
                        },
                    );
                    let sum = sum.across(
                        #[inline(always)]
                        |a, b| a + b,
                    );
                    total += sum.first().to_f64();
                }
                out.write(S::Scalar::from_f64(total));
            }
        }
    });
}

#[inline(always)]
fn shifted(range: &Range<usize>, by: usize) -> Range<usize> {
    range.start + by..range.end + by
}

/// The terms of the elements `at`, and 0 in spare lanes.
#[inline(always)]
fn centred_product<S: FloatSimd>(
    x: &[S::Scalar],
    centre: Vector<S>,
    factor: Option<&[S::Scalar]>,
    at: Range<usize>,
    zero: Vector<S>,
) -> Vector<S> {
    let centred = centre.read(&x[at.clone()]) - centre;
    match factor {
        Some(factor) => centred * zero.read(&factor[at]),
        None => centred * centred,
    }
}

fn affine_kernel<S: FloatSimd>(
    x: &[S::Scalar],
    plane: usize,
    [centres, scales, shifts]: [&[S::Scalar]; 3],
    extra: Option<[&[S::Scalar]; 2]>,
    out: Out<'_, S::Scalar>,
) {
    let channels = centres.len();
    assert!(
        x.len() == out.len()
            && x.len().is_multiple_of(count(&[channels, plane]))
            && [scales.len(), shifts.len()] == [channels; 2]
            && extra.is_none_or(|extra| extra.map(<[_]>::len) == [x.len(), channels]),
        "centred_affine: the lengths do not fit together"
    );
    if out.is_empty() {
        return;
    }
    let (cpu, term) = (S::new(), extra.map(|[term, _]| term));
    let tables = [
        centres,
        scales,
        shifts,
        extra.map_or(scales, |[_, weights]| weights),
    ];
    enter!(S, cpu, {
        let zero = Vector::zero(cpu);
        let mut constants = [zero; 4];
        if plane == 1 {
            for row in blocks(x.len(), channels) {
                for_each_chunk::<S>(
                    channels,
                    #[inline(always)]
                    |lanes| {
                        for (constant, table) in constants.iter_mut().zip(&tables) {
                            *constant = zero.read(&table[lanes.clone()]);
                        }
                        affine(x, constants, term, shifted(&lanes, row.start), out);
                    },
                );
            }
            return;
        }
        for (pixels, channel) in blocks(x.len(), plane).zip((0..channels).cycle()) {
            for (constant, table) in constants.iter_mut().zip(&tables) {
                *constant = Vector::splat(cpu, table[channel]);
            }
            for_each_chunk::<S>(
                plane,
                #[inline(always)]
                |lanes| affine(x, constants, term, shifted(&lanes, pixels.start), out),
            );
        }
    });
}

#[inline(always)]
fn affine<S: FloatSimd>(
    x: &[S::Scalar],
    [centre, scale, shift, weight]: [Vector<S>; 4],
    term: Option<&[S::Scalar]>,
    at: Range<usize>,
    out: Out<'_, S::Scalar>,
) {
    let mut y = (centre.read(&x[at.clone()]) - centre).mul_add(scale, shift);
    if let Some(term) = term {
        y = centre.read(&term[at.clone()]).mul_add(weight, y);
    }
    y.init(&mut out[at]);
}
