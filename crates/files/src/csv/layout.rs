//! Where the table lies in a sheet: its header, its first row of data and what each column is for.

use std::collections::{BTreeMap, BTreeSet};

use ndspace_arena::{Error, ErrorKind, Result};
use ndspace_array::bail;
use unicode_normalization::UnicodeNormalization;

use super::{
    Csv,
    number::is_number,
    rows::{Sheet, SheetRow},
};
use crate::source::{listed, quoted};

/// The layout is judged from this many rows. The rest must agree with it.
const SAMPLE_ROWS: usize = 200;

pub(super) struct TableLayout<'a> {
    pub(super) sheet: Sheet<'a>,
    header: Option<SheetRow>,
    first_line: usize,
    /// The columns that hold anything, in order.
    columns: Vec<usize>,
    pub(super) label: usize,
    pub(super) features: Vec<usize>,
    /// The columns that were not ignored, but hold no number at all.
    pub(super) left_out: Vec<usize>,
}

impl<'a> TableLayout<'a> {
    pub(super) fn find(sheet: Sheet<'a>, options: &Csv) -> Result<Self> {
        let mut sample: Vec<_> = sheet.rows().take(SAMPLE_ROWS).collect();
        let (mut columns, first) = data_in(&sample)?;
        let mut first_line = sample[first].line;
        let header = header_in(&sample, first, columns.len(), &options.label);
        let header = header.map(|at| sample.swap_remove(at));
        if let Some(header) = &header {
            first_line = header.line + 1;
            columns.extend(header.filled().map(|(column, _)| column));
            columns.sort_unstable();
            columns.dedup();
        } else if numbers_its_columns(&sample[first]) {
            bail!(
                Format,
                "line {first_line} counts 0, 1, 2 as the header of pandas does, so it may be a \
                 header or data, and a column's number may count from 0 or from 1; \
                 give the columns names, and use the label's name"
            );
        }
        let mut layout = Self {
            sheet,
            header,
            first_line,
            columns,
            label: 0,
            features: Vec::new(),
            left_out: Vec::new(),
        };
        layout.assign_roles(options)?;
        Ok(layout)
    }

    fn assign_roles(&mut self, options: &Csv) -> Result<()> {
        let ignored = options.ignored.iter().map(|name| self.column(name));
        let mut ignored = ignored.collect::<Result<Vec<_>>>()?;
        self.label = self.column(&options.label)?;
        ignored.push(self.label);
        // pandas and R write row numbers under no name. In a sorted table they give the class away.
        if self.header.is_some() && matches!(self.name(self.columns[0]), "" | "Unnamed: 0") {
            ignored.push(self.columns[0]);
        }
        self.features = self.columns.clone();
        self.features.retain(|column| !ignored.contains(column));
        // Under a header that is too short, every name may stand over the wrong column.
        if let Some(&column) = self.features.iter().find(|&&c| self.name(c).is_empty())
            && let Some(header) = &self.header
        {
            let cause = "the column holds values but has no name; name it or ignore it";
            return Err(self.error(header, column, cause));
        }
        let mut left_out: BTreeSet<_> = self.features.iter().copied().collect();
        for row in self.rows() {
            for (column, _) in row.filled().filter(|(_, cell)| is_number(cell)) {
                left_out.remove(&column);
            }
            if left_out.is_empty() {
                break;
            }
        }
        self.features.retain(|column| !left_out.contains(column));
        self.left_out = left_out.into_iter().collect();
        if self.features.is_empty() {
            bail!(Format, "no column of numbers is left to learn from");
        }
        Ok(())
    }

    /// The column that the user means by a name, or by a number counted from 1.
    fn column(&self, wanted: &str) -> Result<usize> {
        let matching = |same: fn(&str, &str) -> bool| -> Vec<usize> {
            let columns = self.columns.iter().copied();
            columns.filter(|&c| same(self.name(c), wanted)).collect()
        };
        let mut found = matching(|a, b| a == b && !a.is_empty());
        if found.is_empty() {
            found = matching(same_name);
        }
        let number = wanted.trim().parse::<usize>().ok();
        let (first, last) = (
            self.columns[0] + 1,
            self.columns[self.columns.len() - 1] + 1,
        );
        match (found.as_slice(), number, &self.header) {
            (&[column], ..) => Ok(column),
            (&[a, b, ..], _, Some(header)) => bail!(
                Argument,
                "line {}: columns {} and {} are both named {}; give the column's number",
                header.line,
                a + 1,
                b + 1,
                quoted(wanted)
            ),
            (_, Some(n), _) if self.columns.contains(&n.wrapping_sub(1)) => Ok(n - 1),
            (_, Some(n), _) => bail!(
                Argument,
                "column {n} holds nothing; the table lies in columns {first} to {last}, counted from 1"
            ),
            (_, None, Some(header)) => bail!(
                Argument,
                "line {}: no column is named {}; the header has {}",
                header.line,
                quoted(wanted),
                listed(header.filled().map(|(_, name)| name))
            ),
            (_, None, None) => bail!(
                Argument,
                "no column is named {}, since the data on line {} has no header above it; \
                 give the column's number, {first} to {last}",
                quoted(wanted),
                self.first_line
            ),
        }
    }

    pub(super) fn has_header(&self) -> bool {
        self.header.is_some()
    }

