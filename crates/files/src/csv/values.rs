//! From cells to numbers: which decimal mark each column has, and what to say when that is unclear.

use std::collections::BTreeMap;

use ndspace_arena::Result;

use super::{
    layout::TableLayout,
    number::{Decimal, has_mark, is_missing, is_number, parse},
    rows::SheetRow,
};
use crate::source::quoted;

/// The decimal marks that the table's cells show.
pub(super) struct Marks<'a> {
    layout: &'a TableLayout<'a>,
    /// For each column, the first mark that is beyond doubt, and its line.
    shown: BTreeMap<usize, (Decimal, usize)>,
    /// The mark of a column that shows none.
    usual: Option<Decimal>,
}

impl<'a> Marks<'a> {
    pub(super) fn survey(layout: &'a TableLayout<'a>, stated: Option<Decimal>) -> Self {
        let mut shown = BTreeMap::new();
        let is_read =
            |column| column == layout.label || layout.features.binary_search(&column).is_ok();
        for row in layout.rows().take_while(|_| stated.is_none()) {
            for (column, cell) in row.filled().filter(|(_, cell)| has_mark(cell)) {
                if !shown.contains_key(&column) && is_read(column) {
                    shown.extend(Decimal::shown_by(cell).map(|mark| (column, (mark, row.line))));
                }
            }
        }
        let first = shown.values().next().map(|&(mark, _)| mark);
        let agreed = first.filter(|first| shown.values().all(|(mark, _)| mark == first));
        Self {
            layout,
            shown,
            usual: stated.or(agreed),
        }
    }

    pub(super) fn number(&self, row: &SheetRow, column: usize) -> Result<f64> {
        let (cell, shown) = (row.cell(column), self.shown.get(&column));
        // Semicolons are the delimiter of countries that write a thousand as `1.000`.
        let plain =
            !cell.contains(',') && (self.layout.sheet.delimiter != b';' || !cell.contains('.'));
        let mark = shown.map(|&(mark, _)| mark).or(self.usual);
        let mark = mark.or(plain.then_some(Decimal::Point));
        if let Some(value) = mark.and_then(|mark| parse(cell, mark)) {
            return Ok(value);
        }
        let text = quoted(cell);
        let cause = match (mark, shown) {
            _ if !row.has_number() && self.layout.features.len() > 1 => {
                "the row holds no number; remove rows of units or notes".into()
            }
            _ if is_missing(cell) => {
                format!("the value is missing ({text}); fill it in or remove the row")
            }
            _ if !is_number(cell) && self.layout.may_be_heading(row) => format!(
                "{text} is not a number, but the row counts as data since it holds numbers too; \
                 if it is a title or a header, remove it, and else correct the cell"
            ),
            _ if !is_number(cell) => {
                format!("{text} is not a number; correct it or ignore the column")
            }
            (_, Some((mark, line))) => format!(
                "{text} has another decimal mark than the {} on line {line}; use one of them",
                mark.name()
            ),
            (Some(mark), None) => format!("{text} is not a number with a decimal {}", mark.name()),
            (None, None) => format!(
                "{text} may hold a fraction or a thousands mark, and no other cell tells which; \
                 set the decimal mark"
            ),
        };
        Err(self.layout.error(row, column, &cause))
    }
}
