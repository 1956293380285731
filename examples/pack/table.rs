//! Reads buffers from a CSV file as people and spreadsheets save it.

use std::collections::HashMap;

use ndspace::{
    files::raw::{Sheet, SheetRow},
    pack::Buffer,
};

pub const COLUMNS: [&str; 4] = ["id", "lower", "upper", "size"];
pub const MAX_ROWS: usize = 100_000;
/// Titles and notes may stand above the header, up to this many rows.
const HEADER_ROWS: usize = 100;

#[derive(Default)]
pub struct BufferTable {
    pub ids: Vec<String>,
    pub buffers: Vec<Buffer>,
    /// In quotes.
    pub ignored_columns: Vec<String>,
}

impl BufferTable {
    pub fn parse(text: &str) -> Result<Self, String> {
        let sheet = Sheet::new(text, &COLUMNS);
        let header = Header::find(sheet)?;
        let mut table = Self {
            ignored_columns: header.ignored_columns(),
            ..Self::default()
        };
        let (mut lines_by_id, mut total) = (HashMap::new(), 0usize);
        for row in sheet.rows().filter(|row| header.is_data(row)) {
            let at_line = |cause: String| format!("line {}: {cause}", row.line);
            if table.ids.len() == MAX_ROWS {
                return Err(at_line(format!("the limit is {MAX_ROWS} buffers")));
            }
            let (id, buffer) = header.read(&row).map_err(at_line)?;
            if let Some(line) = lines_by_id.insert(id.to_owned(), row.line) {
                return Err(at_line(format!(
                    "the id {} is also on line {line}",
                    quoted(id)
                )));
            }
            if table.is_summed_by(id, buffer) {
                return Err(at_line(
                    "this row is the total of those above; remove it".into(),
                ));
            }
            total = total.checked_add(buffer.size).ok_or_else(|| {
                at_line(format!(
                    "the sizes add up to more than {}; use a larger unit",
                    usize::MAX
                ))
            })?;
            table.ids.push(id.to_owned());
            table.buffers.push(buffer);
        }
        Ok(table)
    }

    fn is_summed_by(&self, id: &str, row: Buffer) -> bool {
        let is_sum = |column: fn(&Buffer) -> u128| {
            self.buffers.iter().map(column).sum::<u128>() == column(&row)
        };
        ["total", "sum"]
            .iter()
            .any(|name| id.eq_ignore_ascii_case(name))
            && self.buffers.len() > 1
            && is_sum(|buffer| buffer.upper.into())
            && is_sum(|buffer| buffer.size as u128)
    }
}

struct Header {
    row: SheetRow,
    delimiter: u8,
    /// Where each of [`COLUMNS`] is.
    columns: [usize; 4],
}

impl Header {
    fn find(sheet: Sheet<'_>) -> Result<Self, String> {
        let candidates = sheet.rows().take(HEADER_ROWS);
        let best = candidates.min_by_key(|row| COLUMNS.len() - row.count_named(&COLUMNS));
        let expected = COLUMNS.join(",");
        let Some(row) = best else {
            return Err(format!("the file is empty; it needs the header {expected}"));
        };
        let mut columns = [0; 4];
        for (column, name) in columns.iter_mut().zip(COLUMNS) {
            let (mut named, line) = (row.columns_named(name), row.line);
            *column = named.next().ok_or_else(|| {
                format!("line {line}: no column is named {name}; the header must hold {expected}")
            })?;
            if named.next().is_some() {
                return Err(format!("line {line}: two columns are named {name}"));
            }
        }
        let header = Self {
            row,
            delimiter: sheet.delimiter,
            columns,
        };
        // Skipping a buffer as if it were a title would give a packing that is too low.
        let above = sheet.rows().take_while(|row| row.line < header.row.line);
        match above.filter(|row| header.read(row).is_ok()).last() {
            Some(row) => Err(format!(
                "line {}: a buffer stands above the header",
                row.line
            )),
            None => Ok(header),
        }
    }

