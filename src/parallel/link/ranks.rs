//! The link between the processes of an MPI job.
#![allow(unsafe_code)]

use std::{any::Any, ffi::c_int, mem};

use mpi::{
    Threading,
    collective::SystemOperation,
    environment::Universe,
    topology::SimpleCommunicator,
    traits::{Communicator, CommunicatorCollectives, Equivalence},
};
use ndspace_array::bail;

use crate::{Float, Result, parallel::bucket::Bucket};

pub(in crate::parallel) struct Ranks(SimpleCommunicator);

impl Ranks {
    /// Starts MPI. Dropping the universe ends it, and waits for all ranks to do the same.
    pub(in crate::parallel) fn join() -> Result<(Universe, Self)> {
        // Loaders and kernels have threads, but only this one calls MPI, and later the one that exits.
        let Some((universe, _)) = mpi::initialize_with_threading(Threading::Serialized) else {
            bail!(
                Replica,
                "MPI was started before, and a process can start it only once; \
                 do all the work in one call of `parallel::mpi`"
            );
        };
        let world = universe.world();
        Ok((universe, Self(world)))
    }

    /// Leaves MPI running, since ending it in good order would wait for ranks that are waiting for
    /// this one. The job is aborted when the process exits, by when it has reported its error.
    pub(in crate::parallel) fn abandon(universe: Universe) {
        extern "C" fn abort_job() {
            if !mpi::environment::is_finalized() {
                SimpleCommunicator::world().abort(1);
            }
        }
        // SAFETY: this is C's `atexit`, which only stores the function.
        unsafe extern "C" {
            safe fn atexit(function: extern "C" fn()) -> c_int;
        }
        mem::forget(universe);
        atexit(abort_job);
    }

    /// This process's rank, and the number of ranks.
    pub(in crate::parallel) fn place(&self) -> (usize, usize) {
        place(&self.0)
    }

    /// As `place`, among the ranks on this machine.
    pub(in crate::parallel) fn local_place(&self) -> (usize, usize) {
        place(&self.0.split_shared(self.0.rank()))
    }

    pub(super) fn sum<T: Float>(
        &self,
        bucket: &mut Bucket<T>,
        len: usize,
        unpack: impl FnOnce(usize, &[T]) -> Result<()>,
    ) -> Result<()> {
        let any: &mut dyn Any = bucket;
        match any.downcast_mut() {
            Some(bucket) => self.sum_as::<f32>(bucket, len)?,
            None => self.sum_as::<f64>(any.downcast_mut().expect("the other float"), len)?,
        }
        unpack(0, &bucket.spare.as_slice()?[..len])
    }

    fn sum_as<T: Float + Equivalence>(&self, bucket: &mut Bucket<T>, len: usize) -> Result<()> {
        let Bucket { values, spare, .. } = bucket;
        self.0.all_reduce_into(
            &values.as_slice()?[..len],
            &mut spare.as_slice_mut()?[..len],
            SystemOperation::sum(),
        );
        Ok(())
    }
}

fn place(group: &SimpleCommunicator) -> (usize, usize) {
    (group.rank() as usize, group.size() as usize)
}
