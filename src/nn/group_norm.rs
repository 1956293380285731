use ndspace_array::raw;

use super::{Init, Layer};
use crate::{
    Float, Result,
    autograd::{LayerSpan, Param, Var},
};

/// [`Var::group_norm`] as a layer. It keeps no running statistics, so it is the same in every mode.
#[derive(Clone, Debug)]
pub struct GroupNorm<T: Float = f32> {
    /// Starts at 1.
    pub weight: Param<T>,
    /// Starts at 0.
    pub bias: Param<T>,
    groups: usize,
    eps: f64,
}
crate::module!(GroupNorm<T> { weight, bias; skip groups, eps });

impl<T: Float> GroupNorm<T> {
    /// A layer for `channels` in that many `groups`, with epsilon 1e-5.
    pub fn new(groups: usize, channels: usize, init: &mut Init<T>) -> Result<Self> {
        raw::channels_per_group(channels, groups)?;
        Ok(Self {
            weight: init.full([channels], 1.0)?,
            bias: init.full([channels], 0.0)?,
            groups,
            eps: 1e-5,
        })
    }

    /// Sets what is added to the variance.
    #[must_use]
    pub fn eps(self, eps: f64) -> Self {
        Self { eps, ..self }
    }
}

impl<T: Float> Layer<T> for GroupNorm<T> {
    #[track_caller]
    fn forward<'s>(&'s self, x: &Var<'s, T>) -> Result<Var<'s, T>> {
        let (_span, tape) = (LayerSpan::of(self, x.tape().scope()), x.tape());
        x.group_norm(
            self.groups,
            &tape.param(&self.weight),
            &tape.param(&self.bias),
            self.eps,
        )
    }
}
