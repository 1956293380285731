use ndspace_array::{bail, raw};

use super::{EpochSeed, staging::Staging};
use crate::{Array, Element, Result, Scope};

/// Rows that a [`Loader`](super::Loader) can gather into batches.
///
/// An array is a dataset of its rows, and a pair of datasets is a dataset of pairs.
///
/// ```
/// # use ndspace::prelude::*;
/// struct Readings(Vec<([f32; 3], u32)>);
///
/// impl Dataset for Readings {
///     type Batch = (Array<'static>, Array<'static, u32>);
///
///     fn rows(&self) -> Result<usize> {
///         Ok(self.0.len())
///     }
///
///     fn gather(&self, rows: &[usize], ring: &Scope) -> Result<Self::Batch> {
///         let x = Array::from_fn_in([rows.len(), 3], |i| self.0[rows[i / 3]].0[i % 3], ring)?;
///         let y = Array::from_fn_in([rows.len()], |i| self.0[rows[i]].1, ring)?;
///         Ok((x.lease()?, y.lease()?))
///     }
/// }
///
/// let mut loader = Loader::new(Readings(vec![([0.5; 3], 1); 10]), 4, &Device::cpu())?;
/// let (x, _) = loader.epoch(0).next().unwrap()?;
/// assert_eq!(x.shape(), [4, 3]);
/// # Ok::<(), Error>(())
/// ```
#[diagnostic::on_unimplemented(
    note = "an `Array<'static>` is a dataset, and so is a pair of datasets, both by value: `clone` an array, which shares its buffer"
)]
pub trait Dataset: Send + Sync + 'static {
    /// What one batch is.
    type Batch: Send + 'static;

    /// The number of rows, or an error if the parts of the dataset disagree.
    fn rows(&self) -> Result<usize>;

    /// The batch of these `rows`. Make its arrays in `ring`, and return their
    /// [`lease`](Array::lease)s.
    ///
    /// `ring` is on the loader's device. The `_in` constructors, [`Array::to_device_in`] and the
    /// `gather` of an array all work on every device.
    fn gather(&self, rows: &[usize], ring: &Scope) -> Result<Self::Batch>;

    /// As [`gather`](Self::gather), with the loader's seed and epoch. This is what a loader calls, so
    /// override it to augment at random, or to pass the seed on to a dataset that you wrap.
    ///
    /// Both sides of a pair get the same seed, so an image and its mask can be flipped alike.
    fn gather_seeded(&self, rows: &[usize], _seed: EpochSeed, ring: &Scope) -> Result<Self::Batch> {
        self.gather(rows, ring)
    }
}

impl<T: Element> Dataset for Array<'static, T> {
    type Batch = Self;

    fn rows(&self) -> Result<usize> {
        let rows = raw::shape_of(self).axis("dataset", 0)?;
        if u32::try_from(rows).is_err() {
            bail!(
                Shape,
                "dataset: shape {:?} has more than {} rows; split it",
                self.shape(),
                u32::MAX
            );
        }
        if !self.is_contiguous() {
            bail!(
                Shape,
                "dataset: the array of shape {:?} is a strided view; call `contiguous` first",
                self.shape()
            );
        }
        Ok(rows)
    }

    fn gather(&self, rows: &[usize], ring: &Scope) -> Result<Self> {
        match Staging::lent_to(ring) {
            Some(staging) if self.device().is_cpu() => {
                let host = staging.ring().enter();
                staging.send(&take_rows(self, rows, &host)?, ring)?.lease()
            }
            _ => take_rows(self, rows, ring)?.lease(),
        }
    }
}

fn take_rows<'s, T: Element>(
    x: &Array<'s, T>,
    rows: &[usize],
    scope: &'s Scope,
) -> Result<Array<'s, T>> {
    let row = |i: usize| u32::try_from(rows[i]).unwrap_or(u32::MAX);
    raw::take_in(x, &Array::from_fn_in([rows.len()], row, scope)?, scope)
}

impl<A: Dataset, B: Dataset> Dataset for (A, B) {
    type Batch = (A::Batch, B::Batch);

    fn rows(&self) -> Result<usize> {
        let (first, second) = (self.0.rows()?, self.1.rows()?);
        if first != second {
            bail!(
                Shape,
                "dataset: the inputs have {first} rows but the targets {second}"
            );
        }
        Ok(first)
    }

    fn gather(&self, rows: &[usize], ring: &Scope) -> Result<Self::Batch> {
        Ok((self.0.gather(rows, ring)?, self.1.gather(rows, ring)?))
    }

    fn gather_seeded(&self, rows: &[usize], seed: EpochSeed, ring: &Scope) -> Result<Self::Batch> {
        let first = self.0.gather_seeded(rows, seed, ring)?;
        Ok((first, self.1.gather_seeded(rows, seed, ring)?))
    }
}
