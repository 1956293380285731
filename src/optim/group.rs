use ndspace_array::bail;

use super::{OptimizerState, slots::require};
use crate::{Float, Result};

/// What the names of a group's settings start with.
pub(crate) const SETTING_PREFIX: &str = "group.";

/// A learning rate and a weight decay for some of a model's parameters.
///
/// The rate is a multiple of the optimiser's, so one schedule moves all groups.
///
/// ```
/// # use ndspace::prelude::*;
/// use ndspace::optim::Group;
///
/// # let init = &mut Init::new(0, &Device::cpu());
/// let model = Sequential::new().then(Linear::new(4, 8, init)?).then(Linear::new(8, 2, init)?);
/// let adam = Adam::new(&model, 1e-3)?
///     .weight_decay(0.1)
///     .group(&model, Group::new("biases").weight_decay(0.0), |_, param| param.shape().len() < 2)?
///     .group(&model, Group::new("head").lr_scale(10.0), |name, _| name == "1.weight")?;
/// # Ok::<(), Error>(())
/// ```
#[doc(alias = "param_groups")]
#[derive(Clone, Debug)]
pub struct Group {
    pub(super) name: String,
    lr_scale: f64,
    weight_decay: Option<f64>,
}

/// The settings in which groups differ.
#[derive(Clone, Copy)]
pub(super) struct Rates {
    pub(super) lr: f64,
    pub(super) weight_decay: f64,
}

impl Rates {
    #[inline]
    pub(super) fn new(lr: f64, weight_decay: f64) -> Result<Self> {
        require("the weight decay", weight_decay, f64::INFINITY)?;
        require("the learning rate", lr, f64::INFINITY)?;
        Ok(Self { lr, weight_decay })
    }
}

impl Group {
    /// A group with the optimiser's own rate and decay. Errors and checkpoints call it `name`.
    pub fn new(name: &str) -> Self {
        Self {
            name: name.into(),
            lr_scale: 1.0,
            weight_decay: None,
        }
    }

    /// Makes the group's learning rate `scale` times the optimiser's.
    #[doc(alias = "lr")]
    #[must_use]
    pub fn lr_scale(mut self, scale: f64) -> Self {
        self.lr_scale = scale;
        self
    }

    /// Gives the group this weight decay instead of the optimiser's.
    #[must_use]
    pub fn weight_decay(mut self, decay: f64) -> Self {
        self.weight_decay = Some(decay);
        self
    }

    pub(super) fn rates(&self, optimizer: Rates) -> Rates {
        Rates {
            lr: optimizer.lr * self.lr_scale,
            weight_decay: self.weight_decay.unwrap_or(optimizer.weight_decay),
        }
    }

    pub(super) fn check(&self) -> Result<()> {
        (self.settings()).try_for_each(|(name, value)| require(&name, value, f64::INFINITY))
    }

    /// Its entries in [`OptimizerState::settings`].
    pub(super) fn settings(&self) -> impl Iterator<Item = (String, f64)> {
        let decay = self
            .weight_decay
            .map(|decay| (self.key("weight_decay"), decay));
        [(self.key("lr_scale"), self.lr_scale)]
            .into_iter()
            .chain(decay)
    }

    fn key(&self, setting: &str) -> String {
        format!("{SETTING_PREFIX}{}.{setting}", self.name)
    }
}

/// `groups` with their settings from `state`. One that the state does not know keeps its own.
pub(super) fn restore<T: Float>(groups: &[Group], state: &OptimizerState<T>) -> Result<Vec<Group>> {
    let restore = |group: &Group| match state.settings.get(&group.key("lr_scale")) {
        Some(&lr_scale) => Group {
            name: group.name.clone(),
            lr_scale,
            weight_decay: state.settings.get(&group.key("weight_decay")).copied(),
        },
        None => group.clone(),
    };
    let groups: Vec<_> = groups.iter().map(restore).collect();
    groups.iter().try_for_each(Group::check)?;
    let known: Vec<_> = groups.iter().flat_map(Group::settings).collect();
    let mut theirs = (state.settings.keys()).filter(|key| key.starts_with(SETTING_PREFIX));
    if let Some(key) = theirs.find(|&key| known.iter().all(|(ours, _)| ours != key)) {
        bail!(
            Argument,
            "the state has the setting {key:?}, of a parameter group that this optimiser lacks; \
             add that group before restoring"
        );
    }
    Ok(groups)
}
