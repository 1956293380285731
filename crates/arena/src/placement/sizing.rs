//! Decides how large the block should be. It only does arithmetic on what cycles used.

use std::mem;

use crate::config::Kind;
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
            Kind::Ring => self.sum.min(self.required),
            _ => self.required,
        };
        config.learned_capacity(config.overallocated(one_cycle).max(self.required))
    }
}

/// What the user asked for. Of two requests in one cycle, the later holds.
#[derive(Clone, Copy)]
pub(crate) enum Ask {
    Learn,
    Trim,
}

#[derive(Clone, Copy)]
pub(crate) enum Change {
    Grow(usize),
    /// To at most this size, and the bookkeeping too.
    Shrink(usize),
}

/// A run of cycles that each used little.
#[derive(Default)]
struct Lull {
    cycles: u64,
    most: Usage,
}

impl Lull {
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
    pub(crate) deferred: Option<Ask>,
    /// The most since the last shrink.
    most: Usage,
    latest: Usage,
    lull: Lull,
    slot_lull: Lull,
}

impl Sizing {
    pub(crate) fn new(config: &Config) -> Self {
        Self {
            has_learned: config.learning == Learning::Off,
            ..Self::default()
        }
    }

    /// The size of a ring's slot.
    pub(crate) fn slot(&self) -> usize {
        self.most.sum
    }

    /// The largest block that the policies can still lead to.
    pub(crate) fn ceiling(&self, config: &Config, capacity: usize) -> usize {
        let can_grow = !self.has_learned
            || config.spill == Spill::Reallocate
            || matches!(self.deferred, Some(Ask::Learn));
        if can_grow {
            config.capped(usize::MAX)
        } else {
            capacity
        }
    }

    /// Takes in the cycle that just ended, and says what it calls for.
    #[inline]
    pub(crate) fn end_cycle(
        &mut self,
        config: &Config,
        usage: Usage,
        stats: &Stats,
    ) -> Option<Change> {
        (self.most, self.latest) = (self.most.max(usage), usage);
        let hit_limit = mem::take(&mut self.hit_limit);
        if let Some(ask) = self.deferred.take() {
            self.answer(config, ask, stats.capacity)
        } else if config.spill == Spill::Reallocate && hit_limit {
            growth(config.capped(usize::MAX), stats.capacity)
        } else if !self.has_learned {
            let is_due = match config.learning {
                Learning::OverTime { cycles } => stats.cycles >= cycles,
                learning => learning == Learning::FirstLoop,
            };
            is_due.then(|| self.answer(config, Ask::Learn, stats.capacity))?
        } else if config.spill == Spill::Reallocate && stats.spilled_bytes > 0 {
            (self.lull, self.slot_lull) = Default::default();
            // Geometric, so that a creeping demand does not reallocate on every cycle.
            let margin = if self.is_exact { 0 } else { stats.capacity / 4 };
            let geometric = config.capped(stats.capacity.saturating_add(margin));
            growth(self.most.capacity(config).max(geometric), stats.capacity)
        } else {
            self.watch_for_a_lull(config, config.shrink_after?, stats.capacity)
        }
    }

    pub(crate) fn answer(&mut self, config: &Config, ask: Ask, capacity: usize) -> Option<Change> {
        match ask {
            Ask::Learn if self.most.required == 0 => None,
            Ask::Learn => {
                let change = growth(self.most.capacity(config), capacity);
                self.has_learned |= change.is_none();
                change
            }
            Ask::Trim => Some(Change::Shrink(self.forget_all_but(config, self.latest))),
        }
    }

    fn watch_for_a_lull(
        &mut self,
        config: &Config,
        length: u64,
        capacity: usize,
    ) -> Option<Change> {
        let usage = self.latest;
        // Large slots keep a ring's leases far apart, so they must shrink before the ring can.
        let is_short = config.kind == Kind::Ring && usage.sum <= self.most.sum / 2;
        if let Some(most) = self.slot_lull.extend(usage, is_short, length) {
            self.most.sum = most.sum;
        }
        let is_quiet = usage.capacity(config) <= capacity / 2;
        let most = self.lull.extend(usage, is_quiet, length)?;
        let to = self.forget_all_but(config, most);
        (to < capacity).then_some(Change::Shrink(to))
    }

    /// Forgets a spike, so that regrowth does not return to it, and gives the size for `usage`.
    fn forget_all_but(&mut self, config: &Config, usage: Usage) -> usize {
        self.most = usage;
        usage.capacity(config).max(config.initial_capacity())
    }
}

fn growth(to: usize, from: usize) -> Option<Change> {
    (to > from).then_some(Change::Grow(to))
}
