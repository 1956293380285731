//! Which of a file's arrays goes to each part of a model.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    fmt,
};

use ndspace_array::bail;

use super::{
    MODEL, metadata,
    model::{self, Reader},
    old_names::OldNames,
    tensors::{Differences, Types, is_needless},
};
use crate::{
    Error, Float, Result,
    files::{Safetensors, Source},
    nn::{Module, Name},
};

/// Loads weights whose names are not quite the model's. Otherwise it is [`load_model`](super::load_model).
///
/// A name in the file goes through every [`strip_prefix`](Self::strip_prefix) and
/// [`rename`](Self::rename), in the order of the calls, and is then compared with the model's.
/// Two parameters that get one array share its memory until one is written to.
///
/// ```
/// use ndspace::{checkpoint::LoadOptions, files::Safetensors, prelude::*};
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("model.safetensors");
/// let ones = Array::<f32>::ones([4])?;
/// Safetensors::save(&path, [("bert.gamma", &ones), ("bert.position_ids", &ones)])?;
///
/// let mut norm = LayerNorm::new(4, &mut Init::blank(&Device::cpu()))?;
/// let unmatched = LoadOptions::new()
///     .strip_prefix("bert.")
///     .rename(|name| name.replace("gamma", "weight"))
///     .lenient()
///     .load(&path, &mut norm)?;
/// assert_eq!(unmatched.missing, ["bias"]);
/// assert_eq!(unmatched.unused, ["bert.position_ids"]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Default)]
#[must_use]
pub struct LoadOptions<'a> {
    renames: Vec<OfName<'a, String>>,
    skips: Vec<OfName<'a, bool>>,
    lenient: bool,
}

type OfName<'a, R> = Box<dyn Fn(&str) -> R + 'a>;

/// What a load left out.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Unmatched {
    /// The parts of the model that keep their old values, by the model's names and in its order.
    pub missing: Vec<String>,
    /// The arrays that were not read, by the file's names and sorted.
    pub unused: Vec<String>,
}

impl<'a> LoadOptions<'a> {
    /// Options under which every name must match.
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes `prefix`, such as `"bert."`, off the names that start with it.
    pub fn strip_prefix(self, prefix: &'a str) -> Self {
        self.rename(move |name| name.strip_prefix(prefix).unwrap_or(name).into())
    }

    /// Gives the model's name for each of the file's.
    pub fn rename(mut self, rename: impl Fn(&str) -> String + 'a) -> Self {
        self.renames.push(Box::new(rename));
        self
    }

    /// Leaves out the names for which `skip` is true, after renaming, in the file and the model alike.
    /// They are no error, whatever their shapes, as for a head with another number of classes.
    pub fn skip(mut self, skip: impl Fn(&str) -> bool + 'a) -> Self {
        self.skips.push(Box::new(skip));
        self
    }

    /// Admits names that only the file or only the model has. A shape or a type that differs is
    /// still an error, and so is a file in which no name matches.
    #[doc(alias = "strict")]
    pub fn lenient(self) -> Self {
        Self {
            lenient: true,
            ..self
        }
    }

    /// Loads `model`, and tells what was left out. After an error the model is unchanged.
    pub fn load<T: Float>(
        &self,
        file: impl Into<Source>,
        model: &mut (impl Module<T> + ?Sized),
    ) -> Result<Unmatched> {
        let file = &mut Safetensors::open(file)?;
        let (sources, unmatched) = self.pair(file, model)?;
        let (mut weights, mut reader) = (model::arrays(model, ""), Reader::new(file));
        for ((_, array), source) in weights.iter_mut().zip(sources) {
            if let Some(name) = source {
                *array = reader.read::<T>(&name, array.clone())?;
            }
        }
        model::install(model, weights);
        Ok(unmatched)
    }

