//! How a workspace is sized, and what it does when it is full.

use std::time::Duration;

use crate::blocks::file::MappedFile;
use crate::debug::DebugModes;
use crate::pack::Effort;
use crate::{DebugMode, Error, ErrorKind, Memory, Result};

/// When a workspace sizes its block to what its cycles required.
///
/// Cycles that allocate nothing never settle the size, and learning never shrinks a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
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
    /// When [`Workspace::learn`](crate::Workspace::learn) is called.
    OnDemand,
}

/// What happens to a request that does not fit the block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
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
pub(crate) enum WorkspaceKind {
    Scoped,
    Ring,
    Bypass,
}

/// The settings of a [`Workspace`](crate::Workspace), checked when one is created.
///
/// Start from [`learning`](Self::learning), which suits most loops, [`planned`](Self::planned),
/// [`strict`](Self::strict), [`circular`](Self::circular) or [`bypass`](Self::bypass).
///
/// ```
/// # use ndspace_arena::*;
/// // Sized by its first cycle with half to spare, and never more than 1 GiB.
/// let workspace = Workspace::new(&Config::learning().overallocate(0.5).limit(1 << 30))?;
///
/// let contradiction = Config::strict(4096).max_size(1024);
/// assert_eq!(Workspace::new(&contradiction).unwrap_err().kind(), ErrorKind::Config);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Config {
    pub(crate) kind: WorkspaceKind,
    pub(crate) is_planned: bool,
    pub(crate) learning: Learning,
    pub(crate) spill: Spill,
    pub(crate) memory: Memory,
    pub(crate) file: Option<MappedFile>,
    pub(crate) limit: Option<usize>,
    pub(crate) budget: Option<usize>,
    pub(crate) shrink_after: Option<u64>,
    pub(crate) forbid_heap_after: Option<u64>,
    pub(crate) debug: DebugModes,
    pub(crate) prefaults: bool,
    pub(crate) locks: bool,
    pub(crate) reserved_buffers: usize,
    pub(crate) packing_effort: Option<Effort>,
    size: usize,
    overallocation: f64,
    min_size: usize,
    pub(crate) max_size: Option<usize>,
}

