//! From labels to classes, numbered in sorted order so that the order of rows does not matter.

use std::collections::{BTreeMap, HashMap};

use ndspace_arena::Result;
use ndspace_array::bail;

use super::{
    layout::Layout,
    number::{is_missing, is_number},
    rows::Row,
    values::Marks,
};
use crate::{source::quoted, split::MAX_CLASSES};

/// One spelling of a label.
struct Spelling {
    first: Row,
    rows: usize,
}

pub(super) struct Labels<'a> {
    layout: &'a Layout<'a>,
    spellings: Vec<Spelling>,
    known: HashMap<String, usize>,
    of_rows: Vec<u32>,
}

impl<'a> Labels<'a> {
    pub(super) fn new(layout: &'a Layout<'a>) -> Self {
        Self {
            layout,
            spellings: Vec::new(),
            known: HashMap::new(),
            of_rows: Vec::new(),
        }
    }

    pub(super) fn push(&mut self, row: Row) -> Result<()> {
        let label = row.cell(self.layout.label);
        let refuse = |cause| Err(self.layout.error(&row, self.layout.label, cause));
        let at = match self.known.get(label) {
            Some(&at) => at,
            None if label.is_empty() => {
                return refuse("the label is missing; fill it in or remove the row");
            }
            None if label.contains('\n') => {
                return refuse("the label runs over several lines; close its quote");
            }
            None if label.contains(char::is_control) => {
                return refuse(&format!(
                    "{} holds a control character; remove it",
                    quoted(label)
                ));
            }
            None if self.known.len() == MAX_CLASSES => {
                return refuse(&format!(
                    "the limit is {MAX_CLASSES} classes; is this the label's column?"
                ));
            }
            None => {
                self.known.insert(label.into(), self.spellings.len());
                self.spellings.push(Spelling {
                    first: row,
                    rows: 0,
                });
                self.spellings.len() - 1
            }
        };
        self.spellings[at].rows += 1;
        self.of_rows.push(at as u32);
        Ok(())
    }

    /// The class of each row, and the name of each class.
    pub(super) fn finish(self, marks: &Marks<'_>) -> Result<(Vec<u32>, Vec<String>)> {
        self.check_first_and_last()?;
        let numeric = |s: &Spelling| is_number(self.text(s)) || is_missing(self.text(s));
        let is_flag = |s: &Spelling| self.text(s).starts_with(['t', 'T', 'f', 'F']);
        let names = if self.spellings.iter().all(numeric) {
            // `1`, `1.0` and `01` are one class, and 10 comes after 9.
            let value = |s: &Spelling| Ok(marks.number(&s.first, self.layout.label)? + 0.0);
            let values = self
                .spellings
                .iter()
                .map(value)
                .collect::<Result<Vec<f64>>>()?;
            let name = |value: f64| match self.spellings.iter().take(8).all(is_flag) {
                true => (value != 0.0).to_string(),
                false => value.to_string(),
            };
            values
                .into_iter()
                .map(|value| (value, name(value)))
                .collect()
        } else {
            self.check_spellings()?;
            self.spellings
                .iter()
                .map(|s| (0.0, self.text(s).into()))
                .collect::<Vec<_>>()
        };
        let order = |a: &(f64, String), b: &(f64, String)| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1));
        let mut classes = names.clone();
        classes.sort_by(order);
        classes.dedup();
        let (rows, column) = (self.of_rows.len(), self.layout.label + 1);
        if classes.len() < 2 || (rows >= 20 && classes.len() > rows / 2) {
            bail!(
                Format,
                "column {column} has {} different labels in {rows} rows; \
                 it takes at least 2 classes, with several rows each",
                classes.len()
            );
        }
        let class = |name| classes.partition_point(|class| order(class, name).is_lt()) as u32;
        let class_of: Vec<_> = names.iter().map(class).collect();
        let labels = self
            .of_rows
            .iter()
            .map(|&at| class_of[at as usize])
            .collect();
        Ok((labels, classes.into_iter().map(|(_, name)| name).collect()))
    }

    fn text<'s>(&self, spelling: &'s Spelling) -> &'s str {
        spelling.first.cell(self.layout.label)
    }

    fn refuse(&self, spelling: &Spelling, cause: &str) -> Result<()> {
        let cause = format!("{} {cause}", quoted(self.text(spelling)));
        Err(self
            .layout
            .error(&spelling.first, self.layout.label, &cause))
    }

    /// Refuses a header or a row of totals that would pass for a class with one example.
    fn check_first_and_last(&self) -> Result<()> {
        let [first, .., last] = self.spellings.as_slice() else {
            return Ok(());
        };
        let totals = ["total", "totals", "grand total", "sum", "mean", "average"];
        let word = self.text(last).trim_end_matches(':').to_lowercase();
        if last.rows == 1 && totals.contains(&word.as_str()) {
            return self.refuse(last, "looks like a summary, not an example; remove the row");
        }
        let cells = self
            .layout
            .features
            .iter()
            .map(|&c| first.first.cell(c).parse().ok());
        let numbers = cells.collect::<Option<Vec<u64>>>().unwrap_or_default();
        let counts_up =
            numbers.len() > 1 && numbers.is_sorted_by(|a, b| a.checked_add(1) == Some(*b));
        if counts_up && first.rows == 1 && !self.layout.has_header() {
            return self.refuse(first, "is in a row that may be a header or data; give the label's column a name, and use that");
        }
        Ok(())
    }

    /// Refuses text labels that are probably one class, or no class at all.
    fn check_spellings(&self) -> Result<()> {
        let mut seen = BTreeMap::new();
        let (numbers, words): (Vec<_>, Vec<_>) =
            self.spellings.iter().partition(|s| is_number(self.text(s)));
        if let [stray] = words.as_slice()
            && stray.rows == 1
            && numbers.len() > 1
        {
            return self.refuse(
                stray,
                "is the only label that is not a number; correct it or remove the row",
            );
        }
        // Single letters are classes of their own in either case.
        for spelling in words
            .into_iter()
            .filter(|s| self.text(s).chars().count() > 1)
        {
            if let Some(other) = seen.insert(folded(self.text(spelling)), spelling) {
                let (other, line) = (quoted(self.text(other)), other.first.line);
                let cause = format!(
                    "differs from {other} on line {line} only in case, spacing or markup; spell them alike, or clearly apart"
                );
                return self.refuse(spelling, &cause);
            }
        }
        Ok(())
    }
}

/// `label` without its case, its spaces, and what a web page or Markdown may have left around it.
fn folded(label: &str) -> String {
    let tagged = label
        .strip_prefix('<')
        .and_then(|rest| rest.split_once('>')?.1.rsplit_once("</"));
    let bare = tagged
        .map_or(label, |(inside, _)| inside)
        .trim_end_matches('.');
    let marked = ["**", "__", "*", "_", "`"]
        .iter()
        .find_map(|mark| bare.strip_prefix(mark)?.strip_suffix(mark));
    marked
        .unwrap_or(bare)
        .to_lowercase()
        .split_whitespace()
        .collect()
}