    /// The file's name for each of [`model::arrays`] that is to be read, once all are known to fit.
    pub(super) fn pair<T: Float>(
        &self,
        file: &Safetensors,
        model: &(impl Module<T> + ?Sized),
    ) -> Result<(Vec<Option<String>>, Unmatched)> {
        let prefix = if metadata::is_checkpoint(file)? {
            MODEL
        } else {
            ""
        };
        let (offered, weights) = (self.offered(file, prefix)?, model::arrays(model, ""));
        let names = OldNames::among(offered.keys().map(String::as_str));
        let source = |name: &str| offered.get(names.in_file(name)).copied();
        let mut sources = Vec::from_iter(weights.iter().map(|(name, _)| source(name)));
        share_among_tied(model, &mut sources);

        let (mut unmatched, mut differences) = (Unmatched::default(), Differences::default());
        let mut names_differ = false;
        for ((name, array), source) in weights.iter().zip(&sources) {
            if let Some(source) = source {
                differences.compare_array(file, source, array, Types::SameOrNarrower);
                continue;
            } else if !self.lenient && !self.skips(name) {
                let name = format!("{prefix}{name}");
                differences.0.push(format!("{name:?} is missing"));
                names_differ = true;
            }
            unmatched.missing.push(name.clone());
        }
        let used: HashSet<_> = sources.iter().flatten().copied().collect();
        let wanted: HashSet<_> = offered.values().copied().collect();
        for name in file.names().filter(|name| name.starts_with(prefix)) {
            if used.contains(name) || is_needless(name) {
                continue;
            } else if !self.lenient && wanted.contains(name) {
                differences.0.push(format!("{name:?} is not expected"));
                names_differ = true;
            }
            unmatched.unused.push(name.into());
        }
        if let (true, Some(ours)) = (self.lenient && used.is_empty(), unmatched.missing.first()) {
            let theirs = offered.keys().next().map_or("", String::as_str);
            differences.0.push(format!(
                "no name matches: the model has such as {ours:?}, and the file such as {theirs:?}"
            ));
        }
        differences.into_result(file).map_err(|error| {
            let remedy = "`LoadOptions` renames arrays or leaves them out";
            match names_differ {
                true => Error::new(error.kind(), format!("{error:?}; {remedy}")),
                false => error,
            }
        })?;
        let sources = sources.into_iter().map(|name| name.map(String::from));
        Ok((sources.collect(), unmatched))
    }

    /// The file's arrays that are not skipped, by what the model would call them.
    fn offered<'f>(
        &self,
        file: &'f Safetensors,
        prefix: &str,
    ) -> Result<BTreeMap<String, &'f str>> {
        let mut offered = BTreeMap::new();
        for (name, stored) in file.names().map(|name| (name, name)).chain(file.aliases()) {
            let Some(name) = name.strip_prefix(prefix) else {
                continue;
            };
            let renames = self.renames.iter();
            let name = renames.fold(name.to_owned(), |name, rename| rename(&name));
            if self.skips(&name) {
                continue;
            }
            if let Some(other) = offered
                .insert(name.clone(), stored)
                .filter(|&o| o != stored)
            {
                bail!(
                    Argument,
                    "{}: both {other:?} and {stored:?} are renamed to {name:?}, so nothing was loaded",
                    file.name()
                );
            }
        }
        Ok(offered)
    }

    fn skips(&self, name: &str) -> bool {
        self.skips.iter().any(|skip| skip(name))
    }
}

/// A parameter that has several names needs only one of them in the file.
fn share_among_tied<T: Float>(model: &(impl Module<T> + ?Sized), sources: &mut [Option<&str>]) {
    let mut ids = Vec::new();
    model.visit(Name::ROOT, &mut |_, param| ids.push(param.id()));
    let found = ids.iter().zip(&*sources);
    let found: HashMap<_, _> = found
        .filter_map(|(id, name)| Some((id, (*name)?)))
        .collect();
    for (id, source) in ids.iter().zip(sources) {
        *source = source.or(found.get(id).copied());
    }
}

impl fmt::Debug for LoadOptions<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LoadOptions")
            .field("lenient", &self.lenient)
            .finish_non_exhaustive()
    }
}
