//! RMS and group normalisation. Both run batch normalisation's kernels, with each row or group of
//! the input as one channel.

use ndspace_arena::Result;
use ndspace_ops::{Binary, Float};

use super::elementwise::binary;
use crate::{
    Array,
    backend::norm::{CentredAffineCall, CentredDotsCall},
    bail,
    context::OpContext,
    geometry::Shape,
};

const RMS: &str = "rms_norm";
const GROUP: &str = "group_norm";

impl<T: Float> Array<'_, T> {
    /// `x / √(mean(x²) + eps) * weight`, with the mean taken over the last axes, whose shape `weight` has.
    #[track_caller]
    pub fn rms_norm(&self, weight: &Self, eps: f64) -> Result<Self> {
        Ok(rms_norm(self, weight, eps)?.0)
    }

    /// Splits the channels of `[batch, channels, ..]` into `groups`, and normalises each group of each
    /// example to mean 0 and variance 1. Then each channel is multiplied by its `weight`, and gets its `bias`.
    #[doc(alias = "instance_norm")]
    #[track_caller]
    pub fn group_norm(&self, groups: usize, weight: &Self, bias: &Self, eps: f64) -> Result<Self> {
        Ok(group_norm([self, weight, bias], groups, eps)?.0)
    }
}

/// [`Array::rms_norm`], and the factor by which it normalised each row.
#[track_caller]
pub fn rms_norm<'s, T: Float>(
    x: &Array<'s, T>,
    weight: &Array<'s, T>,
    eps: f64,
) -> Result<(Array<'s, T>, Array<'s, T>)> {
    let context = OpContext::of(RMS, x).and(weight)?;
    if !x.shape().ends_with(weight.shape()) {
        bail!(
            Shape,
            "{RMS}: the weight {:?} must be shaped as the last axes of the input {:?}",
            weight.shape(),
            x.shape()
        );
    }
    let (eps, width) = (epsilon(RMS, eps)?, weight.len());
    let (x, rows) = (x.dense(&context)?, x.len() / width.max(1));
    let squares = dots(&context, &x, &context.full(&[rows], T::ZERO)?, None)?;
    let inverse = inverse_root(RMS, &squares, width, eps)?;
    if x.is_empty() {
        return Ok((context.full(x.shape(), T::ZERO)?, inverse));
    }
    let (x_rows, weight) = (x.reshape([rows, width])?, weight.dense(&context)?);
    let inputs = [&x_rows, &inverse.insert_axis(1)?, &weight.reshape([width])?];
    let y = Array::fuse_as(RMS, inputs, |[x, inverse, weight]| x * inverse * weight)?;
    Ok((y.reshape(x.shape())?, inverse))
}

/// The gradient of the input of [`rms_norm`].
#[track_caller]
pub fn rms_norm_input_grad<'s, T: Float>(
    [x, weight, inverse]: [&Array<'s, T>; 3],
    dy: Array<'s, T>,
) -> Result<Array<'s, T>> {
    let context = OpContext::of(RMS, &dy).and(x)?;
    let (x, zeros) = (x.dense(&context)?, inverse.zeros_like()?);
    let weighted = binary(Binary::Mul, dy, weight)?;
    let along = dots(&context, &x, &zeros, Some(&weighted))?;
    let slope = slope(RMS, &along, inverse, weight.len())?;
    let term = Some([&weighted, inverse]);
    affine(&context, &x, [&zeros, &slope, &zeros], term)
}

/// The gradient of the weight of [`rms_norm`], in one row.
#[track_caller]
pub fn rms_norm_weight_grad<'s, T: Float>(
    [x, weight, inverse]: [&Array<'s, T>; 3],
    dy: &Array<'s, T>,
) -> Result<Array<'s, T>> {
    let rows = [inverse.len(), weight.len()];
    let inputs = [
        &x.reshape(rows)?,
        &inverse.insert_axis(1)?,
        &dy.reshape(rows)?,
    ];
    Array::fuse_as(RMS, inputs, |[x, inverse, dy]| x * inverse * dy)?.sum_axis(0)
}

