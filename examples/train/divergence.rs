//! Finds a run that has diverged, before its weights replace good ones.

use ndspace::{files::Labelled, prelude::*};

/// Whether `model` gives a finite loss on the first `rows` examples.
///
/// An epoch's own loss cannot tell, since it is computed before the last update.
pub fn still_computes(
    model: &Sequential,
    (inputs, labels): &Labelled,
    rows: usize,
    device: &Device,
) -> Result<bool> {
    let rows = ..rows.min(labels.len());
    let inputs = inputs.slice(0, rows)?.to_device(device)?;
    let labels = labels.slice(0, rows)?.to_device(device)?;
    // The run's own workspace would count this among its cycles.
    Workspace::new(&Config::bypass().on(device))?.scoped(|scope| {
        let scores = model.forward(&Tape::eval(scope).input(&inputs))?;
        Ok(scores.cross_entropy(&labels)?.item()?.is_finite())
    })
}

/// Whether every number that a checkpoint would hold is finite.
pub fn is_finite(model: &Sequential, adam: &Adam) -> Result<bool> {
    let mut arrays = Vec::new();
    model.visit(Name::ROOT, &mut |_, param| {
        arrays.push(param.value().detach())
    });
    for (_, moments) in adam.state()?.params {
        arrays.extend(moments.into_values().map(Ok));
    }
    for array in arrays {
        if !array?.to_vec()?.into_iter().all(f32::is_finite) {
            return Ok(false);
        }
    }
    Ok(true)
}
