//! The loader, as its user sees it.

mod gatherer;
mod worker;

use std::{fmt, iter::FusedIterator, sync::Arc};

use ndspace_array::bail;

use self::{
    gatherer::{Gatherer, Settings},
    worker::Worker,
};
use super::Dataset;
use crate::{Device, Result, parallel::Replica};

/// Serves a dataset in batches that live in a circular workspace, so that a steady step allocates
/// nothing. The last batch of an epoch may be short, unless you [drop it](Self::drop_last).
///
/// A batch stays valid for as long as you keep it. If you keep many, the ring grows.
///
/// For a GPU, rows on the CPU are gathered in pinned memory. With [`workers`](Self::workers) they are
/// uploaded on a second stream, while earlier batches compute. A dataset that is on the GPU
/// already is gathered there.
///
/// ```
/// use ndspace::prelude::*;
///
/// let data = (Array::<f32>::zeros([100, 8])?, Array::<u32>::zeros([100])?);
/// let mut loader = Loader::new(data, 32, &Device::cpu())?.shuffle(7).workers(1);
/// let mut rows = Vec::new();
/// for batch in loader.epoch(0) {
///     let (_inputs, labels) = batch?;
///     rows.push(labels.len());
/// }
/// assert_eq!(rows, [32, 32, 32, 4]);
/// # Ok::<(), Error>(())
/// ```
#[doc(alias = "DataLoader")]
pub struct Loader<D: Dataset> {
    data: Arc<D>,
    settings: Settings,
    threads: usize,
    /// Started by the first epoch, when the settings are final.
    engine: Option<Engine<D>>,
}

enum Engine<D: Dataset> {
    Inline(Gatherer<D>),
    /// Worker `w` of `n` gathers batches `w`, `w + n` and so on.
    Threads(Vec<Worker<D>>),
}

impl<D: Dataset> Loader<D> {
    /// A loader of batches of `batch` rows on `device`, in the dataset's order.
    pub fn new(data: D, batch: usize, device: &Device) -> Result<Self> {
        if batch == 0 {
            bail!(
                Argument,
                "loader: the batch size is 0; it must be at least 1"
            );
        }
        let settings = Settings {
            rows: data.rows()?,
            batch,
            drop_last: false,
            seed: None,
            device: device.clone(),
            use_ring: true,
            shard: (0, 1),
        };
        Ok(Self {
            data: Arc::new(data),
            settings,
            threads: 0,
            engine: None,
        })
    }

    /// Shuffles each epoch. The order depends only on `seed` and the epoch's number. The dataset
    /// gets both as an [`EpochSeed`](super::EpochSeed).
    #[must_use]
    pub fn shuffle(mut self, seed: u64) -> Self {
        self.settings.seed = Some(seed);
        Self {
            engine: None,
            ..self
        }
    }

    /// Leaves out an epoch's last batch if it is short, as [`BatchNorm`](crate::nn::BatchNorm) needs
    /// where that would have a single row.
    #[must_use]
    pub fn drop_last(mut self) -> Self {
        self.settings.drop_last = true;
        Self {
            engine: None,
            ..self
        }
    }

    /// Gathers batches ahead on this many threads. With 0, the default, the caller's thread does it.
    #[must_use]
    pub fn workers(self, threads: usize) -> Self {
        Self {
            threads,
            engine: None,
            ..self
        }
    }

    /// Serves only this replica's share of each batch, so that the batch size and the seed mean the
    /// same for any number of replicas. Where the rows do not divide evenly, the first ranks get
    /// one more. A share may be empty.
    ///
    /// Every replica calls it, after [`shuffle`](Self::shuffle) and [`drop_last`](Self::drop_last).
    /// It is an error if they differ in their number of rows, batch size, seed or number of batches.
    pub fn shard(mut self, replica: &Replica) -> Result<Self> {
        let Settings {
            rows, batch, seed, ..
        } = self.settings;
        let order = seed.map_or("in order".into(), |seed| format!("shuffled by seed {seed}"));
        let last = if self.batches() * batch < rows {
            ", without the short one"
        } else {
            ""
        };
        replica.agree(
            "the data",
            format_args!("{rows} rows in batches of {batch}{last}, {order}"),
        )?;
        self.settings.shard = (replica.rank(), replica.count());
        Ok(Self {
            engine: None,
            ..self
        })
    }

