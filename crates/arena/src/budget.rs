//! How much of a budget a cycle's arrays may take. It only does arithmetic on what cycles used.
//!
//! Values are evicted when the live bytes would pass a *ceiling*. The ceiling does not depend on
//! where buffers lie, so a cycle that repeats makes the same evictions, and its plan fits it again.
//! What the budget has above the ceiling is for bookkeeping and for the gaps in that plan.
#![forbid(unsafe_code)]

/// How often the ceiling is lowered before cycles go on without a plan that fits.
const MOST_CORRECTIONS: u32 = 4;

/// What a cycle did under its budget.
#[derive(Clone, Copy, Default)]
pub(crate) struct Pressure {
    pub(crate) peak: usize,
    pub(crate) has_evicted: bool,
    /// It evicted below the ceiling, which a later cycle would not repeat.
    pub(crate) has_evicted_early: bool,
    pub(crate) was_refused: bool,
}

pub(crate) struct Ceiling {
    budget: usize,
    bytes: usize,
    corrections: u32,
}

/// What the first ceiling leaves of a budget.
pub(crate) fn headroom(budget: usize) -> usize {
    let small = (budget / 4).min(128 << 10);
    (budget / 32).max((budget / 12).min(2 << 20)).max(small)
}

/// The most buffers of a cycle that are planned, so that the plan's tables stay a small share.
pub(crate) fn most_planned_buffers(budget: usize) -> usize {
    (budget / 2048).max(256)
}

impl Ceiling {
    pub(crate) fn new(budget: usize) -> Self {
        Self {
            budget,
            bytes: budget - headroom(budget),
            corrections: 0,
        }
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    /// The largest block beside this much bookkeeping, which may still grow a little.
    pub(crate) fn largest_block(&self, bookkeeping: usize) -> usize {
        let slack = (bookkeeping / 8 + (8 << 10)) * usize::from(bookkeeping > 0);
        self.budget.saturating_sub(bookkeeping + slack)
    }

    /// Takes in a cycle that needs a block of `height`, and says whether it must be learned again.
    pub(crate) fn correct(&mut self, cycle: Pressure, height: usize, bookkeeping: usize) -> bool {
        let excess = height.saturating_sub(self.largest_block(bookkeeping));
        let is_repeatable = excess == 0 && !cycle.has_evicted_early;
        if !cycle.has_evicted || is_repeatable || self.corrections == MOST_CORRECTIONS {
            return false;
        }
        // Other evictions leave other gaps, so each correction adds more to spare.
        let spare = (self.budget / 256) << self.corrections;
        self.bytes = (self.bytes.min(cycle.peak)).saturating_sub(excess + spare);
        self.corrections += 1;
        true
    }
}
