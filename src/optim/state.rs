use std::collections::BTreeMap;

use ndspace_array::{bail, raw::Shape};

use super::{GROUP_PREFIX, Moments, moments::MomentFormat};
use crate::{AnyArray, Array, Float, Result};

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
    /// and its running averages by name, each in the parameter's shape. A parameter that has never
    /// trained may have none.
    pub params: Vec<(u64, BTreeMap<String, Array<'static, T>>)>,
    /// The codes and scales of the parameters that have [8-bit moments](super::Moments::EightBit)
    /// instead, by their position in [`params`](Self::params).
    pub quantized: BTreeMap<usize, BTreeMap<String, AnyArray<'static>>>,
    /// Boxed, so that the state is `Unpin` whatever `T` is.
    pub(crate) built_in: Option<Box<BuiltIn<T>>>,
}

/// What checkpoints and reports know of Adam and SGD beyond their arrays.
#[derive(Clone, Debug)]
pub(crate) struct BuiltIn<T: Float> {
    pub(crate) format: MomentFormat,
    /// Of every parameter, also those without averages.
    pub(crate) shapes: Vec<Shape>,
    /// Whether nothing has written to the averages.
    pub(crate) is_zero: bool,
    /// What it keeps for `backward_step`, if that was used.
    pub(crate) gradients: Option<Vec<Array<'static, T>>>,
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
            quantized: BTreeMap::new(),
            built_in: None,
        }
    }

    /// All arrays of the parameter at `index`, by name.
    pub(crate) fn arrays(&self, index: usize) -> impl Iterator<Item = (String, AnyArray<'static>)> {
        let full = (self.params[index].1.iter()).map(|(name, array)| (name.clone(), array.into()));
        full.chain(self.quantized.get(&index).cloned().into_iter().flatten())
    }

    /// Adds to the arrays of the parameter at `index`.
    pub(crate) fn put(
        &mut self,
        index: usize,
        arrays: impl IntoIterator<Item = (String, AnyArray<'static>)>,
        are_quantized: bool,
    ) -> Result<()> {
        for (name, array) in arrays {
            if are_quantized {
                self.quantized.entry(index).or_default().insert(name, array);
            } else {
                self.params[index].1.insert(name, array.downcast()?);
            }
        }
        Ok(())
    }

    /// Drops a built-in optimiser's averages if they are still zero, and says whether they were.
    pub(crate) fn forget_zeros(&mut self) -> bool {
        let Some(BuiltIn {
            format,
            is_zero: true,
            ..
        }) = self.built_in.as_deref()
        else {
            return false;
        };
        for (_, arrays) in &mut self.params {
            arrays.retain(|name, _| !format.names.contains(&&**name));
        }
        self.quantized.clear();
        true
    }

    /// Whether every parameter has its averages in full, and all share their settings.
    pub(crate) fn is_uniform(&self) -> bool {
        let is_full = |BuiltIn { format, .. }: &BuiltIn<T>| {
            let has_all = |(_, arrays): &(u64, BTreeMap<String, _>)| {
                (format.names.iter()).all(|&name| arrays.contains_key(name))
            };
            format.precision == Moments::Full && self.params.iter().all(has_all)
        };
        let has_groups = self
            .settings
            .keys()
            .any(|key| key.starts_with(GROUP_PREFIX));
        self.quantized.is_empty()
            && (self.built_in.as_ref()).is_none_or(|it| is_full(it) && !has_groups)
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
