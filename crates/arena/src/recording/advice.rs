//! The sentences that say which config to use. Code in them stands between backticks.

use super::{Recording, Tradeoff};
use crate::config::WorkspaceKind;
use crate::plan::{self, Event};
use crate::stats::Bytes;

impl Recording {
    pub(super) fn advice(&self) -> String {
        let on = if self.workspace.is_host {
            ""
        } else {
            ".on(…)"
        };
        let required = self.stats.required_bytes;
        if self.workspace.kind == WorkspaceKind::Bypass {
            return "This workspace sends every array to the heap, so there is nothing to draw. \
                    Use `Config::planned()`, without the bypass debug mode."
                .to_owned();
        } else if self.is_routed {
            return format!(
                "This cycle was routed. Its allocations have required {}, which \
                 `Config::learning()` grows to and `Config::strict({required})` fixes. An allocator \
                 sees only sizes, so each shape is in bytes, and each line is the call of `route`.",
                Bytes(required)
            );
        } else if self.buffers.is_empty() {
            return "This cycle took nothing from the workspace. Make arrays in it with an `_in` \
                    constructor or `within(&scope)`."
                .to_owned();
        } else if self.workspace.kind == WorkspaceKind::Ring {
            let cycle = self.stats.cycle_bytes;
            return format!(
                "Use `Config::circular(n * {cycle}){on}`, where n is the number of cycles whose \
                 arrays are alive at once. So far the ring has required {}.",
                Bytes(required)
            );
        } else if let Some(budget) = self.workspace.budget {
            let outcome = match self.buffers.iter().filter(|one| one.is_recomputed).count() {
                0 => "recomputed nothing".to_owned(),
                count => format!(
                    "recomputed {count} buffers, for {:.0}% more work",
                    100.0 * self.extra_work()
                ),
            };
            return format!(
                "Under `Config::budget({budget})` ({}), this cycle {outcome}.",
                Bytes(budget)
            );
        }
        let strict = format!(
            "`Config::strict({required}){on}` ({}), which holds every cycle so far",
            Bytes(required)
        );
        let saves = |&height: &usize| height < required - required / 100;
        match self.planned_height() {
            Some(height) if self.workspace.is_planned || saves(&height) => format!(
                "{} `Config::planned(){on}`: it packs this cycle into {}. For a fixed size, use \
                 {strict}.",
                if self.workspace.is_planned {
                    "Keep"
                } else {
                    "Use"
                },
                Bytes(height),
            ),
            Some(_) => format!(
                "Use {strict}, or `Config::learning(){on}` to have that size learned. A plan would \
                 save under 1%."
            ),
            None => format!("Use {strict}. This cycle is too long to plan."),
        }
    }

    /// What other budgets would do, if recomputing can save anything.
    pub(super) fn budget_advice(&self, curve: &[Tradeoff]) -> Option<String> {
        let [first, between @ .., floor] = curve else {
            return None;
        };
        let cost = |point: &Tradeoff| {
            format!(
                "`Config::planned().budget({})` ({}) for about {:.0}% more work",
                point.budget,
                Bytes(point.budget),
                100.0 * point.extra_work
            )
        };
        let mut advice = format!("It needs no recomputing in {}.", Bytes(first.budget));
        if let Some(half) = between.iter().find(|it| it.budget <= first.budget / 2) {
            advice += &format!(" It would fit {}.", cost(half));
        }
        Some(format!(
            "{advice} The floor is near {}; that is an estimate, so leave a margin.",
            cost(floor)
        ))
    }

    fn planned_height(&self) -> Option<usize> {
        let mut events = vec![None; self.live.len()];
        for (number, buffer) in self.buffers.iter().enumerate() {
            events[buffer.born] = Some(Event::Take(buffer.size));
            if let Some(time) = buffer.freed {
                events[time] = Some(Event::Free(number));
            }
        }
        let events: Vec<_> = events.into_iter().flatten().collect();
        plan::height_for(&events, self.workspace.alignment).filter(|_| !self.is_cut)
    }
}