/// [`Array::group_norm`], with each group's mean and the inverse of its deviation, both shaped
/// `[batch, groups, 1]`.
#[track_caller]
pub fn group_norm<'s, T: Float>(
    [x, weight, bias]: [&Array<'s, T>; 3],
    groups: usize,
    eps: f64,
) -> Result<(Array<'s, T>, [Array<'s, T>; 2])> {
    let context = OpContext::of(GROUP, x).and(weight)?.and(bias)?;
    let &[batch, channels, ..] = x.shape() else {
        bail!(
            Shape,
            "{GROUP}: the input has shape {:?}, not [batch, channels, ..]",
            x.shape()
        );
    };
    if weight.shape() != [channels] || bias.shape() != [channels] {
        bail!(
            Shape,
            "{GROUP}: the input of shape {:?} has {channels} channels, but the weight has shape {:?} and the bias {:?}",
            x.shape(),
            weight.shape(),
            bias.shape()
        );
    }
    let (each, eps) = (channels_per_group(channels, groups)?, epsilon(GROUP, eps)?);
    if x.is_empty() {
        let none = context.full(&[0], T::ZERO)?;
        return Ok((context.full(x.shape(), T::ZERO)?, [none.clone(), none]));
    }
    let x = x.dense(&context)?;
    let count = x.len() / (batch * groups);
    let mean = x.reshape([batch, groups, 1, count])?.mean_axis(3)?;
    let inverse = inverse_root(GROUP, &dots(&context, &x, &mean, None)?, count, eps)?;
    let scale = inverse.mul(weight.dense(&context)?.reshape([groups, each])?)?;
    let bias = bias.dense(&context)?.reshape([groups, each])?;
    let [centre, shift] = [&mean, &bias].map(|array| array.broadcast_to(scale.shape()));
    let y = affine(&context, &x, [&centre?, &scale, &shift?], None)?;
    Ok((y, [mean, inverse]))
}

/// The gradient of the input, if that is wanted, and those of the weight and the bias.
type GroupNormGrads<'s, T> = (Option<Array<'s, T>>, [Array<'s, T>; 2]);

/// The gradients of [`group_norm`].
#[track_caller]
pub fn group_norm_grad<'s, T: Float>(
    [x, weight, mean, inverse]: [&Array<'s, T>; 4],
    dy: &Array<'s, T>,
    with_input: bool,
) -> Result<GroupNormGrads<'s, T>> {
    let context = OpContext::of(GROUP, dy).and(x)?;
    if x.is_empty() {
        let zeros = context.full(weight.shape(), T::ZERO)?;
        return Ok((Some(dy.clone()), [zeros.clone(), zeros]));
    }
    let (x, dy) = (x.dense(&context)?, dy.dense(&context)?);
    let [batch, groups] = [mean.shape()[0], mean.shape()[1]];
    let (each, plane) = (weight.len() / groups, x.len() / (batch * weight.len()));
    let centre = mean.broadcast_to([batch, groups, each])?;
    let sums = dy.reshape([batch, groups, each, plane])?.sum_axis(3)?;
    let along = dots(&context, &x, &centre, Some(&dy))?;
    let mut dx = None;
    if with_input {
        let weight = weight.reshape([groups, each])?;
        let sums = sums.mul(&weight)?.sum_axis(2)?.insert_axis(2)?;
        let along = along.mul(&weight)?.sum_axis(2)?.insert_axis(2)?;
        let slope = slope(GROUP, &along, inverse, each * plane)?;
        let back = T::from_f64(-((each * plane) as f64));
        let shift = Array::fuse_as(GROUP, [&sums, inverse], |[sum, inverse]| {
            sum * inverse / back
        })?;
        let [slope, shift] = [slope, shift].map(|array| array.broadcast_to(centre.shape()));
        let term = Some([&*dy, &inverse.mul(&weight)?]);
        dx = Some(affine(&context, &x, [&centre, &slope?, &shift?], term)?);
    }
    let dweight = along.mul(inverse)?.sum_axis(0)?.reshape(weight.shape())?;
    Ok((dx, [dweight, sums.sum_axis(0)?.reshape(weight.shape())?]))
}

