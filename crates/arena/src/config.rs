//! How a workspace is sized, and what it does when it is full.

use std::time::Duration;

use crate::{Error, ErrorKind, Memory, Result};

/// When a workspace sizes its block to what its cycles required.
///
/// Cycles that allocate nothing never settle the size, and learning never shrinks a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Learning {
    /// Never.
    Off,
    /// After the first cycle.
    FirstLoop,
    /// After several cycles, to the largest of them.
    OverTime {
        /// How many cycles to watch.
        cycles: u64,
    },
}

/// What happens to a request that does not fit the block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Spill {
    /// It gets an allocation of its own, which the workspace owns.
    External,
    /// The same, and once learning is over the block grows when such a cycle ends.
    Reallocate,
    /// It is an error.
    Fail,
    /// It waits this long for other threads to drop their arrays, and then is an error.
    Wait(Duration),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Scoped,
    Ring,
    Bypass,
}

/// The settings of a [`Workspace`](crate::Workspace), checked when one is created.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Config {
    pub(crate) kind: Kind,
    pub(crate) learning: Learning,
    pub(crate) spill: Spill,
    pub(crate) memory: Memory,
    size: usize,
    overallocation: f64,
    min_size: usize,
    max_size: Option<usize>,
}

impl Config {
    /// A block of `bytes`, taken at creation. What does not fit is [`Spill::External`].
    pub fn strict(bytes: usize) -> Self {
        Self {
            kind: Kind::Scoped,
            learning: Learning::Off,
            spill: Spill::External,
            memory: Memory::host(),
            size: bytes,
            overallocation: 0.0,
            min_size: 0,
            max_size: None,
        }
    }

    /// A block sized by the first cycle, which grows if a later one needs more.
    pub fn learning() -> Self {
        Self::strict(0)
            .learn(Learning::FirstLoop)
            .spill(Spill::Reallocate)
    }

    /// A ring of `bytes`, whose arrays can be leased to outlive their cycle and cross threads.
    ///
    /// A ring never overwrites a live array. One of `n` times its largest cycle holds the arrays
    /// of any `n` cycles at once, where each array counts rounded up to [`Memory::alignment`].
    /// A forgotten array is a lease that never comes back.
    pub fn circular(bytes: usize) -> Self {
        Self {
            kind: Kind::Ring,
            ..Self::strict(bytes)
        }
    }

    /// No block: every array goes to the plain heap, to compare a program with and without
    /// workspaces.
    pub fn bypass() -> Self {
        Self {
            kind: Kind::Bypass,
            ..Self::strict(0)
        }
    }

    /// Sets when the size is learned.
    pub fn learn(self, learning: Learning) -> Self {
        Self { learning, ..self }
    }

    /// Adds this fraction to the initial or learned size: 0.5 gives half as much again.
    pub fn overallocate(self, fraction: f64) -> Self {
        Self {
            overallocation: fraction,
            ..self
        }
    }

    /// Sets what happens to a request that does not fit.
    pub fn spill(self, spill: Spill) -> Self {
        Self { spill, ..self }
    }

    /// Sets a floor on the learned size, applied after overallocation.
    pub fn min_size(self, bytes: usize) -> Self {
        Self {
            min_size: bytes,
            ..self
        }
    }

    /// Caps the block, applied last. Spills are not capped.
    pub fn max_size(self, bytes: usize) -> Self {
        Self {
            max_size: Some(bytes),
            ..self
        }
    }

    /// Puts the workspace in other memory than the host's, such as a device's.
    pub fn on(self, memory: impl Into<Memory>) -> Self {
        Self {
            memory: memory.into(),
            ..self
        }
    }

    pub(crate) fn validate(&self) -> Result<()> {
        let max_size = self.max_size.unwrap_or(usize::MAX);
        let learns = self.learning != Learning::Off;
        let problem = if !(self.overallocation.is_finite() && self.overallocation >= 0.0) {
            format!(
                "overallocate({}) is not a fraction of 0 or more; 0.5 adds half",
                self.overallocation
            )
        } else if self.min_size > max_size {
            format!(
                "min_size({}) is above max_size({max_size}); lower the first or raise the second",
                self.min_size
            )
        } else if self.size > max_size {
            format!(
                "the size of {} bytes is above max_size({max_size}); lower the first or raise \
                 the second",
                self.size
            )
        } else if self.learning == (Learning::OverTime { cycles: 0 }) {
            "Learning::OverTime needs at least 1 cycle; use Learning::Off for none".to_owned()
        } else if learns && matches!(self.spill, Spill::Fail | Spill::Wait(_)) {
            format!(
                "a workspace learns from its spills, which Spill::{:?} forbids; use \
                 Spill::Reallocate or Spill::External, or a fixed size without learning",
                self.spill
            )
        } else {
            return Ok(());
        };
        let message = format!("invalid workspace config: {problem}");
        Err(Error::new(ErrorKind::Config, message))
    }

    pub(crate) fn initial_capacity(&self) -> usize {
        self.capped(self.overallocated(self.size))
    }

    pub(crate) fn learned_capacity(&self, required: usize) -> usize {
        self.capped(self.overallocated(required).max(self.min_size))
    }

    /// Growth is geometric, so that a creeping demand does not reallocate on every cycle.
    pub(crate) fn regrown_capacity(&self, required: usize, capacity: usize) -> usize {
        let geometric = self.capped(capacity.saturating_add(capacity / 4));
        self.learned_capacity(required).max(geometric)
    }

    fn overallocated(&self, bytes: usize) -> usize {
        bytes.saturating_add((bytes as f64 * self.overallocation) as usize)
    }

    fn capped(&self, bytes: usize) -> usize {
        self.max_size.map_or(bytes, |max_size| bytes.min(max_size))
    }
}
