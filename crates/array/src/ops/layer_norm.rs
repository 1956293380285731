//! Layer normalisation.

use ndspace_arena::Result;
use ndspace_ops::Float;

use crate::{
    Array,
    backend::{dispatch, sequence::SequenceBackend as _},
    bail,
    site::Site,
};

impl<'s, T: Float> Array<'s, T> {
    /// `(x - mean) / √(variance + eps) * weight + bias`, with mean and variance taken over the last
    /// axes, whose shape `weight` and `bias` have.
    #[track_caller]
    pub fn layer_norm(&self, weight: &Self, bias: &Self, eps: f64) -> Result<Self> {
        let site = Site::of("layer_norm", self).and(weight)?.and(bias)?;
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
            &*self.dense(&site)?,
            &*weight.dense(&site)?,
            &*bias.dense(&site)?,
        ];
        site.compute(self.dims(), |out| {
            dispatch!(site.device, layer_norm(inputs, T::from_f64(eps), out))
        })
    }
}

/// The gradients of the input, weight and bias of [`Array::layer_norm`].
#[track_caller]
pub fn layer_norm_grad<'s, T: Float>(
    [x, weight, dy]: [&Array<'s, T>; 3],
    eps: f64,
) -> Result<[Array<'s, T>; 3]> {
    let site = Site::of("layer_norm", dy).and(x)?.and(weight)?;
    assert!(
        x.dims() == dy.dims() && x.shape().ends_with(weight.shape()),
        "the forward pass had other shapes"
    );
    let (mut dw, mut db) = (
        site.full(weight.shape(), T::ZERO)?,
        site.full(weight.shape(), T::ZERO)?,
    );
    let inputs = [
        &*x.dense(&site)?,
        &*weight.dense(&site)?,
        &*dy.dense(&site)?,
    ];
    let dx = site.compute(x.dims(), |dx| {
        let grads = [dx, dw.output(site.op)?, db.output(site.op)?];
        dispatch!(
            site.device,
            layer_norm_grad(&site, inputs, T::from_f64(eps), grads)
        )
    })?;
    Ok([dx, dw, db])
}
