//! The dataset that the flags ask for.

use std::path::Path;

use ndspace::{
    files::{Csv, Source, Split},
    prelude::*,
};

use super::flags::Flags;

/// The share of a table's rows that is held back for testing.
const TEST_SHARE: f64 = 0.2;

/// A clone shares the arrays.
#[derive(Clone)]
pub struct Data {
    pub split: Split,
    /// The names of a table's features.
    pub columns: Vec<String>,
    /// What the user should know about a table.
    pub notes: Vec<String>,
    /// Tells one dataset's values from another's. It is 0 unless a checkpoint needs it.
    pub digest: u64,
}

pub fn load(flags: &Flags) -> Result<Data> {
    let split = match (&flags.data, &flags.label) {
        (None, _) => digits(),
        (Some(file), Some(label)) => return table(file, label, flags),
        (Some(file), None) if file.is_file() => {
            let remedy = "give a table's --label COLUMN, or the folder that holds the IDX files";
            let message = format!("{} is a file; {remedy}", file.display());
            Err(Error::new(ErrorKind::Argument, message))
        }
        (Some(folder), None) => Split::from_idx_folder(folder),
    }?;
    let (inputs, labels) = &split.train;
    Ok(Data {
        digest: digest(flags, inputs.as_slice()?, labels.as_slice()?),
        split,
        columns: Vec::new(),
        notes: Vec::new(),
    })
}

fn table(file: &Path, label: &str, flags: &Flags) -> Result<Data> {
    let table = Csv::labelled_by(label)
        .ignore(&flags.ignore)
        .decimal(flags.decimal)
        .read(file)?;
    let left_out = |column| format!("column {column:?} holds no numbers and is left out");
    let mut notes = Vec::from_iter(table.left_out().iter().map(left_out));
    notes.extend_from_slice(table.warnings());
    Ok(Data {
        split: table.split(TEST_SHARE, flags.seed)?,
        columns: table.columns().into(),
        notes,
        digest: digest(
            flags,
            table.values().as_slice()?,
            table.labels().as_slice()?,
        ),
    })
}

/// Checkpoints keep it, so it cannot be the standard library's hash, which may change.
fn digest<T: Float>(flags: &Flags, values: &[T], labels: &[u32]) -> u64 {
    if flags.save.is_none() && flags.resume.is_none() {
        return 0;
    }
    let values = values.iter().map(|value| value.to_f64().to_bits());
    let words = values.chain(labels.iter().map(|&label| label.into()));
    words.fold(1, |hash, word| {
        (hash ^ word)
            .wrapping_mul(0x9e37_79b9_7f4a_7c15)
            .rotate_left(29)
    })
}

/// Digits by E. Alpaydin and C. Kaynak, CC BY 4.0: see `digits/README.md`.
fn digits() -> Result<Split> {
    macro_rules! embedded {
        ($($name:literal),*) => {
            [$(Source::bytes($name, include_bytes!(concat!("digits/", $name)))),*]
        };
    }
    Split::from_idx(
        embedded!("train-images-idx3-ubyte.gz", "train-labels-idx1-ubyte.gz"),
        embedded!("t10k-images-idx3-ubyte.gz", "t10k-labels-idx1-ubyte.gz"),
    )
}
