//! What a recorded cycle would cost under each budget.

use super::Recording;
use crate::budget::headroom;
use crate::eviction::curve::{Life, Simulation};

/// Each point of a curve has this share of the bytes of the one before.
const STEP: f64 = 0.8;

/// A point of [`Recording::curve`].
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Tradeoff {
    /// The bytes to give to [`Config::budget`](crate::Config::budget).
    pub budget: usize,
    /// The work that is then repeated, as a share of the step's own: 0.25 makes it a quarter longer.
    pub extra_work: f64,
}

impl Recording {
    /// Budgets for this cycle, and the work that each would add. The first needs no recomputing,
    /// and the last is about the least that works: the floor.
    ///
    /// They are estimates, from a replay of the cycle's graph that counts operations and bytes. A
    /// cycle with no graph has one point, and one that was too long to record has none.
    pub fn curve(&self) -> Vec<Tradeoff> {
        if self.is_cut {
            return Vec::new();
        }
        let lives = self.buffers.iter().map(|buffer| Life {
            key: buffer.key,
            born: buffer.born,
            end: self.end_of(buffer),
            size: buffer.size,
            is_recomputed: buffer.is_recomputed,
        });
        let simulation = Simulation::new(&self.trace, &Vec::from_iter(lives), self.live.len());
        let mut works = simulation.peak();
        let mut points = vec![(works, 0.0)];
        let mut try_out = |ceiling: usize| {
            let work = simulation.extra_work(ceiling);
            points.extend(work.map(|work| (ceiling, work)));
            work.is_some()
        };
        let mut fails = (works as f64 * STEP) as usize;
        while fails > 0 && try_out(fails) {
            (works, fails) = (fails, (fails as f64 * STEP) as usize);
        }
        for _ in 0..3 {
            let middle = fails.midpoint(works);
            match fails < middle && try_out(middle) {
                true => works = middle,
                false => fails = middle,
            }
        }
        let tradeoffs = points.into_iter().map(|(ceiling, extra_work)| Tradeoff {
            budget: self.budget_for(ceiling),
            extra_work,
        });
        tradeoffs.collect()
    }

    /// The work that this cycle repeated to meet its budget, as in [`Tradeoff::extra_work`].
    pub fn extra_work(&self) -> f64 {
        self.trace.extra_work()
    }

    /// The budget that leaves `ceiling` bytes for arrays.
    fn budget_for(&self, ceiling: usize) -> usize {
        // A budget adds a plan, and what it takes to run each op again.
        let bookkeeping = match (
            self.workspace.is_on_a_device,
            self.workspace.budget.is_some(),
        ) {
            (true, _) => 0,
            (false, true) => self.stats.bookkeeping_bytes,
            (false, false) => 2 * self.stats.bookkeeping_bytes,
        };
        let beside = |budget| ceiling + headroom(budget).max(bookkeeping + budget / 64);
        (0..8)
            .fold(ceiling, |budget, _| beside(budget))
            .next_multiple_of(1024)
    }
}
