//! Workspaces that threads and tasks share under one bound.
//!
//! A request goes through two steps. `queue` admits it, in order of arrival, once the lent bytes
//! leave room. `idle` then gives it a workspace, or frees others until a new one fits. Wakers are
//! foreign code, so they are cloned, woken and dropped outside the lock.
#![forbid(unsafe_code)]

mod idle;
pub(crate) mod pooled;
mod queue;
mod request;
pub(crate) mod state;
pub(crate) mod stats;

use std::future::poll_fn;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, mem};

use self::pooled::PooledWorkspace;
use self::request::PoolRequest;
use self::state::SharedPool;
use self::stats::PoolStats;
use crate::Result;

/// Lends workspaces to threads and async tasks, and never holds more than its limit for them.
///
/// Each request names its bytes, and gets a workspace of that size that cannot spill. A returned
/// workspace stays warm for the next request of about its size, until another needs its memory.
/// Requests are served in order of arrival, so small ones cannot starve a large one.
///
/// [`Workspace::report`](crate::Workspace::report) lists its workspaces under the name `pool`.
///
/// The pool is `Send` and `Sync`, and a clone is another handle to it. As with
/// [`Config::limit`](crate::Config::limit), bookkeeping and heap arrays are not capped.
///
/// ```
/// # use ndspace_arena::*;
/// let pool = WorkspacePool::new(1 << 20);
/// std::thread::scope(|threads| {
///     for _ in 0..8 {
///         threads.spawn(|| {
///             let mut workspace = pool.acquire(400_000)?; // two at a time
///             workspace.scoped(|scope| Ok(scope.scratch(100_000, 1u32)?.iter().sum::<u32>()))
///         });
///     }
/// });
/// assert_eq!(pool.stats().loans, 8);
/// assert!(pool.stats().peak_held_bytes <= 1 << 20);
/// ```
///
/// # Errors
///
/// A request larger than the whole pool fails at once, as [`Argument`](crate::ErrorKind::Argument).
/// One whose memory the system refuses is [`OutOfMemory`](crate::ErrorKind::OutOfMemory).
#[derive(Clone)]
pub struct WorkspacePool(Arc<SharedPool>);

impl WorkspacePool {
    /// A pool of at most `limit` bytes of host memory. It takes none until it is asked.
    pub fn new(limit: usize) -> Self {
        Self(Arc::new(SharedPool::new(limit)))
    }

    /// A workspace of at least `bytes`. It blocks the thread until the pool has room.
    ///
    /// Whoever waits while holding another workspace of the pool may wait for ever, as with a lock.
    pub fn acquire(&self, bytes: usize) -> Result<PooledWorkspace> {
        self.acquire_timeout(bytes, Duration::MAX)
    }

    /// As [`acquire`](Self::acquire), but after `timeout` it fails as
    /// [`Timeout`](crate::ErrorKind::Timeout).
    pub fn acquire_timeout(&self, bytes: usize, timeout: Duration) -> Result<PooledWorkspace> {
        PoolRequest::new(&self.0, bytes)?.wait(timeout)
    }

    /// As [`acquire`](Self::acquire), but it fails as [`PoolFull`](crate::ErrorKind::PoolFull) if
    /// there is no room now, or if others are waiting.
    pub fn try_acquire(&self, bytes: usize) -> Result<PooledWorkspace> {
        PoolRequest::new(&self.0, bytes)?.now()
    }

    /// As [`acquire`](Self::acquire), for a task under any executor.
    ///
    /// The request joins the queue when it is first polled. Dropping the future withdraws it and
    /// loses nothing, so your runtime's time-out and `select!` work.
    pub async fn acquire_async(&self, bytes: usize) -> Result<PooledWorkspace> {
        let mut request = PoolRequest::new(&self.0, bytes)?;
        poll_fn(|context| request.poll(context.waker())).await
    }

    /// The counters as they stand now.
    pub fn stats(&self) -> PoolStats {
        self.0.lock().stats()
    }

    /// Lowers the peaks in [`stats`](Self::stats) to the present values.
    pub fn reset_peaks(&self) {
        let stats = &mut self.0.lock().stats;
        (stats.peak_lent_bytes, stats.peak_held_bytes) = (stats.lent_bytes, stats.held_bytes);
    }

    /// Returns the memory of all idle workspaces to the system.
    pub fn trim(&self) {
        let mut state = self.0.lock();
        let freed = mem::take(&mut state.idle).free_all();
        state.stats.held_bytes -= freed;
    }
}

impl fmt::Debug for WorkspacePool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("WorkspacePool").field(&self.stats()).finish()
    }
}
