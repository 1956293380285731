//! A thread that gathers batches ahead of the training loop.
//!
//! Batches cross a bounded channel. Both sides wait by parking, because a channel's own first wait
//! allocates, and that could fall in any step.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, AtomicUsize, Ordering},
    },
    thread::{self, JoinHandle, Thread},
};

use crossbeam_channel::{Receiver, Sender, TryRecvError, TrySendError, bounded, unbounded};
use ndspace_array::bail;

use super::gatherer::{Gatherer, Settings};
use crate::{Error, ErrorKind, Result, data::Dataset};

/// How many batches wait in the channel.
pub(super) const QUEUE: usize = 4;

/// A request for one epoch. Tickets count up, and tell its batches from those of an abandoned one.
#[derive(Clone, Copy)]
struct Job {
    ticket: u64,
    epoch: u64,
}

/// What the consumer still wants.
#[derive(Default)]
struct Demand {
    ticket: AtomicU64,
    /// The batches before this one were delivered or skipped.
    first: AtomicUsize,
}

/// A batch with its ticket and its index.
type Delivery<B> = (u64, usize, Result<B>);

pub(super) struct Worker<D: Dataset> {
    // Fields drop in order: the channels close, which ends the thread, and then it is joined.
    jobs: Sender<Job>,
    batches: Receiver<Delivery<D::Batch>>,
    demand: Arc<Demand>,
    thread: Joined,
}

impl<D: Dataset> Worker<D> {
    /// A worker for every `step`th batch from `first`, which hands them to the calling thread.
    pub(super) fn spawn(
        data: Arc<D>,
        settings: Settings,
        first: usize,
        step: usize,
    ) -> Result<Self> {
        let ((jobs, job_queue), (sender, batches)) = (unbounded::<Job>(), bounded(QUEUE));
        let demand = Arc::new(Demand::default());
        let (wanted, outbox) = (
            demand.clone(),
            Outbox {
                sender,
                consumer: WakeOnDrop(thread::current()),
            },
        );
        let work = move || {
            let indices = (first..settings.batches()).step_by(step);
            let mut gatherer = match Gatherer::new(data, settings, true) {
                Ok(gatherer) => gatherer,
                Err(error) => {
                    return outbox.send((next_job(&job_queue)?.ticket, usize::MAX, Err(error)));
                }
            };
            while let Some(Job { ticket, epoch }) = next_job(&job_queue) {
                for index in indices
                    .clone()
                    .take_while(|_| wanted.ticket.load(Ordering::Relaxed) == ticket)
                    .filter(|&index| index >= wanted.first.load(Ordering::Relaxed))
                {
                    outbox.send((ticket, index, gatherer.gather(epoch, index)))?;
                }
            }
            Some(())
        };
        let thread = thread::Builder::new()
            .name("ndspace-loader".into())
            .spawn(work)
            .map_err(|error| {
                Error::new(
                    ErrorKind::Io,
                    format!("loader: cannot start a worker ({error}); use fewer `workers`"),
                )
            })?;
        Ok(Self {
            jobs,
            batches,
            demand,
            thread: Joined(Some(thread)),
        })
    }

    pub(super) fn begin(&mut self, epoch: u64, first: usize) {
        let ticket = self.demand.ticket.fetch_add(1, Ordering::Relaxed) + 1;
        self.skip_to(first);
        // If the thread is gone, `batch` says so.
        self.jobs.send(Job { ticket, epoch }).ok();
        self.thread.wake();
    }

    pub(super) fn skip_to(&self, first: usize) {
        self.demand.first.store(first, Ordering::Relaxed);
    }

    /// Waits for batch `wanted`, which is one of this worker's and was not skipped.
    pub(super) fn batch(&mut self, wanted: usize) -> Result<D::Batch> {
        loop {
            let received = self.batches.try_recv();
            // Waking the worker costs a system call, so let it refill several places at once.
            if self.batches.len() <= QUEUE / 2 {
                self.thread.wake();
            }
            match received {
                Ok((ticket, index, batch))
                    if ticket == self.demand.ticket.load(Ordering::Relaxed) && index >= wanted =>
                {
                    return batch;
                }
                Ok(_abandoned) => {}
                Err(TryRecvError::Empty) => thread::park(),
                Err(TryRecvError::Disconnected) => {
                    bail!(Argument, "loader: the dataset's `gather` panicked")
                }
            }
        }
    }
}

/// `None` if the loader is gone.
fn next_job(queue: &Receiver<Job>) -> Option<Job> {
    loop {
        match queue.try_recv() {
            Ok(job) => return Some(job),
            Err(TryRecvError::Empty) => thread::park(),
            Err(TryRecvError::Disconnected) => return None,
        }
    }
}

struct Outbox<M> {
    // The consumer is woken after the channel closes, so that it sees a panic instead of hanging.
    sender: Sender<M>,
    consumer: WakeOnDrop,
}

impl<M> Outbox<M> {
    /// `None` if the loader is gone.
    fn send(&self, mut message: M) -> Option<()> {
        loop {
            match self.sender.try_send(message) {
                Ok(()) => break,
                Err(TrySendError::Disconnected(_)) => return None,
                Err(TrySendError::Full(back)) => message = back,
            }
            thread::park();
        }
        self.consumer.0.unpark();
        Some(())
    }
}

struct WakeOnDrop(Thread);

impl Drop for WakeOnDrop {
    fn drop(&mut self) {
        self.0.unpark();
    }
}

struct Joined(Option<JoinHandle<Option<()>>>);

impl Joined {
    fn wake(&self) {
        self.0.iter().for_each(|handle| handle.thread().unpark());
    }
}

impl Drop for Joined {
    fn drop(&mut self) {
        self.wake();
        // A panic was reported by `batch`, or concerned a batch that nobody wanted.
        self.0.take().map(JoinHandle::join);
    }
}
