//! An optimiser's state as named arrays: `optimizer.<parameter>.<moment>` and `.step`.

use std::collections::HashSet;

use ndspace_array::bail;

use super::{metadata, old_names::OldNames, tensors::Differences};
use crate::{
    AnyArray, Array, DType, Device, Error, ErrorKind, Float, Result,
    files::{Safetensors, Stored},
    nn::{Module, try_visit},
    optim::{ArrayForm, Optimizer, OptimizerState, SAME_MODULE},
};

const PREFIX: &str = "optimizer.";

/// What a checkpoint needs to know of a parameter.
struct ParamEntry {
    /// How the names of its arrays start.
    stem: String,
    shape: Vec<usize>,
    device: Device,
    is_trainable: bool,
}

pub(super) fn arrays<T: Float>(
    model: &(impl Module<T> + ?Sized),
    state: &OptimizerState<T>,
) -> Result<Vec<(String, AnyArray<'static>)>> {
    let mut arrays = Vec::new();
    for (at, ParamEntry { stem, .. }) in entries(model, state)?.iter().enumerate() {
        let steps = Array::full([], state.params[at].0 as i64)?;
        arrays.push((format!("{stem}.step"), steps.into()));
        arrays.extend((state.arrays(at)).map(|(name, array)| (format!("{stem}.{name}"), array)));
    }
    Ok(arrays)
}

pub(super) fn compare<T: Float>(
    file: &Safetensors,
    model: &(impl Module<T> + ?Sized),
    state: &OptimizerState<T>,
    Differences(differences): &mut Differences,
) -> Result<()> {
    let entries = entries(model, state)?;
    differences.extend(metadata::other_optimizer(file, state)?);
    if !differences.is_empty() {
        // Each moment would repeat what was said of the optimiser, or of its parameter.
        return Ok(());
    }
    let (names, all) = (OldNames::of(file), || {
        file.names().filter(|name| name.starts_with(PREFIX))
    });
    let mut unmatched: HashSet<_> = all().collect();
    for (at, entry) in entries.iter().enumerate() {
        let step = ("step".into(), DType::I64, Vec::new());
        for (name, dtype, shape) in [step]
            .into_iter()
            .chain(expected(file, &names, state, at, entry))
        {
            let name = format!("{}.{name}", entry.stem);
            let name = names.in_file(&name);
            differences.extend(match unmatched.remove(name) {
                true => difference(file, name, dtype, &shape),
                false => Some(format!("{name:?} is missing")),
            });
        }
    }
    let surplus = all().filter(|name| unmatched.contains(name));
    differences.extend(surplus.map(|name| format!("{name:?} is not expected")));
    Ok(())
}

fn difference(file: &Safetensors, name: &str, dtype: DType, shape: &[usize]) -> Option<String> {
    let Ok(info) = file.info(name) else {
        return Some(format!(
            "{name:?} has a type or shape that no array can have"
        ));
    };
    match (info.stored(), dtype) {
        _ if info.shape() != shape => Some(format!(
            "{name:?} has shape {:?}, not {shape:?}",
            info.shape()
        )),
        (Stored::U8, DType::U8)
        | (Stored::I64, DType::I64)
        | (Stored::F32, DType::F32)
        | (Stored::F64, DType::F64) => None,
        (stored, _) => Some(format!("{name:?} holds {stored}, not {dtype}")),
    }
}

