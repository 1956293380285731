//! Optimiser updates, each one pass over a parameter and its state.

use ndspace_arena::Result;
use ndspace_ops::{AdamStep, Float, SgdStep};

use crate::{
    Array,
    backend::{
        Output,
        optim::{AdamCall, SgdCall},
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
fn updated<'a, T: Float>(
    context: &OpContext<'_>,
    grad: &Array<'_, T>,
    state: &'a mut Array<'static, T>,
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
