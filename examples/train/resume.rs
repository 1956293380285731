//! What a checkpoint notes of the data, and the check that a resumed run has the same.
//!
//! Weights of the right shape load whatever the columns and classes mean, so nothing else would fail.

use std::{collections::HashMap, path::Path};

use ndspace::{checkpoint::Progress, prelude::*};
use serde_json::json;

use super::data::Data;

const COLUMNS: &str = "data.columns";
const CLASSES: &str = "data.classes";
const SCALING: &str = "data.scaling";
const SHAPE: &str = "data.shape";
const DIGEST: &str = "data.digest";

/// A feature's mean and deviation.
type Scaling = (f64, f64);

pub fn with_notes_on(data: &Data, progress: Progress) -> Progress {
    progress
        .note(COLUMNS, json!(data.columns))
        .note(CLASSES, json!(data.split.classes))
        .note(SCALING, json!(data.split.scaling))
        .note(SHAPE, json!(data.split.example_shape))
        .note(DIGEST, data.digest)
}

/// Refuses data that means something else than that of the `saved` run, and warns of other rows.
pub fn check(file: &Path, saved: &Progress, data: &Data, seed: u64) -> Result<Option<String>> {
    let (file, is_table) = (file.display(), !data.columns.is_empty());
    let has_notes = saved.notes.contains_key(DIGEST);
    if has_notes && let Some(difference) = difference(saved, data) {
        let message = format!(
            "{file} was trained on other data: {difference}; give the same data, or start a new run"
        );
        return Err(Error::new(ErrorKind::Argument, message));
    }
    let consequence = "so the test rows may include rows that it has trained on";
    Ok(match saved.seed {
        Some(old) if is_table && old != seed => Some(format!(
            "{file} split the table with --seed {old}, not {seed}, {consequence}"
        )),
        _ if has_notes && !has_same_rows(saved, data) => Some(format!(
            "{file} was trained on other rows, or in another order, {consequence}"
        )),
        _ if !has_notes && is_table => Some(format!(
            "{file} does not note its table; make sure that columns, classes and rows are the same"
        )),
        _ => None,
    })
}

fn has_same_rows(saved: &Progress, data: &Data) -> bool {
    saved.notes.get(DIGEST) == Some(&data.digest.to_string())
}

fn difference(saved: &Progress, data: &Data) -> Option<String> {
    let note = |key| saved.notes.get(key).map_or("", String::as_str);
    let names = |key| serde_json::from_str::<Vec<String>>(note(key)).unwrap_or_default();
    let shape = json!(data.split.example_shape).to_string();
    first_other_name("feature", &names(COLUMNS), &data.columns)
        .or_else(|| first_other_name("class", &names(CLASSES), &data.split.classes))
        .or_else(|| {
            let old = note(SHAPE);
            (old != shape).then(|| format!("an example had shape {old:.80}, and has {shape}"))
        })
        .or_else(|| {
            let old: Vec<Scaling> = serde_json::from_str(note(SCALING)).unwrap_or_default();
            first_other_scaling(&old, data).filter(|_| !has_same_rows(saved, data))
        })
}

fn first_other_name(noun: &str, old: &[String], new: &[String]) -> Option<String> {
    let at = (0..old.len().max(new.len())).find(|&at| old.get(at) != new.get(at))?;
    let [old, new] = [old, new].map(|names| match names.get(at) {
        Some(name) => format!("{:?}", format!("{name:.80}")),
        None => "absent".into(),
    });
    Some(format!("{noun} {} was {old}, and is {new}", at + 1))
}

/// Finds columns that have changed places or units under the same names, or without any.
fn first_other_scaling(old: &[Scaling], data: &Data) -> Option<String> {
    let bits = |&(mean, deviation): &Scaling| (mean.to_bits(), deviation.to_bits());
    let places: HashMap<_, _> = old.iter().map(bits).zip(&data.columns).collect();
    let mut features = old.iter().zip(&data.split.scaling).zip(&data.columns);
    features.find_map(|((old, new), name)| {
        // A rare value may be absent from either set of training rows, which leaves no spread.
        if old == new || old.1 == 0.0 || new.1 == 0.0 {
            return None;
        }
        let spread = old.1.max(new.1);
        let is_far = (old.0 - new.0).abs() > spread || spread > 10.0 * old.1.min(new.1);
        // Sparse columns can have equal statistics by chance, but hardly exchange them.
        let moved = places
            .get(&bits(new))
            .filter(|_| data.split.scaling.contains(old));
        match moved {
            Some(other) => Some(format!("column {name:?} holds what column {other:?} held")),
            None if is_far => Some(format!(
                "column {name:?} had mean {:.4e} and deviation {:.4e}, and has {:.4e} and {:.4e}",
                old.0, old.1, new.0, new.1
            )),
            None => None,
        }
    })
}
