//! An optimiser's state as named arrays: `optimizer.<parameter>.<moment>` and `.step`.

use ndspace_array::bail;

use super::{
    metadata,
    old_names::OldNames,
    tensors::{Differences, Types},
};
use crate::{
    AnyArray, Array, Device, Float, Result,
    files::Safetensors,
    nn::{Module, try_visit},
    optim::OptimizerState,
};

const PREFIX: &str = "optimizer.";

pub(super) fn arrays<T: Float>(
    model: &(impl Module<T> + ?Sized),
    state: &OptimizerState<T>,
) -> Result<Vec<(String, AnyArray<'static>)>> {
    let mut arrays = Vec::new();
    for (stem, (steps, moments)) in stems(model, state)?.iter().zip(&state.params) {
        arrays.push((
            format!("{stem}.step"),
            Array::full([], *steps as i64)?.into(),
        ));
        for (name, moment) in moments {
            arrays.push((format!("{stem}.{name}"), moment.clone().into()));
        }
    }
    Ok(arrays)
}

pub(super) fn compare<T: Float>(
    file: &Safetensors,
    model: &(impl Module<T> + ?Sized),
    state: &OptimizerState<T>,
    differences: &mut Differences,
) -> Result<()> {
    let (saved, expected) = (metadata::optimizer_kind(file)?, arrays(model, state)?);
    if saved != state.kind {
        differences
            .0
            .push(format!("its optimiser is {saved:?}, not {:?}", state.kind));
    } else if differences.0.is_empty() {
        // Otherwise each moment would repeat what was said of its parameter.
        differences.compare(file, PREFIX, &expected, Types::Same);
    }
    Ok(())
}

/// Replaces the counts and moments in `state` by the file's.
pub(super) fn read<T: Float>(
    file: &mut Safetensors,
    model: &(impl Module<T> + ?Sized),
    state: &mut OptimizerState<T>,
) -> Result<()> {
    let names = OldNames::of(file);
    for (stem, (steps, moments)) in stems(model, state)?.iter().zip(&mut state.params) {
        let name = format!("{stem}.step");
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
        *steps = count;
        for (name, moment) in moments {
            let name = format!("{stem}.{name}");
            *moment = file.read(names.in_file(&name), &moment.device())?;
        }
    }
    Ok(())
}

/// How the names of each parameter's arrays start, once it is clear that `state` is for `model`.
fn stems<T: Float>(
    model: &(impl Module<T> + ?Sized),
    state: &OptimizerState<T>,
) -> Result<Vec<String>> {
    const REMEDY: &str = "make the optimiser from the model that it updates";
    let mut stems = Vec::new();
    try_visit(model, |name, param| {
        let shape = param.value().shape();
        let mut moments = state
            .params
            .get(stems.len())
            .into_iter()
            .flat_map(|(_, all)| all.values());
        // Such a file could be written, but never restored.
        if let Some(moment) = moments.find(|moment| moment.shape() != shape) {
            bail!(
                Shape,
                "checkpoint: `{name}` has shape {shape:?}, but its optimiser state {:?}; {REMEDY}",
                moment.shape()
            );
        }
        stems.push(format!("{PREFIX}{name}"));
        Ok(())
    })?;
    if stems.len() != state.params.len() {
        bail!(
            Shape,
            "checkpoint: the model has {} parameters, but the optimiser {}; {REMEDY}",
            stems.len(),
            state.params.len()
        );
    }
    Ok(stems)
}
