//! The dataset that the flags ask for.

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
    /// The columns of a table that hold no numbers.
    pub left_out: Vec<String>,
}

pub fn load(flags: &Flags) -> Result<Data> {
    let mut left_out = Vec::new();
    let split = match (&flags.data, &flags.label) {
        (None, _) => digits(),
        (Some(file), Some(label)) => {
            let table = Csv::labelled_by(label)
                .ignore(&flags.ignore)
                .decimal(flags.decimal)
                .read(file)?;
            left_out = table.left_out().to_vec();
            table.split(TEST_SHARE, flags.seed)
        }
        (Some(file), None) if file.is_file() => {
            let remedy = "give a table's --label COLUMN, or the folder that holds the IDX files";
            let message = format!("{} is a file; {remedy}", file.display());
            Err(Error::new(ErrorKind::Argument, message))
        }
        (Some(folder), None) => Split::from_idx_folder(folder),
    }?;
    Ok(Data { split, left_out })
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
