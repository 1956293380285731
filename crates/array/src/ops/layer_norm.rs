//! Layer normalisation.

use ndspace_arena::Result;
use ndspace_ops::Float;

use crate::{
    Array,
    backend::norm::{LayerNormCall, LayerNormGradCall},
    bail,
    context::OpContext,
};

impl<'s, T: Float> Array<'s, T> {
    /// `(x - mean) / √(variance + eps) * weight + bias`, with mean and variance taken over the last
    /// axes, whose shape `weight` and `bias` have.
    #[track_caller]
    pub fn layer_norm(&self, weight: &Self, bias: &Self, eps: f64) -> Result<Self> {
        let context = OpContext::of("layer_norm", self).and(weight)?.and(bias)?;
        if weight.dims() != bias.dims() || !self.shape().ends_with(weight.shape()) {
            bail!(
                Shape,
                "layer_norm: the weight {:?} and the bias {:?} must both be shaped as the last axes of the input {:?}",
                weight.shape(),
                bias.shape(),
                self.shape()
            );
        }
        if !(0.0..f64::INFINITY).contains(&eps) {
            bail!(
                Argument,
                "layer_norm: epsilon must be finite and at least 0, not {eps}"
            );
        }
        let inputs = [
            &*self.dense(&context)?,
            &*weight.dense(&context)?,
            &*bias.dense(&context)?,
        ];
        context.compute(self.dims(), |out| {
            let inputs = inputs.map(Array::as_view);
            context.run(LayerNormCall { inputs, eps, out })
        })
    }
}

/// The gradients of the input, weight and bias of [`Array::layer_norm`].
#[track_caller]
pub fn layer_norm_grad<'s, T: Float>(
    [x, weight, dy]: [&Array<'s, T>; 3],
    eps: f64,
) -> Result<[Array<'s, T>; 3]> {
    let context = OpContext::of("layer_norm", dy).and(x)?.and(weight)?;
    assert!(
        x.dims() == dy.dims() && x.shape().ends_with(weight.shape()),
        "the forward pass had other shapes"
    );
    let (mut dw, mut db) = (
        context.full(weight.shape(), T::ZERO)?,
        context.full(weight.shape(), T::ZERO)?,
    );
    let inputs = [
        &*x.dense(&context)?,
        &*weight.dense(&context)?,
        &*dy.dense(&context)?,
    ];
    let dx = context.compute(x.dims(), |dx| {
        let grads = [dx, dw.output(context.op)?, db.output(context.op)?];
        let inputs = inputs.map(Array::as_view);
        context.run(LayerNormGradCall { inputs, eps, grads })
    })?;
    Ok([dx, dw, db])
}
