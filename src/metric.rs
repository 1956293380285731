use crate::Float;

/// A running mean of per-batch values, weighted by rows, so that a short last batch counts for less.
#[derive(Clone, Copy, Debug, Default)]
pub struct Mean {
    sum: f64,
    rows: usize,
}

impl Mean {
    /// Adds the mean `value` of a batch of `rows`.
    pub fn add(&mut self, value: impl Float, rows: usize) {
        if rows > 0 {
            self.sum += value.to_f64() * rows as f64;
            self.rows += rows;
        }
    }

    /// The weighted sum and the number of rows.
    pub(crate) fn totals(&self) -> [f64; 2] {
        [self.sum, self.rows as f64]
    }

    /// The mean over all rows, or NaN if there were none.
    pub fn get(&self) -> f64 {
        self.sum / self.rows as f64
    }
}
