//! A pool's accounts.
//!
//! Bytes are *lent* from a request's admission on, and *held* while a workspace has them. Neither
//! sum passes the limit. Idle workspaces are freed under the lock, so that their pages are gone
//! before anybody can touch those that replace them. They are the host's, so no source runs then.

use std::sync::{Arc, PoisonError};
use std::task::Waker;

use super::idle::IdleWorkspaces;
use super::queue::WaitQueue;
use crate::PoolStats;
use crate::arena::MovableWorkspace;
use crate::sync::{Mutex, MutexGuard};

/// How many more workspaces may be idle than were ever lent at once. Without a cap, the bookkeeping
/// of small ones could outgrow the limit.
const SPARE_WORKSPACES: usize = 64;

pub(super) struct SharedPool {
    pub(super) limit: usize,
    state: Mutex<PoolState>,
}

#[derive(Default)]
pub(super) struct PoolState {
    pub(super) stats: PoolStats,
    pub(super) queue: WaitQueue,
    pub(super) idle: IdleWorkspaces,
    open_loans: usize,
    most_open_loans: usize,
}

impl SharedPool {
    pub(super) fn new(limit: usize) -> Self {
        let mut state = PoolState::default();
        state.stats.limit = limit;
        let state = Mutex::new(state);
        Self { limit, state }
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, PoolState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Admits the waiters that now have room. Whoever makes room or leaves the queue calls it.
    pub(super) fn admit_waiters<'a>(&'a self, mut state: MutexGuard<'a, PoolState>) {
        while let Some(waker) = state.admit_first() {
            let is_last = state.queue.len() == 0;
            drop(state);
            waker.wake();
            if is_last {
                return;
            }
            state = self.lock();
        }
    }
}

impl PoolState {
    pub(super) fn stats(&self) -> PoolStats {
        PoolStats {
            waiting: self.queue.len(),
            ..self.stats
        }
    }

    fn room(&self) -> usize {
        self.stats.limit - self.stats.lent_bytes
    }

    fn lend(&mut self, bytes: usize) {
        self.stats.lent_bytes += bytes;
        self.stats.peak_lent_bytes = self.stats.peak_lent_bytes.max(self.stats.lent_bytes);
    }

    /// Admits a newcomer, unless it must wait.
    pub(super) fn admit(&mut self, bytes: usize) -> bool {
        let is_admitted = self.queue.len() == 0 && bytes <= self.room();
        if is_admitted {
            self.lend(bytes);
        }
        is_admitted
    }

    fn admit_first(&mut self) -> Option<Waker> {
        let waiter = self.queue.pop_within(self.room())?;
        self.lend(waiter.bytes);
        Some(waiter.waker)
    }

    /// Gives an admitted request its share, and an idle workspace unless it must make a new one.
    pub(super) fn take_share(
        &mut self,
        pool: &Arc<SharedPool>,
        asked: usize,
    ) -> (PoolShare, Option<MovableWorkspace>) {
        let largest = asked + (asked / 4).min(self.room());
        let (bytes, workspace) = self.idle.take(asked..=largest).unzip();
        match bytes {
            Some(bytes) => {
                self.lend(bytes - asked);
                self.stats.reuses += 1;
            }
            None => self.hold(asked),
        }
        self.stats.loans += 1;
        self.open_loans += 1;
        self.most_open_loans = self.most_open_loans.max(self.open_loans);
        let share = PoolShare {
            pool: Arc::clone(pool),
            bytes: bytes.unwrap_or(asked),
            returned: None,
        };
        (share, workspace)
    }

    /// Counts a new workspace as held, after freeing as many idle ones as that takes.
    fn hold(&mut self, bytes: usize) {
        let most = self.stats.limit - bytes;
        self.stats.resizes += u64::from(self.stats.held_bytes > most);
        while self.stats.held_bytes > most {
            self.free_oldest();
        }
        self.stats.held_bytes += bytes;
        self.stats.peak_held_bytes = self.stats.peak_held_bytes.max(self.stats.held_bytes);
    }

    fn free_oldest(&mut self) {
        let freed = self.idle.free_oldest();
        self.stats.held_bytes -= freed.expect("what is held and not lent is idle");
    }
}

/// Bytes of a pool that are lent and held until this drops.
pub(crate) struct PoolShare {
    pool: Arc<SharedPool>,
    pub(super) bytes: usize,
    /// The workspace that has them. Without one, their memory has been freed.
    returned: Option<MovableWorkspace>,
}

impl PoolShare {
    /// Ends the loan, and leaves the bytes with the pool as an idle workspace.
    pub(super) fn give_back(mut self, workspace: MovableWorkspace) {
        self.returned = Some(workspace);
    }
}

impl Drop for PoolShare {
    fn drop(&mut self) {
        let mut state = self.pool.lock();
        state.stats.lent_bytes -= self.bytes;
        state.open_loans -= 1;
        match self.returned.take() {
            Some(workspace) => state.idle.push(self.bytes, workspace),
            None => state.stats.held_bytes -= self.bytes,
        }
        if state.idle.len() > state.most_open_loans + SPARE_WORKSPACES {
            state.free_oldest();
        }
        self.pool.admit_waiters(state);
    }
}
