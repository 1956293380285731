//! From labels to classes, numbered in sorted order so that the order of rows does not matter.

use std::{
    cmp::Ordering,
    collections::{BTreeMap, HashMap},
};

use ndspace_arena::Result;
use ndspace_array::bail;
use unicode_normalization::UnicodeNormalization;

use super::{
    layout::TableLayout,
    number::{exact_text, is_missing, is_number},
    rows::SheetRow,
    values::Marks,
};
use crate::{source::quoted, split::MAX_CLASSES};

/// One spelling of a label.
struct Spelling {
    /// With accents composed, since macOS may store `é` as two characters.
    text: String,
    first: SheetRow,
    rows: usize,
}

pub(super) struct Classes {
    pub(super) of_rows: Vec<u32>,
    pub(super) names: Vec<String>,
    pub(super) warnings: Vec<String>,
}

pub(super) struct Labels<'a> {
    layout: &'a TableLayout<'a>,
    spellings: Vec<Spelling>,
    known: HashMap<String, usize>,
    of_rows: Vec<u32>,
}

impl<'a> Labels<'a> {
    pub(super) fn new(layout: &'a TableLayout<'a>) -> Self {
        Self {
            layout,
            spellings: Vec::new(),
            known: HashMap::new(),
            of_rows: Vec::new(),
        }
    }

    pub(super) fn push(&mut self, row: SheetRow) -> Result<()> {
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
            None if self.spellings.len() == MAX_CLASSES => {
                return refuse(&format!(
                    "the limit is {MAX_CLASSES} classes; is this the label's column?"
                ));
            }
            None => {
                let (text, next) = (String::from_iter(label.nfc()), self.spellings.len());
                let at = *self.known.entry(text.clone()).or_insert(next);
                self.known.insert(label.into(), at);
                if at == next {
                    self.spellings.push(Spelling {
                        text,
                        first: row,
                        rows: 0,
                    });
                }
                at
            }
        };
        self.spellings[at].rows += 1;
        self.of_rows.push(at as u32);
        Ok(())
    }

    pub(super) fn finish(self, marks: &Marks<'_>) -> Result<Classes> {
        self.check_first_and_last()?;
        let numeric = |s: &Spelling| is_number(&s.text) || is_missing(&s.text);
        let are_numbers = self.spellings.iter().all(numeric);
        let names = if are_numbers {
            self.numbers(marks)?
        } else {
            self.check_spellings()?;
            Vec::from_iter(self.spellings.iter().map(|s| (0.0, s.text.clone())))
        };
        let order = |a: &(f64, String), b: &(f64, String)| {
            // Whole numbers that round to one `f64` are told apart by their digits.
            let length = if are_numbers {
                a.1.len().cmp(&b.1.len())
            } else {
                Ordering::Equal
            };
            let text = length.then(a.1.cmp(&b.1));
            a.0.total_cmp(&b.0)
                .then(if a.0 < 0.0 { text.reverse() } else { text })
        };
        let mut classes = names.clone();
        classes.sort_unstable_by(order);
        classes.dedup();
        let (rows, count, column) = (self.of_rows.len(), classes.len(), self.layout.label + 1);
        let has_fractions = classes.iter().any(|(value, _)| value.fract() != 0.0);
        let are_many = count > 20 && count * count > rows;
        let is_continuous = are_numbers && count > 2 && (has_fractions || are_many);
        let tally = format!("column {column} has {count} different labels in {rows} rows");
        if count < 2 || (rows >= 20 && count > rows / 2) {
            let cause = if is_continuous {
                " and looks continuous"
            } else {
                ""
            };
            bail!(
                Format,
                "{tally}{cause}; it takes at least 2 classes, with several rows each"
            );
        }
        let mut warnings = self.doubtful_classes();
        if is_continuous {
            warnings.push(format!(
                "{tally} and looks continuous, but each value counts as a class"
            ));
        }
        let class = |name| classes.partition_point(|class| order(class, name).is_lt()) as u32;
        let class_of: Vec<_> = names.iter().map(class).collect();
        Ok(Classes {
            of_rows: Vec::from_iter(self.of_rows.iter().map(|&at| class_of[at as usize])),
            names: classes.into_iter().map(|(_, name)| name).collect(),
            warnings,
        })
    }

    /// Each spelling's value and name: `1`, `1.0` and `01` are one class, and 10 comes after 9.
    fn numbers(&self, marks: &Marks<'_>) -> Result<Vec<(f64, String)>> {
        let is_flag = |s: &Spelling| s.text.starts_with(['t', 'T', 'f', 'F']);
        let are_flags = self.spellings.iter().take(8).all(is_flag);
        let named = |s: &Spelling| {
            let value = marks.number(&s.first, self.layout.label)? + 0.0;
            Ok(match are_flags {
                true => (value, (value != 0.0).to_string()),
                false => (value, exact_text(&s.text, value)),
            })
        };
        self.spellings.iter().map(named).collect()
    }

    /// A label such as `NA` or `None` may well be a class, so it is no error.
    fn doubtful_classes(&self) -> Vec<String> {
        let is_doubtful = |s: &&Spelling| is_missing(s.text.trim_matches(['<', '>']));
        let warning = |s: &Spelling| {
            let cause = format!(
                "{} may be a missing value, but counts as a class, with {} of {} rows",
                quoted(&s.text),
                s.rows,
                self.of_rows.len()
            );
            let place = self.layout.error(&s.first, self.layout.label, &cause);
            place.to_string()
        };
        self.spellings
            .iter()
            .filter(is_doubtful)
            .map(warning)
            .collect()
    }

    fn refuse(&self, spelling: &Spelling, cause: &str) -> Result<()> {
        let cause = format!("{} {cause}", quoted(&spelling.text));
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
        let word = last.text.trim_end_matches(':').to_lowercase();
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
            self.spellings.iter().partition(|s| is_number(&s.text));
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
        for spelling in words.into_iter().filter(|s| s.text.chars().count() > 1) {
            if let Some(other) = seen.insert(folded(&spelling.text), spelling) {
                let (other, line) = (quoted(&other.text), other.first.line);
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
