//! Decides how large the block should be. It only does arithmetic on what cycles used.
#![forbid(unsafe_code)]

use std::mem;

use crate::config::WorkspaceKind;
use crate::{Config, Learning, Spill, Stats};

/// What a cycle used, or the most that any of several did.
#[derive(Clone, Copy, Default)]
pub(crate) struct Usage {
    /// The placer's high-water mark.
    pub(crate) required: usize,
    /// The sum of the allocations.
    pub(crate) sum: usize,
}

impl Usage {
    fn max(self, other: Self) -> Self {
        Self {
            required: self.required.max(other.required),
            sum: self.sum.max(other.sum),
        }
    }

    /// The capacity that serves this use. A ring's overallocation counts further cycles, so it does
    /// not multiply the leases that happened to be out.
    fn capacity(self, config: &Config) -> usize {
        let one_cycle = match config.kind {
            WorkspaceKind::Ring => self.sum.min(self.required),
            _ => self.required,
        };
        config.learned_capacity(config.overallocated(one_cycle).max(self.required))
    }
}

/// What the user asked for. Of two requests in one cycle, the later holds.
#[derive(Clone, Copy)]
pub(crate) enum SizeRequest {
    Learn,
    Trim,
}

#[derive(Clone, Copy)]
pub(crate) enum Resize {
    Grow(usize),
    /// To at most this size, and the bookkeeping too.
    Shrink(usize),
    /// Back to the size from before a provisional change.
    Restore,
}

/// A run of cycles that each used little.
#[derive(Default)]
struct QuietRun {
    cycles: u64,
    most: Usage,
}

impl QuietRun {
    /// Returns the most that the run used once it is `length` cycles long, and starts anew.
    fn extend(&mut self, usage: Usage, is_quiet: bool, length: u64) -> Option<Usage> {
        let Self { cycles, most } = mem::take(self);
        let (cycles, most) = is_quiet.then(|| (cycles + 1, most.max(usage)))?;
        if cycles < length {
            *self = Self { cycles, most };
        }
        (cycles >= length).then_some(most)
    }
}

#[derive(Default)]
pub(crate) struct Sizing {
    /// Set once the learned block has been had, so that a failure to get it is tried again.
    pub(crate) has_learned: bool,
    /// The open cycle was refused a spill that a block as large as the limit would have spared.
    pub(crate) hit_limit: bool,
    /// The cycle that just ended has a plan, whose height needs no margin.
    pub(crate) is_exact: bool,
    pub(crate) deferred: Option<SizeRequest>,
    /// The size that the block had before it changed within a cycle. Decisions start from this.
    pub(crate) settled_capacity: Option<usize>,
    /// The most since the last shrink.
    most: Usage,
    latest: Usage,
    quiet_run: QuietRun,
    short_run: QuietRun,
}

impl Sizing {
    pub(crate) fn new(config: &Config) -> Self {
        Self {
            has_learned: config.learning == Learning::Off,
            ..Self::default()
        }
    }

    /// The size of a block that now has `capacity`, leaving out provisional changes.
    #[inline]
    pub(crate) fn settled(&self, capacity: usize) -> usize {
        self.settled_capacity.unwrap_or(capacity)
    }

    /// The most that a cycle has required since the last shrink.
    pub(crate) fn most_required(&self) -> usize {
        self.most.required
    }

    /// The size of a ring's slot.
    pub(crate) fn slot(&self) -> usize {
        self.most.sum
    }

    /// The largest block that the policies can still lead to.
    pub(crate) fn ceiling(&self, config: &Config, capacity: usize) -> usize {
        let can_grow = !self.has_learned
            || config.spill == Spill::Reallocate
            || matches!(self.deferred, Some(SizeRequest::Learn));
        if can_grow {
            config.capped(usize::MAX)
        } else {
            self.settled(capacity)
        }
    }

