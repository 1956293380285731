//! Labelled tables, as people and spreadsheets save them.
//!
//! Bytes become `text`, text becomes `rows`, a `layout` finds the table among them, and its cells
//! become `values` and `classes`.

mod classes;
mod layout;
mod number;
pub(crate) mod rows;
mod table;
mod values;

use std::io::Read;

use ndspace_arena::Result;
use ndspace_array::{Array, bail};
pub use number::Decimal;
pub use table::Table;
use unicode_normalization::UnicodeNormalization;

use crate::{Source, source::read_error};

const MAX_BYTES: u64 = 2 << 30;

/// How to read a table of numbers with one column of labels.
///
/// The encoding, delimiter, decimal mark, header and any title above it are found from the file.
/// What stays ambiguous is an error that gives the line, the column and the cause.
///
/// ```
/// # mod ndspace { pub use ndspace_files as files; }
/// use ndspace::files::{Csv, Source};
///
/// let file = Source::bytes("fruit.csv", "Harvest\n\ngrams;Kind\n150,5;apple\n12,25;cherry\n");
/// let table = Csv::labelled_by("kind").read(file)?;
/// assert_eq!(table.values().to_vec()?, [150.5, 12.25]);
/// assert_eq!(table.classes(), ["apple", "cherry"]);
/// # Ok::<(), ndspace_arena::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Csv {
    label: String,
    ignored: Vec<String>,
    decimal: Option<Decimal>,
}

impl Csv {
    /// Takes the labels from `column`: a name in any letter case, or a number counted from 1.
    pub fn labelled_by(column: impl Into<String>) -> Self {
        Self {
            label: column.into(),
            ignored: Vec::new(),
            decimal: None,
        }
    }

    /// Leaves out `columns`, such as identifiers.
    #[must_use]
    pub fn ignore(mut self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.ignored.extend(columns.into_iter().map(Into::into));
        self
    }

    /// States the decimal mark, for a file whose cells do not tell. `None` finds it.
    #[must_use]
    pub fn decimal(mut self, mark: impl Into<Option<Decimal>>) -> Self {
        self.decimal = mark.into();
        self
    }

    /// Reads `file`, which may have up to 2 GiB.
    pub fn read(&self, file: impl Into<Source>) -> Result<Table> {
        file.into().parse(|mut stream, len| {
            if len > MAX_BYTES {
                bail!(
                    Format,
                    "it has {len} bytes, and the limit for a table is {MAX_BYTES}; save it as .npy"
                );
            }
            let mut bytes = Vec::new();
            stream.read_to_end(&mut bytes).map_err(read_error)?;
            self.parse(&crate::text::decode(bytes)?)
        })
    }

    fn parse(&self, text: &str) -> Result<Table> {
        let layout = layout::TableLayout::find(rows::Sheet::new(text, &[]), self)?;
        let marks = values::Marks::survey(&layout, self.decimal);
        let (mut values, mut labels) = (Vec::new(), classes::Labels::new(&layout));
        for row in layout.rows() {
            layout.check_width(&row)?;
            if values.try_reserve(layout.features.len()).is_err() {
                bail!(OutOfMemory, "line {}: no memory for more rows", row.line);
            }
            for &column in &layout.features {
                values.push(marks.number(&row, column)?);
            }
            labels.push(row)?;
        }
        let classes = labels.finish(&marks)?;
        let labels = classes.of_rows;
        let name = |&column: &usize| match layout.name(column) {
            "" => (column + 1).to_string(),
            name => name.nfc().collect(),
        };
        Ok(Table {
            values: Array::from_slice([labels.len(), layout.features.len()], &values)?,
            labels: Array::from_slice([labels.len()], &labels)?,
            columns: layout.features.iter().map(name).collect(),
            left_out: layout.left_out.iter().map(name).collect(),
            classes: classes.names,
            warnings: classes.warnings,
        })
    }
}
