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
/// | Found from the file | Forms |
/// |---|---|
/// | Encoding | UTF-8, UTF-16 and Latin-1 (Windows-1252), with or without a BOM; any line ends |
/// | Delimiter | Comma, semicolon, tab, bar or spaces |
/// | Header | Present or not, and repeated or not |
/// | Numbers | Decimal point or comma, quotes, thousands marks, currency signs, `12%`, `(5)`, `true` |
/// | Rows left out | Titles, empty rows, `#` comments, and notes below an empty row |
/// | Columns left out | An unnamed first column, which is pandas' index, and those without any number. [`Table::left_out`] names the latter |
///
/// The rest is an error with its line, column and cause:
///
/// | Cause | Remedy |
/// |---|---|
/// | `1,200`, or `1.200` between semicolons, where no other cell shows the decimal mark | [`decimal`](Self::decimal) |
/// | Text among a column's numbers | Correct it, or [`ignore`](Self::ignore) the column |
/// | A missing value, a row of units or totals, a row that is too long | Edit the row |
/// | A first row of `0,1,2` and so on, as pandas writes for columns without names | Give the columns names |
/// | A title that holds numbers, such as scikit-learn's `150,4,setosa,…`, directly above data without a header | Remove the row |
/// | Labels that differ only in case, spacing or markup | Spell them alike |
///
/// `1`, `1.0` and `01` are one class, and so are the composed and decomposed forms of an accent. Whole
/// numbers keep all their digits. A text label such as `NA` counts as a class, and so does each value of a
/// label that looks continuous. [`Table::warnings`] tells of both.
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
