//! What a workspace holds and has needed.

use std::fmt;

/// A snapshot of a workspace's counters. Each array counts rounded up to the alignment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Stats {
    /// Completed cycles.
    pub cycles: u64,
    /// The size of the block.
    pub capacity: usize,
    /// The memory taken for arrays now, which is what [`limit`](crate::Config::limit) caps: the block,
    /// the live spills, and earlier blocks that leases or other live arrays still use.
    pub held_bytes: usize,
    /// The bytes alive now, spills included.
    pub live_bytes: usize,
    /// The most bytes alive at once: the floor for any placement. Like the next two, it counts from
    /// the start, or from [`reset_peaks`](crate::Workspace::reset_peaks).
    pub peak_live_bytes: usize,
    /// The placer's high-water mark, spills included and refused requests not. A strict workspace
    /// of this size runs the same cycles without a spill. For a ring it is an estimate, since it
    /// depends on when readers let go. A [plan](crate::Config::planned) may do with less.
    pub required_bytes: usize,
    /// The largest sum of one cycle's allocations: what an arena without reuse would need.
    pub cycle_bytes: usize,
    /// The bytes placed outside the block in the open cycle, or else in the last one.
    pub spilled_bytes: usize,
    /// How many arrays were ever placed outside the block.
    pub spills: u64,
    /// How many results reached the heap unasked while this was the thread's newest open cycle.
    pub heap_fallbacks: u64,
    /// How many writes first copied their array into an outer scope, because it was shared or
    /// strided, while this was the thread's newest open cycle.
    pub outer_copies: u64,
    /// The host memory that tracks the arrays: their headers, the autograd graph, and the tables
    /// of the placer and the plans. It is kept for the next cycle until the workspace shrinks, and
    /// [`limit`](crate::Config::limit) does not cap it.
    pub bookkeeping_bytes: usize,
    /// The pages of large freed spills, which this workspace keeps for its next ones. They are at
    /// most 64 MiB, stay within the [`limit`](crate::Config::limit) together with `held_bytes`,
    /// give way to any request, and are returned after a cycle that does not spill.
    pub cached_bytes: usize,
    /// The bytes of the arrays that were computed again to meet the
    /// [`budget`](crate::Config::budget), in the open cycle or else in the last one.
    pub recomputed_bytes: usize,
    /// How many requests failed as [`WorkspaceFull`](crate::ErrorKind::WorkspaceFull).
    pub refusals: u64,
    /// How many requests had to [wait](crate::Spill::Wait) for other threads.
    pub waits: u64,
    /// How many of those waits ran out of time.
    pub timeouts: u64,
    /// How many times the block has grown or shrunk.
    pub resizes: u64,
}

impl fmt::Display for Stats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "capacity {}, required {}, peak live {} ({} without reuse), live {}; \
             cycles {}, spills {} ({} in the latest cycle), heap fallbacks {}",
            Bytes(self.capacity),
            Bytes(self.required_bytes),
            Bytes(self.peak_live_bytes),
            Bytes(self.cycle_bytes),
            Bytes(self.live_bytes),
            self.cycles,
            self.spills,
            Bytes(self.spilled_bytes),
            self.heap_fallbacks,
        )?;
        if self.outer_copies > 0 {
            write!(f, ", copies into outer scopes {}", self.outer_copies)?;
        }
        let incidents = [
            ("refusals", self.refusals),
            ("waits", self.waits),
            ("time-outs", self.timeouts),
            ("resizes", self.resizes),
        ];
        for (name, count) in incidents.into_iter().filter(|&(_, count)| count > 0) {
            write!(f, ", {name} {count}")?;
        }
        write!(f, "; bookkeeping {}", Bytes(self.bookkeeping_bytes))?;
        if self.recomputed_bytes > 0 {
            write!(f, ", recomputed {}", Bytes(self.recomputed_bytes))?;
        }
        if self.cached_bytes > 0 {
            write!(f, ", cached for spills {}", Bytes(self.cached_bytes))?;
        }
        Ok(())
    }
}

pub(crate) struct Bytes(pub(crate) usize);

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = [(40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB")];
        let bytes = self.0 as u64;
        match units.into_iter().find(|(shift, _)| bytes >> shift > 0) {
            Some((shift, unit)) => write!(f, "{:.1} {unit}", bytes as f64 / (1u64 << shift) as f64),
            None => write!(f, "{bytes} B"),
        }
    }
}
