//! One request to a pool. Threads and tasks wait in the same way, by polling it.

use std::mem;
use std::sync::Arc;
use std::task::{Poll, Wake, Waker};
use std::time::{Duration, Instant};

use super::state::{PoolState, SharedPool};
use crate::stats::Bytes;
use crate::sync::{MutexGuard, Parker, Unparker};
use crate::{Error, ErrorKind, Memory, PoolStats, PooledWorkspace, Result};

pub(super) struct PoolRequest<'p> {
    pool: &'p Arc<SharedPool>,
    bytes: usize,
    /// Its number, from joining the queue until it takes its workspace.
    number: Option<u64>,
}

impl<'p> PoolRequest<'p> {
    pub(super) fn new(pool: &'p Arc<SharedPool>, bytes: usize) -> Result<Self> {
        let limit = pool.limit;
        if bytes > limit {
            pool.lock().stats.refusals += 1;
            let message = format!(
                "a request for {bytes} bytes ({}) is larger than the whole pool of {limit} bytes \
                 ({}); split the work, or make the pool larger",
                Bytes(bytes),
                Bytes(limit),
            );
            return Err(Error::new(ErrorKind::Argument, message));
        }
        let aligned = bytes.checked_next_multiple_of(Memory::host().alignment());
        Ok(Self {
            pool,
            bytes: aligned.map_or(limit, |bytes| bytes.min(limit)),
            number: None,
        })
    }

    pub(super) fn now(self) -> Result<PooledWorkspace> {
        let mut state = self.pool.lock();
        if state.admit(self.bytes) {
            return self.take(state);
        }
        state.stats.refusals += 1;
        let stats = state.stats();
        drop(state);
        let message = format!(
            "{}; try again later, wait with `acquire`, or make the pool larger",
            self.obstacle(&stats)
        );
        Err(Error::new(ErrorKind::PoolFull, message))
    }

    pub(super) fn wait(mut self, timeout: Duration) -> Result<PooledWorkspace> {
        // A request that need not wait allocates nothing.
        if let Poll::Ready(outcome) = self.poll(Waker::noop()) {
            return outcome;
        }
        let (start, parker) = (Instant::now(), Parker::new());
        let waker = Waker::from(Arc::new(ThreadWaker(parker.unparker().clone())));
        loop {
            if let Poll::Ready(outcome) = self.poll(&waker) {
                return outcome;
            }
            match timeout.saturating_sub(start.elapsed()) {
                Duration::ZERO => break,
                left => parker.park_timeout(left),
            }
        }
        let mut stats = self.pool.lock().stats();
        stats.waiting = stats.waiting.saturating_sub(1);
        let message = format!(
            "after {timeout:?}, {}; wait longer, drop workspaces sooner, or make the pool larger",
            self.obstacle(&stats)
        );
        Err(Error::new(ErrorKind::Timeout, message))
    }

    pub(super) fn poll(&mut self, waker: &Waker) -> Poll<Result<PooledWorkspace>> {
        let mut waker = waker.clone();
        let mut state = self.pool.lock();
        match self.number {
            None if !state.admit(self.bytes) => {
                state.stats.waits += 1;
                self.number = Some(state.queue.push(self.bytes, waker));
                return Poll::Pending;
            }
            Some(number) => {
                if let Some(waiter) = state.queue.get(number) {
                    mem::swap(&mut waiter.waker, &mut waker);
                    return Poll::Pending;
                }
            }
            None => {}
        }
        self.number = None;
        Poll::Ready(self.take(state))
    }

    fn take(&self, mut state: MutexGuard<'_, PoolState>) -> Result<PooledWorkspace> {
        let (share, idle) = state.take_share(self.pool, self.bytes);
        drop(state);
        PooledWorkspace::new(share, idle)
    }

    fn obstacle(&self, stats: &PoolStats) -> String {
        format!(
            "a request for {} bytes finds {} of the pool's {} bytes lent, and {} waiting",
            self.bytes, stats.lent_bytes, stats.limit, stats.waiting
        )
    }
}

impl Drop for PoolRequest<'_> {
    fn drop(&mut self) {
        let Some(number) = self.number else { return };
        let mut state = self.pool.lock();
        state.stats.timeouts += 1;
        let waiter = state.queue.remove(number);
        if waiter.is_none() {
            state.stats.lent_bytes -= self.bytes;
        }
        self.pool.admit_waiters(state);
    }
}

struct ThreadWaker(Unparker);

impl Wake for ThreadWaker {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}