impl Config {
    /// A block of `bytes`, taken at creation. What does not fit is [`Spill::External`].
    pub fn strict(bytes: usize) -> Self {
        Self {
            kind: WorkspaceKind::Scoped,
            is_planned: false,
            learning: Learning::Off,
            spill: Spill::External,
            memory: Memory::host(),
            file: None,
            limit: None,
            budget: None,
            shrink_after: None,
            forbid_heap_after: None,
            debug: DebugModes::default(),
            prefaults: false,
            locks: false,
            reserved_buffers: 0,
            packing_effort: None,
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

    /// As [`learning`](Self::learning), with a block close to the most bytes alive at once.
    ///
    /// The first cycle's sizes and lifetimes are packed into a plan, which later cycles replay. They
    /// may ask for less. One that does anything else goes on with the online placer from there, and
    /// gets a plan of its own if it spills. [`Workspace::plans`](crate::Workspace::plans) tells how that goes.
    ///
    /// - The same cycles give the same offsets on every machine, unless
    ///   [`packing_effort`](Self::packing_effort) is a time. The largest cycle never needs more
    ///   than the online placer would.
    /// - Cycles that begin alike share the offsets of that beginning, so two of nearly equal size
    ///   that then part ways can need more than either alone. A new plan can move the others, after
    ///   which a cycle without one may spill once more.
    /// - Planning stops after 16 packings, when the plans together would pass 65,536 buffers, or
    ///   when there are 8 and a new one can replace none. The block then grows as under `learning`.
    /// - A cycle that was refused a request is not planned. Under [`Spill::External`] or
    ///   [`max_size`](Self::max_size), a later plan that the block could never hold is dropped, and
    ///   its cycle spills. The debug modes that leave no block leave no plan.
    pub fn planned() -> Self {
        Self {
            is_planned: true,
            ..Self::learning()
        }
    }

    /// A ring of `bytes`, whose arrays can be leased to outlive their cycle and cross threads.
    ///
    /// A ring never overwrites a live array. One of `n` times its largest cycle holds the arrays
    /// of any `n` cycles at once, where each array counts rounded up to [`Memory::alignment`].
    /// A forgotten array is a lease that never comes back.
    ///
    /// `circular(0).learn(Learning::FirstLoop).overallocate(3.0)` learns a ring of four cycles.
    pub fn circular(bytes: usize) -> Self {
        Self {
            kind: WorkspaceKind::Ring,
            ..Self::strict(bytes)
        }
    }

    /// No block: every array goes to the plain heap, to compare a program with and without
    /// workspaces.
    pub fn bypass() -> Self {
        Self {
            kind: WorkspaceKind::Bypass,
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

    /// Caps the block, applied last. Spills are not capped: see [`limit`](Self::limit).
    pub fn max_size(self, bytes: usize) -> Self {
        Self {
            max_size: Some(bytes),
            ..self
        }
    }

    /// Caps the block and the spills together, at every moment. A request past that is an error.
    ///
    /// Where the unused block stands in the way of a spill, it is given up until the cycle ends.
    /// On Linux, a host block of 128 KiB or more can also give up its end, above the highest live
    /// array. A named file is never given up, and neither are the holes between live arrays.
    ///
    /// Under [`Spill::Reallocate`], a refusal makes the block grow to the limit, so a retry has all
    /// of it. [Bookkeeping](crate::Stats::bookkeeping_bytes), the autograd graph included, and heap
    /// arrays are not capped. Running out of memory for bookkeeping is an error of kind
    /// [`OutOfMemory`](ErrorKind::OutOfMemory).
    pub fn limit(self, bytes: usize) -> Self {
        Self {
            limit: Some(bytes),
            ..self
        }
    }

    /// Makes each cycle fit in `bytes`, from the first one on, by recomputing where it must.
    ///
    /// When a request would not fit, values that the graph has saved are dropped, and the backward
    /// pass computes them again. The gradients stay the same, bit for bit. The budget covers the
    /// block, the spills and, on the CPU, the [bookkeeping](crate::Stats::bookkeeping_bytes). Cycles
    /// are [planned](Self::planned), and one that fits takes only what it needs.
    ///
    /// It goes with [`learning`](Self::learning) and [`planned`](Self::planned). A step that cannot
    /// fit is an error of kind [`WorkspaceFull`](ErrorKind::WorkspaceFull).
    /// [`Recording::curve`](crate::Recording::curve) shows what each budget would cost.
    pub fn budget(self, bytes: usize) -> Self {
        Self {
            budget: Some(bytes),
            is_planned: true,
            ..self
        }
    }

    /// Gives memory back after a spike: once this many cycles in a row needed at most half of the
    /// block, it shrinks to the largest of them. It needs [`Spill::Reallocate`], to grow again.
    pub fn shrink_after(self, cycles: u64) -> Self {
        Self {
            shrink_after: Some(cycles),
            ..self
        }
    }

    /// Makes a [heap fallback](crate::Stats::heap_fallbacks) an error once this many cycles have
    /// ended. With 0 it is an error from the start.
    pub fn forbid_heap_after(self, cycles: u64) -> Self {
        Self {
            forbid_heap_after: Some(cycles),
            ..self
        }
    }

    /// Makes every page of a block resident when the block is taken, so that no cycle has to.
    ///
    /// It needs memory that the host can write, and goes with neither a mapped file nor a budget.
    pub fn prefault(self) -> Self {
        Self {
            prefaults: true,
            ..self
        }
    }

    /// As [`prefault`](Self::prefault), and keeps the block from being swapped out, on Unix.
    ///
    /// All that a process locks must fit `RLIMIT_MEMLOCK`, or taking the block is an error. Spills
    /// and bookkeeping are not locked.
    ///
    /// A learned block is taken when a cycle ends. If it cannot be locked then, the workspace logs a
    /// warning and goes on without it, and [`freeze`](crate::Workspace::freeze) returns the error.
    #[doc(alias = "mlock")]
    pub fn lock_in_memory(self) -> Self {
        Self {
            locks: true,
            ..self.prefault()
        }
    }

    /// Takes the [bookkeeping](crate::Stats::bookkeeping_bytes) for this many live buffers at
    /// creation, and keeps it. A [frozen](crate::Workspace::freeze) workspace has at least that.
    pub fn reserve_buffers(self, count: usize) -> Self {
        Self {
            reserved_buffers: count,
            ..self
        }
    }

    /// Sets how long a [planned](Self::planned) workspace may search for lower plans when a cycle
    /// ends. Less effort makes that pause shorter, and may make the block larger.
    ///
    /// The default is 200,000 steps for each buffer, and at most 50 million for a plan. Even with
    /// no effort there is a plan, from one greedy pass.
    pub fn packing_effort(self, effort: Effort) -> Self {
        Self {
            packing_effort: Some(effort),
            ..self
        }
    }

    /// Turns a debug mode on. Modes add up.
    pub fn debug(self, mode: DebugMode) -> Self {
        Self {
            debug: self.debug.with(mode),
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
        let problem = self.budget_problem().or_else(|| self.size_problem());
        let problem = problem.or_else(|| self.policy_problem());
        let problem = problem.or_else(|| self.residence_problem());
        match problem.or_else(|| self.memory_problem()) {
            None => Ok(()),
            Some(problem) => {
                let message = format!("invalid workspace config: {problem}");
                Err(Error::new(ErrorKind::Config, message))
            }
        }
    }

    fn budget_problem(&self) -> Option<String> {
        let budget = self.budget?;
        let caps = [("limit", self.limit), ("max_size", self.max_size)];
        let lower =
            |(setting, cap): (_, Option<usize>)| Some((setting, cap.filter(|&cap| cap < budget)?));
        let problem = if self.kind == WorkspaceKind::Ring {
            "cannot hold for a ring, whose arrays outlive their cycles; use `limit`".to_owned()
        } else if self.kind == WorkspaceKind::Bypass {
            "cannot hold where every array goes to the heap; use Config::planned".to_owned()
        } else if self.learning == Learning::Off {
            "needs a workspace that learns its size; use Config::planned".to_owned()
        } else if self.file.is_some() {
            "cannot hold for a mapped file; leave out one of them".to_owned()
        } else if budget == 0 {
            "has room for nothing; give the bytes that a cycle may take".to_owned()
        } else {
            let (setting, cap) = caps.into_iter().find_map(lower)?;
            format!("is above {setting}({cap}); leave that out, since a budget caps everything")
        };
        Some(format!("budget({budget}) {problem}"))
    }

    fn size_problem(&self) -> Option<String> {
        let fraction = self.overallocation;
        if !(fraction.is_finite() && fraction >= 0.0) {
            return Some(format!(
                "overallocate({fraction}) is not a fraction of 0 or more; 0.5 adds half"
            ));
        }
        let caps = [
            ("max_size", self.max_size),
            ("limit", self.limit),
            ("budget", self.budget),
        ];
        caps.into_iter().find_map(|(setting, cap)| {
            let cap = cap?;
            let floor = if self.min_size > cap {
                format!("min_size({})", self.min_size)
            } else if self.size > cap {
                format!("the size of {} bytes", self.size)
            } else {
                return None;
            };
            Some(format!(
                "{floor} is above {setting}({cap}); lower the first or raise the second"
            ))
        })
    }

    fn policy_problem(&self) -> Option<String> {
        let spill = self.spill;
        Some(if self.learning == (Learning::OverTime { cycles: 0 }) {
            "Learning::OverTime needs at least 1 cycle; use Learning::OnDemand or Learning::Off"
                .to_owned()
        } else if self.learning != Learning::Off && matches!(spill, Spill::Fail | Spill::Wait(_)) {
            format!(
                "a workspace learns from its spills, which Spill::{spill:?} forbids; use \
                 Spill::Reallocate or Spill::External, or a fixed size without learning"
            )
        } else if self.shrink_after == Some(0) {
            "shrink_after needs at least 1 cycle; call Workspace::trim to shrink at once".to_owned()
        } else if self.shrink_after.is_some() && spill != Spill::Reallocate {
            format!(
                "after shrink_after the block could not grow again under Spill::{spill:?}; use \
                 Spill::Reallocate"
            )
        } else if self.packing_effort.is_some() && !self.is_planned {
            "packing_effort has nothing to pack; use Config::planned".to_owned()
        } else {
            return None;
        })
    }

    fn residence_problem(&self) -> Option<String> {
        let memory = self.memory;
        let problem = if !self.prefaults {
            return None;
        } else if memory.device().is_some() {
            format!("cannot reach {memory}, which the host cannot write")
        } else if self.file.is_some() {
            "cannot hold for a mapped file, whose pages fault again once they are saved".to_owned()
        } else if self.budget.is_some() {
            "cannot hold under a budget, which gives pages back; `limit` does not".to_owned()
        } else if self.locks && memory != Memory::host() {
            format!("cannot lock {memory}, whose source owns the pages")
        } else if self.locks && !cfg!(unix) {
            "needs Unix; `prefault` does not".to_owned()
        } else {
            return None;
        };
        let setting = if self.locks {
            "lock_in_memory"
        } else {
            "prefault"
        };
        Some(format!("{setting} {problem}; leave it out"))
    }

    fn memory_problem(&self) -> Option<String> {
        let memory = self.memory;
        let resizes = self.learning != Learning::Off || self.spill == Spill::Reallocate;
        Some(if self.debug.poisons && memory.device().is_some() {
            format!("the host cannot write to {memory}; use DebugMode::Poison on the CPU")
        } else if self.file.is_some() && memory != Memory::host() {
            format!("a file cannot be mapped on {memory}; leave out the file or `on`")
        } else if self.file.is_some() && self.size == 0 && !resizes {
            "a mapped file of 0 bytes would never be used; give a size, or learn one".to_owned()
        } else if self.maps_a_named_file() && resizes {
            "a named file has a fixed size; use Config::strict without Spill::Reallocate, or \
             map_temp_file, which can learn and grow"
                .to_owned()
        } else if self.maps_a_named_file() && self.debug.poisons {
            "DebugMode::Poison would wipe the named file; use map_temp_file".to_owned()
        } else {
            return None;
        })
    }

    pub(crate) fn initial_capacity(&self) -> usize {
        self.capped(self.overallocated(self.size))
    }

    /// The size that learning gives to a block that needs `bytes`.
    pub(crate) fn learned_capacity(&self, bytes: usize) -> usize {
        self.capped(bytes.max(self.min_size))
    }

    pub(crate) fn overallocated(&self, bytes: usize) -> usize {
        bytes.saturating_add((bytes as f64 * self.overallocation) as usize)
    }

    pub(crate) fn capped(&self, bytes: usize) -> usize {
        let caps = [self.max_size, self.limit, self.budget];
        caps.into_iter().flatten().fold(bytes, usize::min)
    }
}
