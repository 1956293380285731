//! Printing arrays as NumPy does.

use std::fmt::{self, Write};

use ndspace_arena::Result;
use ndspace_ops::{DType, Element};

use crate::Array;

/// Arrays with more elements show only `EDGE` entries at each end of an axis.
const THRESHOLD: usize = 1000;
const EDGE: usize = 3;
const LINE_WIDTH: usize = 75;
const MOST_DIGITS: usize = 8;

/// Prints as NumPy's `print` does. A precision, as in `{:.3}`, fixes the number of decimals.
impl<T: Element> fmt::Display for Array<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_empty() {
            return f.write_str("[]");
        }
        let abridged = self.len() > THRESHOLD;
        let mut values = Vec::new();
        if let Err(error) = collect(self, abridged, &mut Vec::new(), &mut values) {
            return write!(f, "<{error}>");
        }
        if self.ndim() == 0 && f.precision().is_none() {
            return f.write_str(&format!("{:?}", values[0]).to_lowercase());
        }
        let mut cells = cells(&values, f.precision()).into_iter();
        nest(f, self.shape(), 0, abridged, &mut cells)
    }
}

impl<T: Element> fmt::Debug for Array<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)?;
        write!(
            f,
            ", shape={:?}, dtype={}, device={}, ",
            self.shape(),
            T::DTYPE,
            self.device()
        )?;
        match self.workspace_id() {
            Some(name) => write!(f, "in workspace {name:?}"),
            None if self.is_attached() => f.write_str("in a workspace"),
            None => f.write_str("on the heap"),
        }
    }
}

/// The indices to print along an axis, with `None` for the gap.
fn shown(len: usize, abridged: bool) -> Vec<Option<usize>> {
    if abridged && len > 2 * EDGE {
        (0..EDGE)
            .map(Some)
            .chain([None])
            .chain((len - EDGE..len).map(Some))
            .collect()
    } else {
        (0..len).map(Some).collect()
    }
}

fn collect<T: Element>(
    array: &Array<'_, T>,
    abridged: bool,
    index: &mut Vec<usize>,
    values: &mut Vec<T>,
) -> Result<()> {
    let Some(&len) = array.shape().get(index.len()) else {
        values.push(array.get(index)?);
        return Ok(());
    };
    for i in shown(len, abridged).into_iter().flatten() {
        index.push(i);
        collect(array, abridged, index, values)?;
        index.pop();
    }
    Ok(())
}

fn nest(
    f: &mut fmt::Formatter<'_>,
    shape: &[usize],
    depth: usize,
    abridged: bool,
    cells: &mut impl Iterator<Item = String>,
) -> fmt::Result {
    let Some((&len, inner)) = shape.split_first() else {
        return f.write_str(&cells.next().unwrap_or_default());
    };
    f.write_char('[')?;
    let indent = depth + 1;
    let mut column = indent;
    for (n, index) in shown(len, abridged).into_iter().enumerate() {
        if inner.is_empty() {
            let cell = index
                .and_then(|_| cells.next())
                .unwrap_or_else(|| "...".into());
            if n > 0 && column + 1 + cell.len() + indent > LINE_WIDTH {
                write!(f, "\n{:indent$}", "")?;
                column = indent;
            } else if n > 0 {
                f.write_char(' ')?;
                column += 1;
            }
            column += cell.len();
            f.write_str(&cell)?;
            continue;
        }
        if n > 0 {
            write!(f, "{}{:indent$}", "\n".repeat(inner.len()), "")?;
        }
        match index {
            Some(_) => nest(f, inner, indent, abridged, cells)?,
            None => f.write_str("...")?,
        }
    }
    f.write_char(']')
}

/// The values as text of one width.
fn cells<T: Element>(values: &[T], precision: Option<usize>) -> Vec<String> {
    let cells = match T::DTYPE {
        DType::F32 | DType::F64 | DType::F16 | DType::BF16 => float_cells(values, precision),
        _ => values.iter().map(T::to_string).collect(),
    };
    let width = cells.iter().map(String::len).max().unwrap_or(0);
    cells.iter().map(|cell| format!("{cell:>width$}")).collect()
}

/// The values with their decimal points at the same distance from the right.
fn float_cells<T: Element>(values: &[T], precision: Option<usize>) -> Vec<String> {
    let sizes = values
        .iter()
        .map(|v| v.to_f64().abs())
        .filter(|v| v.is_finite() && *v != 0.0);
    let (least, most) = sizes.fold((f64::INFINITY, 0.0f64), |(lo, hi), v| {
        (lo.min(v), hi.max(v))
    });
    let scientific = precision.is_none() && (most >= 1e8 || least < 1e-4 || most / least > 1e3);
    let parts: Vec<_> = values
        .iter()
        .map(|&v| Digits::of(v, scientific, precision))
        .collect();
    let decimals = parts
        .iter()
        .flatten()
        .map(|digits| digits.fraction.len())
        .max()
        .unwrap_or(0);
    let exponents = parts.iter().flatten().filter_map(|digits| digits.exponent);
    let exponent_width = 3 + usize::from(exponents.map(i32::abs).max() >= Some(100));
    let cell = |(digits, value): (Option<Digits>, &T)| match digits {
        Some(Digits {
            whole,
            fraction,
            exponent: Some(e),
        }) => format!("{whole}.{fraction:0<decimals$}e{e:+0exponent_width$}"),
        Some(Digits {
            whole,
            fraction,
            exponent: None,
        }) => format!("{whole}.{fraction:<decimals$}"),
        None => value.to_string().to_lowercase(),
    };
    parts.into_iter().zip(values).map(cell).collect()
}

struct Digits {
    whole: String,
    fraction: String,
    exponent: Option<i32>,
}

impl Digits {
    /// `None` for NaN and the infinities.
    fn of<T: Element>(value: T, scientific: bool, precision: Option<usize>) -> Option<Self> {
        // Through text, so that 0.1f32 keeps its shortest digits instead of becoming 0.100000001.
        let value = value
            .to_string()
            .parse::<f64>()
            .ok()
            .filter(|v| v.is_finite())?;
        let digits = precision.unwrap_or(MOST_DIGITS);
        let text = if scientific {
            format!("{value:.digits$e}")
        } else {
            format!("{value:.digits$}")
        };
        let (number, exponent) = text
            .split_once('e')
            .map_or((&*text, None), |(n, e)| (n, e.parse().ok()));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let fraction = if precision.is_some() {
            fraction
        } else {
            fraction.trim_end_matches('0')
        };
        Some(Self {
            whole: whole.into(),
            fraction: fraction.into(),
            exponent,
        })
    }
}
