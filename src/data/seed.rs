use crate::Rng;

/// What a [`Dataset`](super::Dataset) draws from, so that a resumed run sees the same augmentation.
///
/// ```
/// use ndspace::{data::EpochSeed, prelude::*};
///
/// struct Noisy(Vec<f32>);
///
/// impl Dataset for Noisy {
///     type Batch = Array<'static>;
///
///     fn rows(&self) -> Result<usize> {
///         Ok(self.0.len())
///     }
///
///     fn gather(&self, rows: &[usize], ring: &Scope) -> Result<Self::Batch> {
///         self.gather_seeded(rows, EpochSeed::new(0, 0), ring)
///     }
///
///     fn gather_seeded(&self, rows: &[usize], seed: EpochSeed, ring: &Scope) -> Result<Self::Batch> {
///         let noisy = |i: usize| self.0[rows[i]] + 0.1 * seed.rng(rows[i]).normal::<f32>();
///         Array::from_fn_in([rows.len()], noisy, ring)?.lease()
///     }
/// }
///
/// let mut loader = Loader::new(Noisy(vec![1.0; 8]), 8, &Device::cpu())?.shuffle(7);
/// let mut first = |epoch| loader.epoch(epoch).next().unwrap();
/// assert_eq!(first(3)?, first(3)?);
/// assert_ne!(first(3)?, first(4)?);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct EpochSeed {
    /// What [`Loader::shuffle`](super::Loader::shuffle) was given, or else 0.
    pub seed: u64,
    /// What [`Loader::epoch`](super::Loader::epoch) was given.
    pub epoch: u64,
}

impl EpochSeed {
    /// The one that a loader with this `seed` hands out in this `epoch`.
    pub fn new(seed: u64, epoch: u64) -> Self {
        Self { seed, epoch }
    }

    /// The generator for one `row` of the dataset. It depends only on the seed, the epoch and the row,
    /// and so not on the batch size, the workers or the replicas.
    pub fn rng(self, row: usize) -> Rng {
        Rng::stream(Rng::stream(self.seed, self.epoch).next_u64(), row as u64)
    }
}
