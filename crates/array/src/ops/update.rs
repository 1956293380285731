//! Optimiser updates, each one pass over a parameter and its state.

use std::iter;

use ndspace_arena::Result;
pub use ndspace_ops::MOMENT_BLOCK;
use ndspace_ops::{AdamStep, Element, Float, SgdStep};

use crate::{
    Array,
    backend::{
        Output,
        optim::{Adam8BitCall, AdamCall, ScaleCall, SgdCall, SquaresCall},
    },
    bail,
    context::OpContext,
};

/// One Adam step on a parameter and its first and second moments.
#[track_caller]
pub fn adam<T: Float>(
    step: &AdamStep,
    grad: &Array<'_, T>,
    [param, m, v]: [&mut Array<'static, T>; 3],
) -> Result<()> {
    let context = OpContext::of("adam", grad);
    let state = [
        updated(&context, grad, param)?,
        updated(&context, grad, m)?,
        updated(&context, grad, v)?,
    ];
    context.run(AdamCall {
        step,
        grad: grad.dense(&context)?.as_view(),
        state,
    })
}

/// As [`adam`], with each moment as codes in the parameter's shape and a scale for each
/// [`MOMENT_BLOCK`] of them.
#[track_caller]
pub fn adam_8bit<T: Float>(
    step: &AdamStep,
    grad: &Array<'_, T>,
    param: &mut Array<'static, T>,
    [m_codes, v_codes]: &mut [Array<'static, u8>; 2],
    [m_scales, v_scales]: &mut [Array<'static, T>; 2],
) -> Result<()> {
    let context = OpContext::of("adam", grad);
    let blocks = grad.len().div_ceil(MOMENT_BLOCK);
    for scales in [&*m_scales, &*v_scales] {
        context.admit(scales)?;
        if scales.len() != blocks {
            bail!(
                Shape,
                "adam: shape {:?} needs {blocks} scales, not {}",
                grad.shape(),
                scales.len()
            );
        }
    }
    let moments = [
        [
            updated(&context, grad, m_codes)?,
            m_scales.dense_output("adam")?,
        ],
        [
            updated(&context, grad, v_codes)?,
            v_scales.dense_output("adam")?,
        ],
    ];
    context.run(Adam8BitCall {
        step,
        grad: grad.dense(&context)?.as_view(),
        param: updated(&context, grad, param)?,
        moments,
    })
}

/// One step of gradient descent on a parameter and, with momentum, its velocity.
#[track_caller]
pub fn sgd<T: Float>(
    step: &SgdStep,
    grad: &Array<'_, T>,
    param: &mut Array<'static, T>,
    velocity: Option<&mut Array<'static, T>>,
) -> Result<()> {
    let context = OpContext::of("sgd", grad);
    let velocity = velocity
        .map(|velocity| updated(&context, grad, velocity))
        .transpose()?;
    context.run(SgdCall {
        step,
        grad: grad.dense(&context)?.as_view(),
        param: updated(&context, grad, param)?,
        velocity,
    })
}

/// `grad *= factor`. On a GPU, small gradients in a row share a launch.
#[track_caller]
pub fn scale_gradient<T: Float>(grad: &mut Array<'_, T>, factor: T) -> Result<()> {
    let context = OpContext::of("scale", grad);
    let (x, factor) = (grad.dense_output(context.op)?, factor.to_f64());
    context.run(ScaleCall { x, factor })
}

/// The sum of the squares of all elements of `arrays`. The CPU squares in `T`. A GPU squares in `f64`,
/// and is waited for once for all its arrays in a row.
#[track_caller]
pub fn sum_of_squares<'a, T: Float>(
    arrays: impl Iterator<Item = &'a Array<'static, T>>,
) -> Result<f64> {
    let (mut arrays, mut total) = (arrays.peekable(), 0.0);
    while let Some(first) = arrays.next() {
        let context = OpContext::of("dot", first);
        let first = first.dense(&context)?;
        let is_alike = |x: &&Array<'_, T>| x.is_contiguous() && x.device() == context.device;
        let others = iter::from_fn(|| arrays.next_if(is_alike).map(|x| x.as_view()));
        let (arrays, total) = (&mut iter::once(first.as_view()).chain(others), &mut total);
        context.run(SquaresCall { arrays, total })?;
    }
    Ok(total)
}

#[inline(always)]
#[track_caller]
fn updated<'a, T: Float, U: Element>(
    context: &OpContext<'_>,
    grad: &Array<'_, T>,
    state: &'a mut Array<'static, U>,
) -> Result<Output<'a>> {
    context.admit(state)?;
    if state.dims() != grad.dims() {
        bail!(
            Shape,
            "{}: a gradient of shape {:?} cannot update shape {:?}",
            context.op,
            grad.shape(),
            state.shape()
        );
    }
    state.dense_output(context.op)
}
