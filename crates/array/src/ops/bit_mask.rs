//! Masks of one bit an element, which the graph saves where a gradient reads no more.

use ndspace_arena::Result;
use ndspace_ops::{Float, mask_bytes};

use super::operand::{Arg, Operand};
use crate::{
    Array,
    backend::{
        Output, PlainView,
        bit_mask::{PackMaskCall, ReluCall, UnpackMaskCall, ZeroMaskedCall},
    },
    bail,
    context::OpContext,
    geometry::Shape,
};

/// The ReLU of the array `x`, over `x` if it is owned alone, and the mask for [`relu_grad`].
#[track_caller]
pub fn relu_with_mask<'s, T: Float>(
    x: impl Operand<'s, T>,
) -> Result<(Array<'s, T>, Array<'s, u8>)> {
    let x = x.into_arg();
    let context = OpContext::of("relu", x.array().expect("the operand is an array"));
    overwrite_or_compute(&context, x, |x, y| {
        let shape = mask_shape(context.op, y.layout.shape())?;
        context.compute(&shape, |mask| context.run(ReluCall { x, y, mask }))
    })
}

/// The gradient of the input of [`relu_with_mask`], over `dy` if it is owned alone.
#[track_caller]
pub fn relu_grad<'s, T: Float>(mask: &Array<'s, u8>, dy: Array<'s, T>) -> Result<Array<'s, T>> {
    let context = OpContext::of("relu_grad", &dy).and(mask)?;
    require_mask(context.op, mask, dy.dims())?;
    let (dx, ()) = overwrite_or_compute(&context, Arg::Owned(dy), |x, y| {
        let mask = mask.as_view();
        context.run(ZeroMaskedCall { x, y, mask })
    })?;
    Ok(dx)
}

/// The elements of `values` in row-major order, as bits.
#[track_caller]
pub fn pack_mask<'s>(values: &Array<'s, bool>) -> Result<Array<'s, u8>> {
    let context = OpContext::of("pack_mask", values);
    let values = values.dense(&context)?;
    context.compute(&mask_shape(context.op, values.dims())?, |mask| {
        let values = values.as_view();
        context.run(PackMaskCall { values, mask })
    })
}

/// Undoes [`pack_mask`] of an array of `shape`.
#[track_caller]
pub fn unpack_mask<'s>(mask: &Array<'s, u8>, shape: &[usize]) -> Result<Array<'s, bool>> {
    let context = OpContext::of("unpack_mask", mask);
    let shape = Shape::new(context.op, shape)?;
    require_mask(context.op, mask, &shape)?;
    context.compute(&shape, |values| {
        let mask = mask.as_view();
        context.run(UnpackMaskCall { mask, values })
    })
}

#[inline]
fn mask_shape(op: &str, values: &Shape) -> Result<Shape> {
    Shape::new(op, &[mask_bytes(values.size())])
}

#[inline]
fn require_mask(op: &str, mask: &Array<'_, u8>, values: &Shape) -> Result<()> {
    let bytes = mask_bytes(values.size());
    if mask.len() != bytes || !mask.is_contiguous() {
        bail!(
            Shape,
            "{op}: shape {values:?} needs a mask of {bytes} contiguous bytes, not one of shape {:?}",
            mask.shape()
        );
    }
    Ok(())
}

/// Has `kernel` map the array `x` to a row-major result. It gets no input if it works in place.
#[inline(always)]
#[track_caller]
fn overwrite_or_compute<'s, T: Float, R>(
    context: &OpContext<'s>,
    x: Arg<'_, 's, T>,
    kernel: impl FnOnce(Option<PlainView<'_>>, Output<'_>) -> Result<R>,
) -> Result<(Array<'s, T>, R)> {
    let mut y = match x {
        Arg::Owned(x) if x.can_be_reused(context.home) => x,
        x => {
            let x = x.array().expect("the operand is an array");
            if x.is_contiguous() {
                return context.compute_with(x.dims(), |y| kernel(Some(x.as_view()), y));
            }
            x.copy_to(context)?
        }
    };
    let second = kernel(None, y.output(context.op)?)?;
    y.home = context.home;
    Ok((y, second))
}
