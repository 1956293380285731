use std::collections::BTreeMap;

use ndspace_array::bail;

use crate::{Array, Float, Result};

/// All that an [`Optimizer`](super::Optimizer) must keep to go on after a restart. A checkpoint
/// stores it. The arrays share the optimiser's buffers, so drop it before the next step.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct OptimizerState<T: Float = f32> {
    /// The rule, such as `adam`. State fits only an optimiser of its own kind.
    pub kind: String,
    /// How many steps were taken.
    pub steps: u64,
    /// The learning rate and the other settings, by name.
    pub settings: BTreeMap<String, f64>,
    /// For each parameter, in the order in which the model visits them: how often it was updated,
    /// and its running averages by name, each in the parameter's shape.
    pub params: Vec<(u64, BTreeMap<String, Array<'static, T>>)>,
}

impl<T: Float> OptimizerState<T> {
    /// State with these settings, no steps and no parameters yet.
    pub fn new(kind: &str, settings: &[(&str, f64)]) -> Self {
        Self {
            kind: kind.into(),
            steps: 0,
            settings: settings
                .iter()
                .map(|&(name, value)| (name.into(), value))
                .collect(),
            params: Vec::new(),
        }
    }

    /// A setting of an optimiser of this `kind`, which must lie in `0..end`.
    pub(super) fn setting(&self, kind: &str, name: &str, end: f64) -> Result<f64> {
        match self.settings.get(name) {
            _ if self.kind != kind => {
                bail!(Argument, "the state is for {:?}, not {kind:?}", self.kind)
            }
            Some(&value) => super::slots::require(name, value, end).map(|()| value),
            None => bail!(Argument, "the optimiser's state has no setting {name:?}"),
        }
    }
}
