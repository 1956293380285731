//! Optimiser updates, each one pass over a parameter and its state.

use ndspace_arena::Result;
pub use ndspace_ops::MOMENT_BLOCK;
use ndspace_ops::{AdamStep, Element, Float, SgdStep};

use crate::{
    Array,
    backend::{
        Output,
        optim::{Adam8BitCall, AdamCall, SgdCall},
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
