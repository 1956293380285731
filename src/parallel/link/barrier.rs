//! A barrier that a failed worker can break, which the standard one is not.

use std::{
    sync::{
        Condvar, Mutex, OnceLock, PoisonError,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use ndspace_array::bail;

use crate::Result;

/// Workers with equal shares arrive within this, and waking one from sleep would delay them all.
const POLLING: Duration = Duration::from_millis(1);

#[derive(Default)]
pub(super) struct Barrier {
    arrived: AtomicUsize,
    round: AtomicUsize,
    /// The first worker that failed.
    failed: OnceLock<usize>,
    /// Held between a sleeper's last look and its sleep.
    sleeping: Mutex<()>,
    wake: Condvar,
}

impl Barrier {
    /// Waits for `count` workers, or until one has failed.
    pub(super) fn wait(&self, count: usize) -> Result<()> {
        let round = self.round.load(Ordering::Acquire);
        let passed = || self.round.load(Ordering::Acquire) != round;
        let waiting = || !passed() && self.failed().is_none();
        if self.failed().is_none() && self.arrived.fetch_add(1, Ordering::AcqRel) + 1 == count {
            self.arrived.store(0, Ordering::Relaxed);
            self.round.fetch_add(1, Ordering::Release);
            self.wake_all();
        }
        let start = Instant::now();
        while waiting() && start.elapsed() < POLLING {
            thread::yield_now();
        }
        if waiting() {
            let lock = self.sleeping.lock().unwrap_or_else(PoisonError::into_inner);
            drop(self.wake.wait_while(lock, |()| waiting()));
        }
        match self.failed() {
            Some(rank) if !passed() => bail!(Replica, "worker {rank} has failed"),
            _ => Ok(()),
        }
    }

    /// Ends every wait, now and later.
    pub(super) fn fail(&self, rank: usize) {
        self.failed.get_or_init(|| rank);
        self.wake_all();
    }

    pub(super) fn failed(&self) -> Option<usize> {
        self.failed.get().copied()
    }

    fn wake_all(&self) {
        drop(self.sleeping.lock());
        self.wake.notify_all();
    }
}
