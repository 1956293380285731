//! What a pool holds and has done.

use std::fmt;

use crate::stats::Bytes;

/// A snapshot of a [`WorkspacePool`](crate::WorkspacePool)'s counters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct PoolStats {
    /// The most bytes that the pool may hold.
    pub limit: usize,
    /// The bytes of the workspaces in use, and of the waiters that have just been admitted.
    pub lent_bytes: usize,
    /// The most bytes lent at once.
    pub peak_lent_bytes: usize,
    /// The bytes of all its workspaces, in use or idle.
    pub held_bytes: usize,
    /// The most bytes held at once.
    pub peak_held_bytes: usize,
    /// The requests that are waiting now.
    pub waiting: usize,
    /// How many requests were granted.
    pub loans: u64,
    /// How many of those got an idle workspace.
    pub reuses: u64,
    /// How many of those took memory back from idle workspaces of other sizes.
    pub resizes: u64,
    /// How many requests were turned away at once, because the pool was full or too small.
    pub refusals: u64,
    /// How many requests had to wait.
    pub waits: u64,
    /// How many waits were given up, by a time-out or by dropping the future.
    pub timeouts: u64,
}

impl fmt::Display for PoolStats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "limit {}, held {} (peak {}), lent {} (peak {}), waiting {}; \
             loans {}, reuses {}, resizes {}, refusals {}, waits {}, time-outs {}",
            Bytes(self.limit),
            Bytes(self.held_bytes),
            Bytes(self.peak_held_bytes),
            Bytes(self.lent_bytes),
            Bytes(self.peak_lent_bytes),
            self.waiting,
            self.loans,
            self.reuses,
            self.resizes,
            self.refusals,
            self.waits,
            self.timeouts,
        )
    }
}
