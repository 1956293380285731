//! How replicas reach each other. A link does one thing: it sums a bucket over all of them, and
//! hands the sums to a closure in order, in one stretch or several.

mod barrier;
#[cfg(feature = "mpi")]
mod ranks;
mod workers;

use std::sync::Arc;

use ndspace_array::bail;
#[cfg(feature = "mpi")]
pub(super) use ranks::Ranks;
pub(super) use workers::Workers;

use super::{
    bucket::{Bucket, BucketCursor, Buckets},
    payload::Payload,
};
use crate::{Device, Float, Result};

pub(super) enum Link {
    Workers(Arc<Workers>),
    #[cfg(feature = "mpi")]
    Ranks(Ranks),
}

/// One replica's end of a link.
pub(super) struct Port {
    link: Link,
    pub(super) rank: usize,
    pub(super) count: usize,
    buckets: Buckets,
    /// Whether an exchange stopped half-way, which leaves the others at an unknown point of it.
    broken: bool,
}

impl Port {
    pub(super) fn new(link: Link, rank: usize, count: usize) -> Self {
        Self {
            link,
            rank,
            count,
            buckets: Buckets::default(),
            broken: false,
        }
    }

    /// What messages call a replica.
    pub(super) fn noun(&self) -> &'static str {
        match self.link {
            Link::Workers(_) => "worker",
            #[cfg(feature = "mpi")]
            Link::Ranks(_) => "rank",
        }
    }

    /// Replaces each of `values` with its sum over the replicas.
    pub(super) fn sum_values(&mut self, values: &mut [f64]) -> Result<()> {
        if self.count == 1 {
            return Ok(());
        }
        self.in_buckets(values.len(), &Device::cpu(), |start, stage| {
            let values = &mut values[start..];
            match stage {
                BucketCopy::Pack(bucket) => bucket.copy_from_slice(&values[..bucket.len()]),
                BucketCopy::Unpack(sums) => values[..sums.len()].copy_from_slice(sums),
            }
            Ok(())
        })
    }

    /// Replaces `payload`, which is `len` values on `device`, with its sum over the replicas.
    pub(super) fn sum_payload<T: Float>(
        &mut self,
        payload: &mut impl Payload<T>,
        len: usize,
        device: &Device,
    ) -> Result<()> {
        self.in_buckets(len, device, |start, stage| match stage {
            BucketCopy::Pack(bucket) => payload.pack(&mut BucketCursor::new(bucket, start)),
            BucketCopy::Unpack(sums) => payload.unpack(&mut BucketCursor::new(sums, start)),
        })
    }

    /// Sums `len` values. `copy` moves those from a given position on into or out of the bucket.
    fn in_buckets<T: Float>(
        &mut self,
        len: usize,
        device: &Device,
        mut copy: impl FnMut(usize, BucketCopy<'_, T>) -> Result<()>,
    ) -> Result<()> {
        if std::mem::replace(&mut self.broken, true) {
            bail!(
                Replica,
                "an earlier exchange between the replicas failed; return its error to end the job"
            );
        }
        let step = Bucket::<T>::MAX_LEN;
        let bucket = self.buckets.get(len.min(step), device)?;
        for start in (0..len).step_by(step) {
            let len = step.min(len - start);
            copy(
                start,
                BucketCopy::Pack(&mut bucket.values.as_slice_mut()?[..len]),
            )?;
            let unpack = |at, sums: &[T]| copy(start + at, BucketCopy::Unpack(sums));
            match &self.link {
                Link::Workers(workers) => workers.sum(self.rank, bucket, len, unpack)?,
                #[cfg(feature = "mpi")]
                Link::Ranks(ranks) => ranks.sum(bucket, len, unpack)?,
            }
        }
        self.broken = false;
        Ok(())
    }
}

enum BucketCopy<'a, T> {
    Pack(&'a mut [T]),
    Unpack(&'a [T]),
}
