//! The passes over `[batch, channels, ..]` that batch normalisation is made of.

use ndspace_arena::Result;
use ndspace_ops::Float;

use super::require_grad;
use crate::{
    Array,
    backend::norm::{CentredAffineCall, CentredDotsCall},
    bail,
    context::OpContext,
    geometry::Shape,
};

const OP: &str = "batch_norm";

/// Checks that each of `arrays` has one value per channel of `x`, and gives `x` as
/// `[batch, channels, plane]`.
pub fn per_channel<T: Float>(
    x: &Array<'_, T>,
    arrays: &[(&str, &Array<'_, T>)],
) -> Result<[usize; 3]> {
    let &[_, channels, ..] = x.shape() else {
        bail!(
            Shape,
            "{OP}: the input has shape {:?}, not [batch, channels, ..]",
            x.shape()
        );
    };
    let context = OpContext::of(OP, x);
    for (name, array) in arrays {
        context.admit(array)?;
        if array.shape() != [channels] {
            bail!(
                Shape,
                "{OP}: the input of shape {:?} has {channels} channels, but the {name} has shape {:?}",
                x.shape(),
                array.shape()
            );
        }
    }
    Ok(x.dims().split(1, 2))
}

/// The sum of each channel.
#[track_caller]
pub fn sum_per_channel<'s, T: Float>(x: &Array<'s, T>) -> Result<Array<'s, T>> {
    match per_channel(x, &[])? {
        [batch, channels, 1] => x.reshape([batch, channels])?.sum_axis(0),
        dims => x.reshape(dims)?.sum_axis([0, 2]),
    }
}

/// Each channel's sum of `(x - centre) · factor`, or without `factor`, of `(x - centre)²`.
#[track_caller]
pub fn centred_dot<'s, T: Float>(
    x: &Array<'s, T>,
    centre: &Array<'s, T>,
    factor: Option<&Array<'s, T>>,
) -> Result<Array<'s, T>> {
    let [batch, channels, plane] = per_channel(x, &[("mean", centre)])?;
    factor.map_or(Ok(()), |factor| require_grad(OP, factor.shape(), x.shape()))?;
    let context = factor
        .into_iter()
        .try_fold(OpContext::of(OP, x).and(centre)?, OpContext::and)?;
    if x.is_empty() {
        return context.full(&[channels], T::ZERO);
    }
    let (x, centre) = (x.dense(&context)?, centre.dense(&context)?);
    let factor = factor.map(|factor| factor.dense(&context)).transpose()?;
    let planes = context.compute::<T>(&Shape::new(OP, &[batch, channels])?, |out| {
        context.run(CentredDotsCall {
            x: x.as_view(),
            plane,
            centres: centre.as_view(),
            factor: factor.as_deref().map(Array::as_view),
            out,
        })
    })?;
    planes.sum_axis(0)
}

/// `(x - centre) · scale + shift`, plus `term · weight` if `extra` holds those two. `term` has the
/// shape of `x`, and the others one value per channel.
#[track_caller]
pub fn centred_affine<'s, T: Float>(
    x: &Array<'s, T>,
    [centre, scale, shift]: [&Array<'s, T>; 3],
    extra: Option<[&Array<'s, T>; 2]>,
) -> Result<Array<'s, T>> {
    let [.., plane] = per_channel(x, &[("mean", centre), ("weight", scale), ("bias", shift)])?;
    let mut context = OpContext::of(OP, x).and(centre)?.and(scale)?.and(shift)?;
    let extra = match extra {
        Some([term, weight]) => {
            require_grad(OP, term.shape(), x.shape())?;
            per_channel(x, &[("weight", weight)])?;
            context = context.and(term)?.and(weight)?;
            Some([term.dense(&context)?, weight.dense(&context)?])
        }
        None => None,
    };
    let extra = extra
        .as_ref()
        .map(|[term, weight]| [term.as_view(), weight.as_view()]);
    let (x, centre) = (x.dense(&context)?, centre.dense(&context)?);
    let (scale, shift) = (scale.dense(&context)?, shift.dense(&context)?);
    context.compute(x.dims(), |out| {
        context.run(CentredAffineCall {
            x: x.as_view(),
            plane,
            channels: [centre.as_view(), scale.as_view(), shift.as_view()],
            extra,
            out,
        })
    })
}