/// How many of the `channels` each group of a group normalisation has.
pub fn channels_per_group(channels: usize, groups: usize) -> Result<usize> {
    if groups == 0 || !channels.is_multiple_of(groups) {
        bail!(
            Argument,
            "{GROUP}: {channels} channels do not split into {groups} groups; the groups must divide them"
        );
    }
    Ok(channels / groups)
}

fn epsilon<T: Float>(op: &str, eps: f64) -> Result<T> {
    if !(0.0..f64::INFINITY).contains(&eps) {
        bail!(
            Argument,
            "{op}: epsilon must be finite and at least 0, not {eps}"
        );
    }
    // With no epsilon at all, a row of zeros would give 0 / 0.
    Ok(T::from_f64(if eps == 0.0 {
        f32::MIN_POSITIVE.into()
    } else {
        eps
    }))
}

/// `1 / √(squares / count + eps)`.
#[track_caller]
fn inverse_root<'s, T: Float>(
    op: &'static str,
    squares: &Array<'s, T>,
    count: usize,
    eps: T,
) -> Result<Array<'s, T>> {
    let count = T::from_f64(count as f64);
    Array::fuse_as(op, [squares], |[squares]| (squares / count + eps).rsqrt())
}

/// The factor of the centred input in its own gradient, from the sum of `count` products of that
/// input with the weighted gradient of the result.
#[track_caller]
fn slope<'s, T: Float>(
    op: &'static str,
    along: &Array<'s, T>,
    inverse: &Array<'s, T>,
    count: usize,
) -> Result<Array<'s, T>> {
    let back = T::from_f64(-(count as f64));
    // In this order, since the cube of `inverse` alone could overflow.
    Array::fuse_as(op, [along, inverse], |[along, inverse]| {
        along * inverse / back * inverse * inverse
    })
}

/// Cuts the contiguous `x` into one run for each of the `centres`, and gives each run's sum of
/// `(x - centre) · factor`, or without `factor`, of `(x - centre)²`.
#[track_caller]
fn dots<'s, T: Float>(
    context: &OpContext<'s>,
    x: &Array<'s, T>,
    centres: &Array<'s, T>,
    factor: Option<&Array<'s, T>>,
) -> Result<Array<'s, T>> {
    if x.is_empty() {
        return context.full(centres.shape(), T::ZERO);
    }
    let (runs, flat) = (centres.len(), flattened(context, centres)?);
    let factor = factor.map(|factor| factor.dense(context)).transpose()?;
    let sums = context.compute::<T>(&Shape::new(context.op, &[1, runs])?, |out| {
        context.run(CentredDotsCall {
            x: x.as_view(),
            plane: x.len() / runs,
            centres: flat.as_view(),
            factor: factor.as_deref().map(Array::as_view),
            out,
        })
    })?;
    sums.reshape(centres.shape())
}

/// `(x - centre) · scale + shift`, plus `term · weight` if `extra` holds those two. `x` is contiguous,
/// `term` has its shape, and the others have a value for each run, as in [`dots`].
#[track_caller]
fn affine<'s, T: Float>(
    context: &OpContext<'s>,
    x: &Array<'s, T>,
    [centre, scale, shift]: [&Array<'s, T>; 3],
    extra: Option<[&Array<'s, T>; 2]>,
) -> Result<Array<'s, T>> {
    if x.is_empty() {
        return context.full(x.shape(), T::ZERO);
    }
    let channels = [
        flattened(context, centre)?,
        flattened(context, scale)?,
        flattened(context, shift)?,
    ];
    let extra = match extra {
        Some([term, weight]) => Some([flattened(context, term)?, flattened(context, weight)?]),
        None => None,
    };
    context.compute(x.dims(), |out| {
        context.run(CentredAffineCall {
            x: x.as_view(),
            plane: x.len() / centre.len(),
            channels: channels.each_ref().map(Array::as_view),
            extra: extra
                .as_ref()
                .map(|both| both.each_ref().map(Array::as_view)),
            out,
        })
    })
}

#[track_caller]
fn flattened<'s, T: Float>(context: &OpContext<'s>, x: &Array<'s, T>) -> Result<Array<'s, T>> {
    x.dense(context)?.reshape([x.len()])
}
