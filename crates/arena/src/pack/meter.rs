//! Counts work against an [`Effort`].

use std::time::Instant;

use super::Effort;

/// Steps between two looks at the clock: well under a millisecond.
const CLOCK_INTERVAL: u64 = 50_000;

pub(super) struct EffortMeter {
    effort: Effort,
    started: Instant,
    steps: u64,
    next_look: u64,
}

impl EffortMeter {
    pub fn new(effort: Effort) -> Self {
        Self {
            effort,
            started: Instant::now(),
            steps: 0,
            next_look: 0,
        }
    }

    pub fn spend(&mut self, steps: usize) {
        self.steps += steps as u64;
    }

    pub fn steps(&self) -> u64 {
        self.steps
    }

    pub fn is_spent(&mut self) -> bool {
        match self.effort {
            Effort::Steps(limit) => self.steps >= limit,
            Effort::Time(_) if self.steps < self.next_look => false,
            Effort::Time(limit) if self.started.elapsed() >= limit => true,
            Effort::Time(_) => {
                self.next_look = self.steps + CLOCK_INTERVAL;
                false
            }
        }
    }
}
