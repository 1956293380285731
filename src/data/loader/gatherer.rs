//! Turns an epoch and a batch number into a batch in a ring.

use std::{ops::Range, sync::Arc};

use ndspace_array::bail;

use super::worker::QUEUE;
use crate::{
    Config, Device, Result, Rng, Scope, Spill, Workspace,
    data::{Dataset, EpochSeed, staging::Staging},
    parallel::share,
};

/// The queue, the batch being gathered, the one in use, and its predecessor on the way back.
const SLOTS: usize = QUEUE + 3;

#[derive(Clone, Debug)]
pub(super) struct Settings {
    pub(super) rows: usize,
    pub(super) batch: usize,
    pub(super) drop_last: bool,
    pub(super) seed: Option<u64>,
    pub(super) device: Device,
    pub(super) use_ring: bool,
    /// The rank of this loader's replica, and the number of replicas.
    pub(super) shard: (usize, usize),
}

impl Settings {
    pub(super) fn batches(&self) -> usize {
        if self.drop_last {
            self.rows / self.batch
        } else {
            self.rows.div_ceil(self.batch)
        }
    }

    /// Where this replica's share of batch `index` lies in an epoch's order.
    fn share(&self, index: usize) -> Range<usize> {
        let (start, (rank, count)) = (index * self.batch, self.shard);
        let share = share(self.batch.min(self.rows - start), rank, count);
        start + share.start..start + share.end
    }
}

pub(super) struct Gatherer<D> {
    data: Arc<D>,
    settings: Settings,
    /// A ring is sized by the first batch.
    ring: Option<Workspace>,
    staging: Option<Staging>,
    order: Vec<usize>,
    /// The epoch that `order` is shuffled for.
    epoch: Option<u64>,
}

impl<D: Dataset> Gatherer<D> {
    /// `works_ahead` says that it has a thread of its own.
    pub(super) fn new(data: Arc<D>, settings: Settings, works_ahead: bool) -> Result<Self> {
        let mut order = Vec::new();
        if order.try_reserve_exact(settings.rows).is_err() {
            bail!(
                OutOfMemory,
                "loader: no memory for the order of {} rows",
                settings.rows
            );
        }
        order.extend(0..settings.rows);
        let staging = Staging::for_device(&settings.device, settings.use_ring, works_ahead)?;
        let bypass = Config::bypass().on(&settings.device);
        let ring = (!settings.use_ring).then(|| Workspace::new(&bypass));
        let ring = ring.transpose()?;
        Ok(Self {
            data,
            settings,
            ring,
            staging,
            order,
            epoch: None,
        })
    }

    pub(super) fn gather(&mut self, epoch: u64, index: usize) -> Result<D::Batch> {
        if let Some(seed) = self.settings.seed
            && self.epoch.replace(epoch) != Some(epoch)
        {
            self.order
                .iter_mut()
                .enumerate()
                .for_each(|(i, row)| *row = i);
            Rng::stream(seed, epoch).shuffle(&mut self.order);
        }
        let rows = &self.order[self.settings.share(index)];
        let seed = EpochSeed::new(self.settings.seed.unwrap_or(0), epoch);
        let gather = |scope: &Scope| {
            let _lent = Staging::lend(self.staging.clone(), scope);
            self.data.gather_seeded(rows, seed, scope)
        };
        if let Some(ring) = &self.ring {
            return ring.scoped(gather);
        }
        // This batch spills from an empty ring, and so gives the size of a slot.
        let device = &self.settings.device;
        let empty = Workspace::new(&Config::circular(1).on(device))?;
        let batch = empty.scoped(gather)?;
        if rows.len() == self.settings.share(0).len() {
            let bytes = SLOTS.saturating_mul(empty.stats().cycle_bytes).max(1);
            let config = Config::circular(bytes).spill(Spill::Reallocate).on(device);
            self.ring = Some(Workspace::new(&config)?);
        }
        Ok(batch)
    }
}