/// The moments that the file must have for the parameter at `at`. A built-in optimiser takes all of
/// its kind or none, whichever parameters are frozen now. Any other takes those that it has.
fn expected<T: Float>(
    file: &Safetensors,
    names: &OldNames,
    state: &OptimizerState<T>,
    at: usize,
    entry: &ParamEntry,
) -> Vec<ArrayForm> {
    let form = |(name, array): (String, AnyArray<'_>)| (name, array.dtype(), array.shape().into());
    let mut forms: Vec<ArrayForm> = state.arrays(at).map(form).collect();
    if let Some(built_in) = &state.built_in {
        // An optimiser that wraps a built-in one may have added arrays of its own.
        let mut ours = built_in.format.arrays::<T>(&entry.shape);
        forms.retain(|(name, ..)| ours.iter().all(|(our, ..)| our != name));
        let is_saved = |(name, ..): &ArrayForm| {
            (file.info(names.in_file(&format!("{}.{name}", entry.stem)))).is_ok()
        };
        if ours.iter().any(is_saved) || metadata::has_every_moment(file) {
            forms.append(&mut ours);
        }
    }
    forms
}

/// The state in `file`, which has been [compared](compare) with `state`, the optimiser's own.
pub(super) fn read<T: Float>(
    file: &mut Safetensors,
    model: &(impl Module<T> + ?Sized),
    optimizer: &mut (impl Optimizer<T> + ?Sized),
    mut state: OptimizerState<T>,
) -> Result<OptimizerState<T>> {
    let (names, entries) = (OldNames::of(file), entries(model, &state)?);
    // The zeros of a new optimiser need no memory while their successors are read.
    if state.forget_zeros() {
        optimizer.set_state(state.clone())?;
    }
    metadata::read_optimizer(file, &mut state)?;
    for (at, entry) in entries.iter().enumerate() {
        let name = format!("{}.step", entry.stem);
        let count = file
            .read::<i64>(names.in_file(&name), &Device::cpu())?
            .item()?;
        let Ok(count) = u64::try_from(count) else {
            bail!(
                Format,
                "{}: {name:?} is {count}, which is no count",
                file.name()
            );
        };
        let forms = expected(file, &names, &state, at, entry);
        let (_, old) = std::mem::replace(&mut state.params[at], (count, Default::default()));
        state.quantized.remove(&at);
        let ours = state
            .built_in
            .as_ref()
            .map(|it| it.format.arrays::<T>(&entry.shape));
        let is_coded = (state.built_in.as_ref()).is_some_and(|it| it.format.is_coded(&entry.shape));
        for (name, dtype, _) in forms {
            let is_ours = ours.iter().flatten().any(|(our, ..)| *our == name);
            // Version 1 has zeros for a parameter that never trained.
            if is_ours && count == 0 && !entry.is_trainable {
                continue;
            }
            let device = old.get(&name).map_or(entry.device.clone(), Array::device);
            let full_name = format!("{}.{name}", entry.stem);
            let array = match dtype {
                DType::U8 => file.read::<u8>(names.in_file(&full_name), &device)?.into(),
                _ => file.read::<T>(names.in_file(&full_name), &device)?.into(),
            };
            let is_quantized = if is_ours {
                is_coded
            } else {
                !old.contains_key(&name)
            };
            state.put(at, [(name, array)], is_quantized)?;
        }
    }
    Ok(state)
}

/// Gives `optimizer` the state that was read from `file`.
pub(super) fn install<T: Float>(
    file: &Safetensors,
    optimizer: &mut (impl Optimizer<T> + ?Sized),
    state: OptimizerState<T>,
) -> Result<()> {
    (optimizer.set_state(state))
        .map_err(|error| Error::new(ErrorKind::Format, format!("{}: {error:?}", file.name())))
}

/// The model's parameters, once it is clear that `state` is for them.
fn entries<T: Float>(
    model: &(impl Module<T> + ?Sized),
    state: &OptimizerState<T>,
) -> Result<Vec<ParamEntry>> {
    let mut entries = Vec::new();
    try_visit(model, |name, param| {
        let (at, shape) = (entries.len(), param.shape());
        let full = (state.params.get(at).into_iter()).flat_map(|(_, all)| all.values());
        let known = (state.built_in.as_ref()).and_then(|it| it.shapes.get(at));
        let mut theirs = full.map(Array::shape).chain(known.map(|shape| &shape[..]));
        // Such a file could be written, but never restored.
        if let Some(theirs) = theirs.find(|&theirs| theirs != shape) {
            bail!(
                Shape,
                "checkpoint: `{name}` has shape {shape:?}, but its optimiser state {theirs:?}; {SAME_MODULE}"
            );
        }
        entries.push(ParamEntry {
            stem: format!("{PREFIX}{name}"),
            shape: shape.into(),
            device: param.device(),
            is_trainable: param.is_trainable(),
        });
        Ok(())
    })?;
    if entries.len() != state.params.len() {
        bail!(
            Shape,
            "checkpoint: the model has {} parameters, but the optimiser {}; {SAME_MODULE}",
            entries.len(),
            state.params.len()
        );
    }
    Ok(entries)
}
