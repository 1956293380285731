//! Numbers as people and spreadsheets write them.

/// The mark before a number's fraction. The other one may group thousands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Decimal {
    /// `1,234.5`
    Point,
    /// `1.234,5`
    Comma,
}

impl Decimal {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Point => "point",
            Self::Comma => "comma",
        }
    }

    /// The mark that `cell` must have, if only one makes it a number.
    pub(super) fn shown_by(cell: &str) -> Option<Self> {
        match (parse(cell, Self::Point), parse(cell, Self::Comma)) {
            (Some(_), None) => Some(Self::Point),
            (None, Some(_)) => Some(Self::Comma),
            _ => None,
        }
    }
}

pub(super) fn has_mark(cell: &str) -> bool {
    cell.contains(['.', ',', '．', '，'])
}

pub(super) fn is_number(cell: &str) -> bool {
    parse(cell, Decimal::Point).is_some() || parse(cell, Decimal::Comma).is_some()
}

/// Whether `cell` is one of the usual ways to say that there is no value.
pub(super) fn is_missing(cell: &str) -> bool {
    let marks = ["", "?", "-", "na", "n/a", "#n/a", "nan", "null", "none"];
    marks.iter().any(|mark| cell.eq_ignore_ascii_case(mark))
}

/// The finite number that `cell` spells. `true` is 1, `12%` is 0.12, and `($5)` is -5.
pub(super) fn parse(cell: &str, decimal: Decimal) -> Option<f64> {
    let value = match cell.parse() {
        Ok(value) if decimal == Decimal::Point || !cell.contains('.') => value,
        _ if cell.eq_ignore_ascii_case("true") => 1.0,
        _ if cell.eq_ignore_ascii_case("false") => 0.0,
        _ if cell.contains(is_wide) => {
            return parse(&cell.chars().map(narrow).collect::<String>(), decimal);
        }
        _ => decorated(cell, decimal)?,
    };
    f64::is_finite(value).then_some(value)
}

/// The plain spelling of `cell`, whose [parsed](parse) value is `value`. A whole number keeps the
/// digits that an `f64` rounds away, since they tell identifiers apart.
pub(super) fn exact_text(cell: &str, value: f64) -> String {
    let rounded = value.to_string();
    if value.abs() < (1u64 << f64::MANTISSA_DIGITS) as f64 {
        return rounded;
    }
    let mantissa = cell.chars().map(narrow).take_while(|c| !"eE".contains(*c));
    let digits: String = mantissa.filter(char::is_ascii_digit).collect();
    let (sign, digits) = (if value < 0.0 { "-" } else { "" }, digits.trim_matches('0'));
    // Rounding may have carried into one more digit.
    let width = rounded.len() - sign.len();
    [width, width - 1]
        .map(|width| format!("{sign}{digits:0<width$}"))
        .into_iter()
        .find(|text| text.parse() == Ok(value))
        .unwrap_or(rounded)
}

/// Whether `c` is the wide form of an ASCII character, as East Asian keyboards type them.
fn is_wide(c: char) -> bool {
    ('！'..='～').contains(&c)
}

fn narrow(c: char) -> char {
    if is_wide(c) {
        char::from((c as u32 - '！' as u32) as u8 + b'!')
    } else {
        c
    }
}

fn decorated(cell: &str, decimal: Decimal) -> Option<f64> {
    let padding = |c: char| c.is_whitespace() || "$€£¥₹".contains(c);
    let minus = ['-', '−', '–'];
    // Spreadsheets protect a number from their own guessing as `="007"` or `'007`.
    let guarded = cell.strip_prefix("=\"").and_then(|c| c.strip_suffix('"'));
    let text = guarded.or(cell.strip_prefix('\'')).unwrap_or(cell);
    let text = text.trim_matches(padding);
    let bracketed = text.strip_prefix('(').and_then(|t| t.strip_suffix(')'));
    let (sign, text) = match bracketed
        .or(text.strip_prefix(minus))
        .or(text.strip_suffix(minus))
    {
        Some(rest) => ("-", rest),
        None => ("", text.strip_prefix('+').unwrap_or(text)),
    };
    let (text, shift) = text.strip_suffix('%').map_or((text, 0), |rest| (rest, -2));
    let text = text.trim_matches(padding);
    let (digits, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let exponent = exponent.parse::<i32>().ok()?.checked_add(shift)?;
    let (mark, group) = match decimal {
        Decimal::Point => ('.', ','),
        Decimal::Comma => (',', '.'),
    };
    let (whole, fraction) = digits.split_once(mark).unwrap_or((digits, ""));
    let whole = ungrouped(whole, group)?;
    let mut digits = whole.bytes().chain(fraction.bytes());
    if !digits.all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    // One conversion, so that every spelling of a number gives the same bits.
    format!("{sign}{whole}.{fraction}e{exponent}").parse().ok()
}

/// `whole` without its group marks, if they stand where they should.
fn ungrouped(whole: &str, group: char) -> Option<String> {
    let marks = [group, ' ', '\u{a0}', '\u{202f}', '\'', '’'];
    let groups: Vec<_> = whole.split(marks).collect();
    let regular = match groups.as_slice() {
        [first, middle @ .., last] => {
            // India groups by two above the first thousand.
            let all = |len| middle.iter().all(|group| group.len() == len);
            (1..=3).contains(&first.len())
                && !first.starts_with('0')
                && (all(3) || all(2) && first.len() < 3)
                && last.len() == 3
        }
        _ => true,
    };
    regular.then(|| groups.concat())
}