    /// Whether `row` was taken for data although it stands where a header or a title could.
    pub(super) fn may_be_heading(&self, row: &SheetRow) -> bool {
        !self.has_header() && row.line == self.first_line
    }

    /// The column's name, which is empty if there is no header.
    pub(super) fn name(&self, column: usize) -> &str {
        self.header.as_ref().map_or("", |row| row.cell(column))
    }

    /// The rows of data: not comments, repeats of the header, or notes set apart from the table.
    pub(super) fn rows(&self) -> impl Iterator<Item = SheetRow> {
        let mut in_notes = false;
        let header: Vec<_> = self.header.iter().flat_map(SheetRow::filled).collect();
        self.sheet.rows().filter(move |row| {
            let is_note = row.filled().count() == 1 && !row.has_number();
            in_notes = is_note && (in_notes || row.after_gap);

            row.line >= self.first_line
                && !in_notes
                && !row.is_comment()
                && !row.filled().eq(header.iter().copied())
        })
    }

    /// Checks that `row` has no value outside the table.
    pub(super) fn check_width(&self, row: &SheetRow) -> Result<()> {
        match row
            .filled()
            .find(|(c, _)| self.columns.binary_search(c).is_err())
        {
            None => Ok(()),
            Some((column, cell)) => {
                let (cell, width) = (quoted(cell), self.columns.len());
                let cause = format!(
                    "{cell} lies outside the table's {width} columns; \
                     a cell that holds {:?} needs quotes",
                    char::from(self.sheet.delimiter)
                );
                Err(self.error(row, column, &cause))
            }
        }
    }

    pub(super) fn error(&self, row: &SheetRow, column: usize, cause: &str) -> Error {
        let name = match self.name(column) {
            "" => String::new(),
            name => format!(" ({})", quoted(name)),
        };
        let message = format!("line {}, column {}{name}: {cause}", row.line, column + 1);
        Error::new(ErrorKind::Format, message)
    }
}

/// Whether `row` is `0,1,2` and so on. Two cells are too few to tell from data.
fn numbers_its_columns(row: &SheetRow) -> bool {
    let counts = |(n, (_, cell)): (usize, (usize, &str))| cell == n.to_string();
    row.filled().count() > 2 && row.filled().enumerate().all(counts)
}

/// The index of the header, given that of the first row that looks like data.
fn header_in(sample: &[SheetRow], first: usize, width: usize, label: &str) -> Option<usize> {
    let is_wide = |row: &SheetRow| row.filled().count() > (width / 2).max(1);
    let names_label = |row: &SheetRow| row.filled().any(|(_, cell)| same_name(cell, label));
    // The label's name is the surest sign, since a title or a header may hold numbers, such as
    // years. Among numbers it counts only if it cannot be a class that has the same name.
    let is_header = |row: &SheetRow| {
        let is_class = || {
            sample.iter().any(|other| {
                names_label(other) && !other.filled().eq(row.filled()) && other.has_number()
            })
        };
        is_wide(row) && names_label(row) && !(row.has_number() && is_class())
    };
    let start = &sample[..sample.len().min(first + 2)];
    let plain = start
        .iter()
        .position(|row| !row.has_number() && is_header(row));
    let named = plain
        .or_else(|| start.iter().position(is_header))
        .filter(|_| !is_number(label));
    named.or_else(|| {
        sample[..first]
            .iter()
            .rposition(|row| is_wide(row) && !row.is_comment())
    })
}

/// The columns of the data, and the index of its first row.
fn data_in(sample: &[SheetRow]) -> Result<(Vec<usize>, usize)> {
    let mut counts = BTreeMap::<usize, (usize, usize)>::new();
    let mut rows = 0;
    for row in sample.iter().filter(|row| row.has_number()) {
        rows += 1;
        for (column, cell) in row.filled() {
            let (filled, numbers) = counts.entry(column).or_default();
            *filled += 1;
            *numbers += usize::from(is_number(cell));
        }
    }
    counts.retain(|_, (filled, _)| *filled * 2 > rows);
    let is_full = |row: &SheetRow| counts.keys().all(|&column| !row.cell(column).is_empty());
    let is_numeric = |column| {
        counts
            .get(&column)
            .is_some_and(|(all, numbers)| numbers * 2 > *all)
    };
    let has_data = |row: &SheetRow| {
        row.filled()
            .any(|(c, cell)| is_numeric(c) && is_number(cell))
    };
    let first = sample.iter().position(|row| is_full(row) && has_data(row));
    let (Some(first), 2..) = (first, counts.len()) else {
        bail!(
            Format,
            "found no table: it needs rows that each hold a label and at least one number, \
             divided by commas, semicolons or tabs"
        );
    };
    // Rows with gaps just above are data too, and must not pass for a title.
    let damaged = sample[..first].iter().rev().take_while(|row| has_data(row));
    Ok((counts.keys().copied().collect(), first - damaged.count()))
}

/// Whether two names differ only in case, spaces, punctuation and the form of their accents.
fn same_name(a: &str, b: &str) -> bool {
    let folded = |name: &str| {
        let mut name = String::from_iter(name.nfc()).to_lowercase();
        name.retain(char::is_alphanumeric);
        name
    };
    folded(a) == folded(b) && !folded(a).is_empty()
}
