use ndspace_arena::Result;
use ndspace_array::{Array, Rng, bail};

use crate::{Labelled, Split};

/// The labelled rows of a [`Csv`](crate::Csv) file, as they stand there.
#[derive(Clone, Debug)]
pub struct Table {
    pub(super) values: Array<'static, f64>,
    pub(super) labels: Array<'static, u32>,
    pub(super) columns: Vec<String>,
    pub(super) left_out: Vec<String>,
    pub(super) classes: Vec<String>,
    pub(super) warnings: Vec<String>,
}

impl Table {
    /// The features, with a row for each example.
    pub fn values(&self) -> &Array<'static, f64> {
        &self.values
    }

    /// The class of each row, as an index into [`classes`](Self::classes).
    pub fn labels(&self) -> &Array<'static, u32> {
        &self.labels
    }

    /// The name of each feature, or its column's number if there is no header.
    pub fn columns(&self) -> &[String] {
        &self.columns
    }

    /// The columns that are no features because they hold no number at all, such as remarks.
    pub fn left_out(&self) -> &[String] {
        &self.left_out
    }

    /// The distinct labels, sorted.
    pub fn classes(&self) -> &[String] {
        &self.classes
    }

    /// What was read as it stands but may be a mistake, in sentences for the user: a label such
    /// as `NA`, with its line, or labels that look continuous.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Holds back a random `test_share` of the rows, and standardises the features.
    ///
    /// Each feature is shifted and scaled to mean 0 and deviation 1 over the training rows alone.
    /// Both parts get at least one row.
    pub fn split(&self, test_share: f64, seed: u64) -> Result<Split> {
        if !(test_share > 0.0 && test_share < 1.0) {
            bail!(
                Argument,
                "split: the test share is {test_share}, but must lie between 0 and 1"
            );
        }
        let (values, labels) = (self.values.as_slice()?, self.labels.as_slice()?);
        let (rows, width) = (labels.len(), self.columns.len());
        let mut order: Vec<_> = (0..rows).collect();
        Rng::seed(seed).shuffle(&mut order);
        // A table has two classes, so it has two rows.
        let held_back = ((rows as f64 * test_share).round() as usize).clamp(1, rows - 1);
        let (test, train) = order.split_at(held_back);
        let scales = Scale::of_columns(
            train.iter().map(|row| &values[row * width..][..width]),
            width,
        );
        let part = |rows: &[usize]| -> Result<Labelled> {
            let input =
                |i: usize| scales[i % width].apply(values[rows[i / width] * width + i % width]);
            Ok((
                Array::from_fn([rows.len(), width], input)?,
                Array::from_fn([rows.len()], |i| labels[rows[i]])?,
            ))
        };
        Ok(Split {
            train: part(train)?,
            test: part(test)?,
            classes: self.classes.clone(),
            example_shape: vec![width],
            scaling: scales.iter().map(Scale::mean_and_deviation).collect(),
        })
    }
}

/// A column's running mean and spread (Welford), in units of its largest value so that no square
/// overflows.
#[derive(Clone, Default)]
struct Scale {
    unit: f64,
    count: f64,
    mean: f64,
    squares: f64,
}

impl Scale {
    fn of_columns<'a>(rows: impl Iterator<Item = &'a [f64]> + Clone, width: usize) -> Vec<Self> {
        let mut scales = vec![Self::default(); width];
        for row in rows.clone() {
            for (scale, value) in scales.iter_mut().zip(row) {
                scale.unit = scale.unit.max(value.abs()).max(f64::MIN_POSITIVE);
            }
        }
        for row in rows {
            for (scale, value) in scales.iter_mut().zip(row) {
                let (value, before) = (value / scale.unit, scale.mean);
                scale.count += 1.0;
                scale.mean += (value - before) / scale.count;
                scale.squares += (value - before) * (value - scale.mean);
            }
        }
        scales
    }

    fn mean_and_deviation(&self) -> (f64, f64) {
        let deviation = (self.squares.max(0.0) / self.count).sqrt();
        (self.mean * self.unit, deviation * self.unit)
    }

    fn apply(&self, value: f64) -> f32 {
        // Nothing can be learned from a constant column.
        if self.squares <= 0.0 {
            return 0.0;
        }
        let standard = (value / self.unit - self.mean) / (self.squares / self.count).sqrt();
        (standard as f32).clamp(f32::MIN, f32::MAX)
    }
}
