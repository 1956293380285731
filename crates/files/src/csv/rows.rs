//! From text to rows of trimmed cells, under the delimiter that fits best.

use csv::{ReaderBuilder, StringRecord};

use super::number::is_number;

/// Text and the delimiter between its cells.
#[derive(Clone, Copy, Debug)]
pub struct Sheet<'a> {
    text: &'a str,
    /// An ASCII character.
    pub delimiter: u8,
}

/// A row with at least one cell that is not empty.
#[derive(Debug)]
pub struct SheetRow {
    /// Where it starts in the file, counted from 1.
    pub line: usize,
    /// Whether an empty row lies between it and the one before.
    pub(super) after_gap: bool,
    /// Whether a quote that is never closed has swallowed the lines below it.
    pub has_open_quote: bool,
    cells: StringRecord,
}

impl SheetRow {
    /// The cell in `column` without spaces around it. It is empty past the row's end.
    pub fn trimmed(&self, column: usize) -> &str {
        self.cells.get(column).unwrap_or_default().trim()
    }

    /// As [`trimmed`](Self::trimmed), and without quotes around it.
    pub fn cell(&self, column: usize) -> &str {
        let cell = self.trimmed(column);
        // After `, ` a quote is no longer at the start of its cell, so the parser has left it.
        let unquoted = cell.strip_prefix('"').and_then(|c| c.strip_suffix('"'));
        unquoted.map_or(cell, str::trim)
    }

    /// The cells that are not empty, with their columns.
    pub fn filled(&self) -> impl Iterator<Item = (usize, &str)> {
        let cells = (0..self.cells.len()).map(|column| (column, self.cell(column)));
        cells.filter(|(_, cell)| !cell.is_empty())
    }

    /// The columns that hold `name`, in any letter case.
    pub fn columns_named(&self, name: &str) -> impl Iterator<Item = usize> {
        let named = self
            .filled()
            .filter(move |(_, cell)| cell.eq_ignore_ascii_case(name));
        named.map(|(column, _)| column)
    }

    /// How many of `names` it holds.
    pub fn count_named(&self, names: &[&str]) -> usize {
        let is_held = |name: &&&str| self.columns_named(name).next().is_some();
        names.iter().filter(is_held).count()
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
    /// Takes the delimiter under which a row holds most of the expected `header`, if there is one,
    /// and then that under which most cells are numbers.
    ///
    /// Equal row lengths would not tell: `1,5;2,5` splits evenly at commas too. A tie goes against
    /// the comma, which also occurs inside cells.
    pub fn new(text: &'a str, header: &[&str]) -> Self {
        let scored = |delimiter| {
            let (sheet, mut names, mut numbers) = (Self { text, delimiter }, 0, 0);
            for row in sheet.rows().take(200).filter(|row| row.cells.len() > 1) {
                names = names.max(row.count_named(header));
                numbers += row.filled().filter(|(_, cell)| is_number(cell)).count();
            }
            (names + numbers > 0).then_some(((names, numbers), sheet))
        };
        let candidates = [b',', b'|', b';', b'\t'].into_iter().filter_map(scored);
        let best = candidates.max_by_key(|(score, _)| *score);
        let delimiter = best
            .or_else(|| scored(b' '))
            .map_or(b',', |(_, sheet)| sheet.delimiter);
        Self { text, delimiter }
    }

    /// The rows that hold anything.
    pub fn rows(self) -> impl Iterator<Item = SheetRow> + 'a {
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
                let quotes = || raw.iter().filter(|&&byte| byte == b'"').count();
                let row = SheetRow {
                    has_open_quote: raw.trim_ascii().contains(&b'\n') && quotes() % 2 == 1,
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
