//! The text part of a checkpoint. `docs/files.md` describes each key.

use std::{collections::BTreeMap, fmt::Display, str::FromStr};

use ndspace_array::bail;

use crate::{
    Float, Result,
    files::Safetensors,
    optim::{GROUP_PREFIX, Moments, OptimizerState},
};

/// The newest format. This release reads it and all before, and writes the oldest that will do.
const VERSION: u64 = 2;
const MOMENTS_KEY: &str = "moments";
const EIGHT_BIT: &str = "8bit";
const VERSION_KEY: &str = "ndspace.checkpoint";
const NOTE: &str = "note.";

/// How far a run has come, and what it needs to go on in the same way.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// Where the schedule and the loader go on, usually the number of epochs done.
    pub position: u64,
    /// The seed of the loader's shuffle.
    pub seed: Option<u64>,
    /// Whatever else the program wants back, such as its batch size.
    pub notes: BTreeMap<String, String>,
}

impl Progress {
    /// A run that has reached `position`.
    pub fn at(position: u64) -> Self {
        Self {
            position,
            ..Self::default()
        }
    }

    /// Records the seed of the loader's shuffle.
    #[must_use]
    pub fn seed(mut self, seed: u64) -> Self {
        self.seed = Some(seed);
        self
    }

    /// Records `value` as text.
    #[must_use]
    pub fn note(mut self, name: &str, value: impl Display) -> Self {
        self.notes.insert(name.into(), value.to_string());
        self
    }
}

impl From<u64> for Progress {
    fn from(position: u64) -> Self {
        Self::at(position)
    }
}

pub(super) fn write<T: Float>(
    progress: &Progress,
    state: &OptimizerState<T>,
    has_narrow_weights: bool,
) -> BTreeMap<String, String> {
    let version = if state.is_uniform() && !has_narrow_weights {
        1
    } else {
        VERSION
    };
    let mut text = BTreeMap::from([
        (VERSION_KEY.into(), version.to_string()),
        ("position".into(), progress.position.to_string()),
        ("optimizer".into(), state.kind.clone()),
        ("steps".into(), state.steps.to_string()),
    ]);
    text.extend(is_eight_bit(state).then(|| (MOMENTS_KEY.into(), EIGHT_BIT.into())));
    text.extend(progress.seed.map(|seed| ("seed".into(), seed.to_string())));
    text.extend(
        progress
            .notes
            .iter()
            .map(|(name, note)| (format!("{NOTE}{name}"), note.clone())),
    );
    // Rust prints the shortest decimal that reads back as the same bits.
    text.extend(
        state
            .settings
            .iter()
            .map(|(name, value)| (format!("optimizer.{name}"), value.to_string())),
    );
    text
}

/// Whether `file` is a checkpoint. One that is too new is an error.
pub(super) fn is_checkpoint(file: &Safetensors) -> Result<bool> {
    match optional::<u64>(file, VERSION_KEY)? {
        None => Ok(false),
        Some(1..=VERSION) => Ok(true),
        Some(0) => bail!(
            Format,
            "{}: checkpoint format 0 does not exist",
            file.name()
        ),
        Some(version) => bail!(
            Format,
            "{}: checkpoint format version {version} is newer than version {VERSION}, \
             which this release reads; update ndspace",
            file.name()
        ),
    }
}

pub(super) fn progress(file: &Safetensors) -> Result<Progress> {
    let note =
        |(key, value): (&String, &String)| Some((key.strip_prefix(NOTE)?.into(), value.clone()));
    Ok(Progress {
        position: required(file, "position")?,
        seed: optional(file, "seed")?,
        notes: file.metadata().iter().filter_map(note).collect(),
    })
}

/// Whether the file's version has moments for all parameters, frozen or not.
pub(super) fn has_every_moment(file: &Safetensors) -> bool {
    matches!(optional::<u64>(file, VERSION_KEY), Ok(Some(1)))
}

/// How the file's optimiser differs from that of `state`, if it does.
pub(super) fn other_optimizer<T: Float>(
    file: &Safetensors,
    state: &OptimizerState<T>,
) -> Result<Option<String>> {
    let kind: String = required(file, "optimizer")?;
    let moments: Option<String> = optional(file, MOMENTS_KEY)?;
    let remedy = |moments| format!("make the optimiser with `Moments::{moments:?}`");
    Ok(match (moments.as_deref(), is_eight_bit(state)) {
        _ if kind != state.kind => Some(format!("its optimiser is {kind:?}, not {:?}", state.kind)),
        (None, false) | (Some(EIGHT_BIT), true) => None,
        (None, true) => Some(format!(
            "its moments are not 8-bit; {}",
            remedy(Moments::Full)
        )),
        (Some(EIGHT_BIT), _) => Some(format!(
            "its moments are 8-bit; {}",
            remedy(Moments::EightBit)
        )),
        (Some(other), _) => Some(format!("its moments are {other:?}, which is no known form")),
    })
}

fn is_eight_bit<T: Float>(state: &OptimizerState<T>) -> bool {
    (state.built_in.as_ref()).is_some_and(|it| it.format.precision == Moments::EightBit)
}

/// Replaces the step count and the settings in `state` by the file's.
pub(super) fn read_optimizer<T: Float>(
    file: &Safetensors,
    state: &mut OptimizerState<T>,
) -> Result<()> {
    state.steps = required(file, "steps")?;
    if state.built_in.is_some() {
        // The optimiser compares the file's groups with its own.
        state
            .settings
            .retain(|name, _| !name.starts_with(GROUP_PREFIX));
        let saved = file
            .metadata()
            .keys()
            .filter_map(|key| key.strip_prefix("optimizer."));
        let groups = saved.filter(|name| name.starts_with(GROUP_PREFIX));
        state.settings.extend(groups.map(|name| (name.into(), 0.0)));
    }
    for (name, value) in &mut state.settings {
        *value = required(file, &format!("optimizer.{name}"))?;
    }
    Ok(())
}

fn optional<V: FromStr>(file: &Safetensors, key: &str) -> Result<Option<V>> {
    let parse = |text: &String| match text.parse() {
        Ok(value) => Ok(value),
        Err(_) => bail!(
            Format,
            "{}: the checkpoint's {key:?} cannot be {:?}",
            file.name(),
            format!("{text:.80}")
        ),
    };
    file.metadata().get(key).map(parse).transpose()
}

fn required<V: FromStr>(file: &Safetensors, key: &str) -> Result<V> {
    match optional(file, key)? {
        Some(value) => Ok(value),
        None => bail!(Format, "{}: the checkpoint has no {key:?}", file.name()),
    }
}