    /// Puts batches on the heap, to measure what the ring saves.
    #[must_use]
    pub fn without_workspace(mut self) -> Self {
        self.settings.use_ring = false;
        Self {
            engine: None,
            ..self
        }
    }

    /// The number of batches in an epoch.
    #[doc(alias = "len")]
    pub fn batches(&self) -> usize {
        self.settings.batches()
    }

    /// The batches of epoch `number`. Starting another epoch abandons this one.
    pub fn epoch(&mut self, number: u64) -> Epoch<'_, D> {
        Epoch {
            remaining: 0..self.batches(),
            loader: self,
            number,
            has_begun: false,
        }
    }

    fn batch(&mut self, epoch: u64, index: usize, has_begun: bool) -> Result<D::Batch> {
        if self.engine.is_none() {
            self.engine = Some(self.start()?);
        }
        match self.engine.as_mut().expect("started above") {
            Engine::Inline(gatherer) => gatherer.gather(epoch, index),
            Engine::Threads(workers) => {
                for worker in workers.iter_mut() {
                    if has_begun {
                        worker.skip_to(index);
                    } else {
                        worker.begin(epoch, index);
                    }
                }
                let count = workers.len();
                workers[index % count].batch(index)
            }
        }
    }

    fn start(&self) -> Result<Engine<D>> {
        let count = self.threads.min(self.batches());
        if count == 0 {
            return Gatherer::new(self.data.clone(), self.settings.clone(), false)
                .map(Engine::Inline);
        }
        let spawn = |first| Worker::spawn(self.data.clone(), self.settings.clone(), first, count);
        (0..count)
            .map(spawn)
            .collect::<Result<_>>()
            .map(Engine::Threads)
    }
}

impl<D: Dataset> fmt::Debug for Loader<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Loader")
            .field("settings", &self.settings)
            .field("workers", &self.threads)
            .finish()
    }
}

/// The batches of one epoch. It ends after the first error.
///
/// A batch that is skipped is not gathered, unless a worker had already run ahead to it.
#[must_use = "an epoch gathers its batches only as it is iterated"]
#[derive(Debug)]
pub struct Epoch<'a, D: Dataset> {
    loader: &'a mut Loader<D>,
    number: u64,
    remaining: std::ops::Range<usize>,
    has_begun: bool,
}

impl<D: Dataset> Epoch<'_, D> {
    /// Leaves out `batches` without gathering them, as a resumed run needs.
    ///
    /// It is [`Iterator::skip`], but that one may gather the last batch that it leaves out.
    pub fn skip(mut self, batches: usize) -> std::iter::Skip<Self> {
        self.remaining.start += batches.min(self.remaining.len());
        Iterator::skip(self, 0)
    }
}

impl<D: Dataset> Iterator for Epoch<'_, D> {
    type Item = Result<D::Batch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.nth(0)
    }

    fn nth(&mut self, skipped: usize) -> Option<Self::Item> {
        let index = self.remaining.nth(skipped)?;
        let has_begun = std::mem::replace(&mut self.has_begun, true);
        let batch = self.loader.batch(self.number, index, has_begun);
        if batch.is_err() {
            // The next epoch starts afresh, whatever state a worker was left in.
            (self.remaining, self.loader.engine) = (0..0, None);
        }
        Some(batch)
    }

    fn last(mut self) -> Option<Self::Item> {
        self.nth(self.remaining.len().checked_sub(1)?)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.remaining.len().min(1), Some(self.remaining.len()))
    }
}

impl<D: Dataset> FusedIterator for Epoch<'_, D> {}