    /// Takes in the cycle that just ended, and says what it calls for.
    #[inline]
    pub(crate) fn end_cycle(
        &mut self,
        config: &Config,
        usage: Usage,
        stats: &Stats,
    ) -> Option<Resize> {
        let resize = self.decide(config, usage, stats, self.settled(stats.capacity));
        resize.or(self.settled_capacity.map(|_| Resize::Restore))
    }

    #[inline]
    fn decide(
        &mut self,
        config: &Config,
        usage: Usage,
        stats: &Stats,
        capacity: usize,
    ) -> Option<Resize> {
        (self.most, self.latest) = (self.most.max(usage), usage);
        let hit_limit = mem::take(&mut self.hit_limit);
        if let Some(request) = self.deferred.take() {
            self.answer(config, request, capacity)
        } else if config.spill == Spill::Reallocate && hit_limit {
            growth(config.capped(usize::MAX), capacity)
        } else if !self.has_learned {
            let is_due = match config.learning {
                Learning::OverTime { cycles } => stats.cycles >= cycles,
                learning => learning == Learning::FirstLoop,
            };
            is_due.then(|| self.answer(config, SizeRequest::Learn, capacity))?
        } else if config.spill == Spill::Reallocate && stats.spilled_bytes > 0 {
            (self.quiet_run, self.short_run) = Default::default();
            // Geometric, so that a creeping demand does not reallocate on every cycle.
            let margin = if self.is_exact { 0 } else { capacity / 4 };
            let geometric = config.capped(capacity.saturating_add(margin));
            growth(self.most.capacity(config).max(geometric), capacity)
        } else {
            self.shrink_if_quiet(config, config.shrink_after?, capacity)
        }
    }

    /// The larger block that a cycle which may never end calls for, if the limit has `room` for it.
    pub(crate) fn within_cycle(
        &self,
        config: &Config,
        usage: Usage,
        capacity: usize,
        room: usize,
    ) -> Option<usize> {
        let may_grow = match self.deferred {
            Some(SizeRequest::Learn) => true,
            _ if self.has_learned => config.spill == Spill::Reallocate,
            _ => config.learning != Learning::OnDemand,
        };
        let needed = config.capped(usage.required);
        let geometric = config.capped(capacity.saturating_add(capacity / 4));
        let to = usage.capacity(config).max(geometric).min(room);
        (may_grow && capacity < needed && needed <= to).then_some(to)
    }

    pub(crate) fn answer(
        &mut self,
        config: &Config,
        request: SizeRequest,
        capacity: usize,
    ) -> Option<Resize> {
        match request {
            SizeRequest::Learn if self.most.required == 0 => None,
            SizeRequest::Learn => {
                let resize = growth(self.most.capacity(config), capacity);
                self.has_learned |= resize.is_none();
                resize
            }
            SizeRequest::Trim => Some(Resize::Shrink(self.forget_all_but(config, self.latest))),
        }
    }

    fn shrink_if_quiet(&mut self, config: &Config, length: u64, capacity: usize) -> Option<Resize> {
        let usage = self.latest;
        // Large slots keep a ring's leases far apart, so they must shrink before the ring can.
        let is_short = config.kind == WorkspaceKind::Ring && usage.sum <= self.most.sum / 2;
        if let Some(most) = self.short_run.extend(usage, is_short, length) {
            self.most.sum = most.sum;
        }
        let is_quiet = usage.capacity(config) <= capacity / 2;
        let most = self.quiet_run.extend(usage, is_quiet, length)?;
        let to = self.forget_all_but(config, most);
        (to < capacity).then_some(Resize::Shrink(to))
    }

    /// Forgets a spike, so that regrowth does not return to it, and gives the size for `usage`.
    fn forget_all_but(&mut self, config: &Config, usage: Usage) -> usize {
        self.most = usage;
        usage.capacity(config).max(config.initial_capacity())
    }
}

fn growth(to: usize, from: usize) -> Option<Resize> {
    (to > from).then_some(Resize::Grow(to))
}
