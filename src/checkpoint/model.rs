//! A model's parameters and state as named arrays.

use std::{collections::BTreeMap, path::Path};

use super::{
    MODEL, metadata,
    old_names::OldNames,
    tensors::{Differences, Types},
};
use crate::{
    AnyArray, Array, Error, Float, Result,
    files::{Safetensors, Source},
    nn::{Module, Name},
};

type Weights<T> = Vec<(String, Array<'static, T>)>;

/// Writes the parameters and state of `model`, [atomically](crate::files#saving).
///
/// Python's `safetensors.torch.load_file` reads the file as a `state_dict`.
pub fn save_model<T: Float>(
    file: impl AsRef<Path>,
    model: &(impl Module<T> + ?Sized),
) -> Result<()> {
    // Python libraries ask for this mark of PyTorch's conventions.
    let metadata = BTreeMap::from([("format".into(), "pt".into())]);
    Safetensors::save_with_metadata(file, arrays(model, "")?, &metadata)
}

/// Loads `model` from a `state_dict` in a safetensors file, or from a [checkpoint](super::Checkpoint).
///
/// Each array goes to the device of the one that it replaces, and `f16` and `bf16` are widened.
/// Parameters stay trainable unless you [`freeze`](Module::freeze) them.
///
/// The error lists the differences in names, shapes and types. After any error the model is
/// unchanged, since its old values are kept until all new ones are read.
pub fn load_model<T: Float>(
    file: impl Into<Source>,
    model: &mut (impl Module<T> + ?Sized),
) -> Result<()> {
    let file = &mut Safetensors::open(file)?;
    let mut weights = arrays(model, matching_prefix(file, model)?)?;
    read(file, &mut weights)?;
    install(model, weights);
    Ok(())
}

/// As [`load_model`], for a model that does not fit into memory twice: each old value is freed as
/// soon as its new one is read.
///
/// A truncated or mismatched file still changes nothing. If the disk fails or memory runs out
/// half-way, the model is partly loaded, and the error says so.
pub fn load_model_in_place<T: Float>(
    file: impl Into<Source>,
    model: &mut (impl Module<T> + ?Sized),
) -> Result<()> {
    let file = &mut Safetensors::open(file)?;
    let (prefix, mut result) = (matching_prefix(file, model)?, Ok(()));
    let names = OldNames::of(file);
    for_each_array(model, |name, old| {
        if result.is_ok() {
            result = file
                .read(names.in_file(&format!("{prefix}{name}")), &old.device())
                .map(|new| *old = new);
        }
    });
    result.map_err(|error| {
        Error::new(
            error.kind(),
            format!("{error:?}; the model is partly loaded"),
        )
    })
}

/// What the names of the model's arrays start with in `file`, once all of them are known to fit.
fn matching_prefix<T: Float>(
    file: &Safetensors,
    model: &(impl Module<T> + ?Sized),
) -> Result<&'static str> {
    let prefix = if metadata::is_checkpoint(file)? {
        MODEL
    } else {
        ""
    };
    let mut differences = Differences::default();
    differences.compare(
        file,
        prefix,
        &expected(&arrays(model, prefix)?),
        Types::SameOrNarrower,
    );
    differences.into_result(file).map(|()| prefix)
}

/// The parameters and then the state, sharing the model's buffers.
pub(super) fn arrays<T: Float>(
    model: &(impl Module<T> + ?Sized),
    prefix: &str,
) -> Result<Weights<T>> {
    let mut arrays = Vec::new();
    let mut add = |name: Name<'_>, array: Result<_>| {
        arrays.push(array.map(|array| (format!("{prefix}{name}"), array)))
    };
    model.visit(Name::ROOT, &mut |name, param| {
        add(name, param.value().detach())
    });
    model.visit_state(Name::ROOT, &mut |name, state| add(name, Ok(state.value())));
    arrays.into_iter().collect()
}

pub(super) fn expected<T: Float>(weights: &Weights<T>) -> Vec<(String, AnyArray<'static>)> {
    let erased = |(name, array): &(String, Array<'static, T>)| (name.clone(), array.clone().into());
    weights.iter().map(erased).collect()
}

/// Replaces each of `weights` by the file's array of that name.
pub(super) fn read<T: Float>(file: &mut Safetensors, weights: &mut Weights<T>) -> Result<()> {
    let names = OldNames::of(file);
    for (name, array) in weights {
        *array = file.read(names.in_file(name), &array.device())?;
    }
    Ok(())
}

/// Moves `weights`, which are in the order of [`arrays`], into `model`.
pub(super) fn install<T: Float>(model: &mut (impl Module<T> + ?Sized), weights: Weights<T>) {
    let mut weights = weights.into_iter();
    for_each_array(model, |_, old| {
        *old = weights
            .next()
            .expect("a module always visits the same parts")
            .1;
    });
}

fn for_each_array<T: Float>(
    model: &mut (impl Module<T> + ?Sized),
    mut f: impl FnMut(Name<'_>, &mut Array<'static, T>),
) {
    model.visit_mut(Name::ROOT, &mut |name, param| f(name, param.value_mut()));
    model.visit_state(Name::ROOT, &mut |name, state| {
        let _cannot_fail = state.update(|array| {
            f(name, array);
            Ok(())
        });
    });
}
