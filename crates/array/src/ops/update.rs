//! Optimiser updates, each one pass over a parameter and its state.

use ndspace_arena::Result;
use ndspace_ops::{AdamStep, Float, SgdStep};

use crate::{
    Array,
    backend::{Output, dispatch},
    bail,
    site::Site,
};

/// One Adam step on a parameter and its first and second moments.
#[track_caller]
pub fn adam<T: Float>(
    step: &AdamStep,
    grad: &Array<'_, T>,
    [param, m, v]: [&mut Array<'static, T>; 3],
) -> Result<()> {
    let site = Site::of("adam", grad);
    let state = [
        updated(&site, grad, param)?,
        updated(&site, grad, m)?,
        updated(&site, grad, v)?,
    ];
    dispatch!(site.device, adam(step, &*grad.dense(&site)?, state))
}

/// One step of gradient descent on a parameter and, with momentum, its velocity.
#[track_caller]
pub fn sgd<T: Float>(
    step: &SgdStep,
    grad: &Array<'_, T>,
    param: &mut Array<'static, T>,
    velocity: Option<&mut Array<'static, T>>,
) -> Result<()> {
    let site = Site::of("sgd", grad);
    let velocity = velocity
        .map(|velocity| updated(&site, grad, velocity))
        .transpose()?;
    dispatch!(
        site.device,
        sgd(
            step,
            &*grad.dense(&site)?,
            updated(&site, grad, param)?,
            velocity
        )
    )
}

#[inline(always)]
#[track_caller]
fn updated<'a, T: Float>(
    site: &Site<'_>,
    grad: &Array<'_, T>,
    state: &'a mut Array<'static, T>,
) -> Result<Output<'a, T>> {
    site.admit(state)?;
    if state.dims() != grad.dims() {
        bail!(
            Shape,
            "{}: a gradient of shape {:?} cannot update shape {:?}",
            site.op,
            grad.shape(),
            state.shape()
        );
    }
    state.dense_output(site.op)
}