    fn ignored_columns(&self) -> Vec<String> {
        let ignored = self
            .row
            .filled()
            .filter(|(column, _)| !self.columns.contains(column));
        ignored.map(|(_, name)| quoted(name)).collect()
    }

    /// Whether `row` lies below the header and is not a comment or the header again.
    fn is_data(&self, row: &SheetRow) -> bool {
        let has_number = || {
            self.columns[1..]
                .iter()
                .any(|&column| row.cell(column).starts_with(|c: char| c.is_ascii_digit()))
        };
        let is_comment = row.cell(0).starts_with('#') && !row.has_open_quote && !has_number();
        row.line > self.row.line && !is_comment && !row.filled().eq(self.row.filled())
    }

    fn read<'r>(&self, row: &'r SheetRow) -> Result<(&'r str, Buffer), String> {
        if row.has_open_quote {
            return Err("a quote is never closed".into());
        }
        let last = self.row.filled().last().map_or(0, |(column, _)| column);
        if let Some((_, cell)) = row.filled().find(|&(column, _)| column > last) {
            let (cell, delimiter) = (quoted(cell), char::from(self.delimiter));
            return Err(format!(
                "{cell} lies beyond the last column; a cell that holds {delimiter:?} needs quotes"
            ));
        }
        let cell = |index: usize| match row.trimmed(self.columns[index]) {
            "" => Err(format!("{} is missing", COLUMNS[index])),
            cell => Ok(cell),
        };
        let number = |index: usize| {
            let cell = cell(index)?;
            whole_number(cell, self.delimiter).ok_or_else(|| {
                let (name, cell) = (COLUMNS[index], quoted(cell));
                format!(
                    "{name} is {cell}; write a whole number from 0 to {} in plain digits",
                    u64::MAX
                )
            })
        };
        let (id, lower, upper, size) = (cell(0)?, number(1)?, number(2)?, number(3)?);
        if upper <= lower {
            return Err(format!(
                "upper ({upper}) must be above lower ({lower}); a buffer lives until just before upper"
            ));
        }
        let size = usize::try_from(size)
            .map_err(|_| format!("size {size} is too large for this machine"))?;
        Ok((id, Buffer::new(lower, upper, size)))
    }
}

/// Reads `1024`, `1024.0`, `1 024` and `1.024e3`, but not `1.000`, which could be 1 or 1000.
fn whole_number(cell: &str, delimiter: u8) -> Option<u64> {
    if cell.contains(['e', 'E']) {
        // From 1e11 up, spreadsheets round to this form unasked.
        let is_exact = |value: &f64| (0.0..1e11).contains(value) && value.fract() == 0.0;
        return cell.parse().ok().filter(is_exact).map(|value| value as u64);
    }
    let is_zeros = |text: &str| text.len() != 3 && text.bytes().all(|byte| byte == b'0');
    let whole = match cell.rsplit_once(['.', ',']) {
        Some((whole, fraction)) if is_zeros(fraction) => whole,
        _ => cell,
    };
    // Where commas divide the cells they are not the decimal mark, and no number has two of those.
    let is_group_mark = |c: char| {
        " \u{a0}\u{202f}'’_".contains(c)
            || c == ',' && delimiter == b','
            || ".,".contains(c) && whole.matches(c).count() > 1
    };
    let groups = Vec::from_iter(whole.split(is_group_mark));
    let is_regular = (1..=3).contains(&groups[0].len())
        && !groups[0].starts_with('0')
        && groups[1..].iter().all(|group| group.len() == 3);
    (groups.len() == 1 || is_regular).then(|| groups.concat().parse().ok())?
}

/// A cell for a message: escaped, and cut short if it is long.
fn quoted(cell: &str) -> String {
    match cell.char_indices().nth(40) {
        Some((end, _)) => format!("{:?}…", &cell[..end]),
        None => format!("{cell:?}"),
    }
}
