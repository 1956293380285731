//! From text to rows of trimmed cells, under the delimiter that fits best.

use csv::{ReaderBuilder, StringRecord};

use super::number::is_number;

/// Text and the delimiter between its cells.
#[derive(Clone, Copy)]
pub(super) struct Sheet<'a> {
    text: &'a str,
    pub(super) delimiter: u8,
}

/// A row with at least one cell that is not empty.
pub(super) struct Row {
    /// Where it starts in the file, counted from 1.
    pub(super) line: usize,
    /// Whether an empty row lies between it and the one before.
    pub(super) after_gap: bool,
    cells: StringRecord,
}

impl Row {
    /// The cell in `column`, which is empty past the row's end.
    pub(super) fn cell(&self, column: usize) -> &str {
        let cell = self.cells.get(column).unwrap_or_default().trim();
        // After `, ` a quote is no longer at the start of its cell, so the parser has left it.
        let unquoted = cell.strip_prefix('"').and_then(|c| c.strip_suffix('"'));
        unquoted.map_or(cell, str::trim)
    }

    /// The cells that are not empty, with their columns.
    pub(super) fn filled(&self) -> impl Iterator<Item = (usize, &str)> {
        let cells = (0..self.cells.len()).map(|column| (column, self.cell(column)));
        cells.filter(|(_, cell)| !cell.is_empty())
    }

    pub(super) fn has_number(&self) -> bool {
        self.filled().any(|(_, cell)| is_number(cell))
    }

    /// Whether it holds no number and starts with `#`, or with the fence of a Markdown block.
    pub(super) fn is_comment(&self) -> bool {
        let first = self.cell(0);
        (first.starts_with('#') || first.starts_with("```")) && !self.has_number()
    }
}

impl<'a> Sheet<'a> {
    /// Takes the delimiter under which most cells are numbers.
    ///
    /// Equal row lengths would not tell: `1,5;2,5` splits evenly at commas too. A tie goes against
    /// the comma, which also occurs inside cells.
    pub(super) fn new(text: &'a str) -> Self {
        let numbers = |sheet: &Self| {
            let rows = sheet.rows().take(200).filter(|row| row.cells.len() > 1);
            let count = |row: Row| row.filled().filter(|(_, cell)| is_number(cell)).count();
            rows.map(count).sum::<usize>()
        };
        let sheet = |delimiter| Self { text, delimiter };
        let scored = [b',', b'|', b';', b'\t'].map(|d| (numbers(&sheet(d)), sheet(d)));
        match scored.into_iter().max_by_key(|(numbers, _)| *numbers) {
            Some((1.., best)) => best,
            _ if numbers(&sheet(b' ')) > 0 => sheet(b' '),
            _ => sheet(b','),
        }
    }

    pub(super) fn rows(self) -> impl Iterator<Item = Row> + 'a {
        let bytes = self.text.as_bytes();
        let mut reader = ReaderBuilder::new()
            .delimiter(self.delimiter)
            .has_headers(false)
            .flexible(true)
            .from_reader(bytes);
        let (mut cells, mut line, mut end) = (StringRecord::new(), 1, 0);
        std::iter::from_fn(move || {
            let mut after_gap = false;
            // Valid text in memory, with rows of any length, gives the parser nothing to fail on.
            while reader.read_record(&mut cells).unwrap_or(false) {
                // The parser's own line numbers miss the empty lines before a row.
                let start = std::mem::replace(&mut end, reader.position().byte() as usize);
                let raw = &bytes[start..end];
                let skipped = raw.iter().take_while(|&&byte| byte == b'\n').count();
                let row = Row {
                    line: line + skipped,
                    after_gap: after_gap || skipped > 0,
                    cells: match self.delimiter {
                        b' ' => cells.iter().filter(|cell| !cell.is_empty()).collect(),
                        _ => cells.iter().collect(),
                    },
                };
                line += raw.iter().filter(|&&byte| byte == b'\n').count();
                if row.filled().next().is_some() {
                    return Some(row);
                }
                after_gap = true;
            }
            None
        })
    }
}
