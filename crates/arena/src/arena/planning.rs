//! Where plans meet the sizing of the block.

use super::Arena;
use crate::ledger::Ledger;
use crate::plan::{CycleEnd, Notice};
use crate::sizing::{Sizing, Usage};
use crate::{PlanStats, Spill};

impl Arena {
    pub(crate) fn plans(&self) -> Option<PlanStats> {
        Some(self.ledger.borrow_mut().planner()?.stats())
    }

    /// Plans the cycle if it calls for that, and puts what it needs in place of the online mark.
    #[inline(never)]
    pub(super) fn end_planned_cycle(
        &self,
        ledger: &mut Ledger,
        sizing: &mut Sizing,
        usage: &mut Usage,
    ) -> Option<Notice> {
        if self.is_frozen() {
            ledger.planner()?.count_cycle();
            return None;
        }
        self.make_way_for_planning(ledger);
        let (stats, largest) = (ledger.stats, self.largest_block(ledger));
        let planner = ledger.planner()?;
        let ceiling = sizing.ceiling(&self.config, stats.capacity).min(largest);
        let need = planner.end_cycle(&CycleEnd {
            has_spilled: stats.spilled_bytes > 0,
            online: usage.required,
            ceiling,
        });
        // The block now grows to the limit. If every cycle so far fits that online, plans gain
        // nothing, and leaving one midway could fail a retry that would fit.
        if sizing.hit_limit
            && self.config.spill == Spill::Reallocate
            && stats.required_bytes <= ceiling
        {
            planner.forget_plans();
        }
        usage.required = self.end_budgeted_cycle(ledger, need.bytes);
        sizing.is_exact = need.is_exact;
        need.notice
    }

    /// Before the block shrinks: keeps a plan for the latest cycle only, and gives the size for it.
    pub(super) fn plan_anew(&self) -> usize {
        match self.ledger.borrow_mut().planner() {
            // A source may have opened a cycle, whose plans must stay as they are.
            Some(planner) if self.guards.get() == 0 => {
                let height = planner.start_over();
                self.config.capped(self.config.overallocated(height))
            }
            _ => 0,
        }
    }
}
