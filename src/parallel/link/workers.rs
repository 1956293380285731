//! The link between threads of one process.
//!
//! Each worker adds up its share of everyone's bucket, in the order of ranks, and then all unpack
//! the shares. So each has the same bits, and moves as many values however many workers there are.

use std::{
    iter::zip,
    sync::{Mutex, PoisonError},
};

use super::barrier::Barrier;
use crate::{
    AnyArray, Array, Float, Result,
    parallel::{bucket::Bucket, share},
};

pub(in crate::parallel) struct Workers {
    barrier: Barrier,
    values: Vec<Post>,
    sums: Vec<Post>,
}

impl Workers {
    pub(in crate::parallel) fn new(count: usize) -> Self {
        let posts = || (0..count).map(|_| Post::default()).collect();
        Self {
            barrier: Barrier::default(),
            values: posts(),
            sums: posts(),
        }
    }

    /// Releases the others from waiting for worker `rank`.
    pub(in crate::parallel) fn fail(&self, rank: usize) {
        self.barrier.fail(rank);
    }

    /// The worker that failed first.
    pub(in crate::parallel) fn failed(&self) -> Option<usize> {
        self.barrier.failed()
    }

    pub(super) fn sum<T: Float>(
        &self,
        rank: usize,
        bucket: &mut Bucket<T>,
        len: usize,
        mut unpack: impl FnMut(usize, &[T]) -> Result<()>,
    ) -> Result<()> {
        let count = self.values.len();
        self.values[rank].set(Some(&bucket.values));
        self.barrier.wait(count)?;

        // All have collected the last sums by now, so that the spare can be written in place.
        self.sums[rank].set::<T>(None);
        let ours = share(len, rank, count);
        let sums = &mut bucket.spare.as_slice_mut()?[ours.clone()];
        // A single replica never gets here.
        let (first, second) = (self.values[0].get::<T>()?, self.values[1].get::<T>()?);
        let pairs = zip(
            &first.as_slice()?[ours.clone()],
            &second.as_slice()?[ours.clone()],
        );
        zip(&mut *sums, pairs).for_each(|(sum, (&a, &b))| *sum = a + b);
        // Their owners write to them as soon as the barrier is passed.
        drop((first, second));
        for post in &self.values[2..] {
            let values = post.get::<T>()?;
            let terms = sums.iter_mut().zip(&values.as_slice()?[ours.clone()]);
            terms.for_each(|(sum, &value)| *sum = *sum + value);
        }
        self.sums[rank].set(Some(&bucket.spare));
        self.barrier.wait(count)?;

        self.values[rank].set::<T>(None);
        for (worker, post) in self.sums.iter().enumerate() {
            let theirs = share(len, worker, count);
            unpack(theirs.start, &post.get()?.as_slice()?[theirs])?;
        }
        Ok(())
    }
}

/// Where a worker shows the others an array. It shares the buffer until it takes the array down.
#[derive(Default)]
struct Post(Mutex<Option<AnyArray<'static>>>);

impl Post {
    fn set<T: Float>(&self, array: Option<&Array<'static, T>>) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = array.cloned().map(Into::into);
    }

    fn get<T: Float>(&self) -> Result<Array<'static, T>> {
        let array = self
            .0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone();
        array.expect("posted before the barrier").downcast()
    }
}
