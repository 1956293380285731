//! The two cases in which the block changes within a cycle.
//!
//! Either change is provisional. When the cycle ends, the block gets the size that it would have
//! had without it.

use super::Arena;
use crate::events;

/// A cycle that has outlasted this many guards may never end, and is sized as it goes.
const GUARDS_PER_CHECK: usize = 8;

impl Arena {
    /// Notes a guard that has closed while others stay open.
    #[inline(never)]
    pub(super) fn note_closed_guard(&self) {
        self.closed_guards.update(|count| count.wrapping_add(1));
        if self.closed_guards.get().is_multiple_of(GUARDS_PER_CHECK) {
            self.grow_within_cycle();
        }
    }

    /// Guards that overlap for ever never end their cycle, which would spill for ever too.
    fn grow_within_cycle(&self) {
        if self.ledger.borrow().stats.spilled_bytes == 0
            || !self.may_resize()
            || self.budget.is_some()
        {
            return;
        }
        self.collect_mail();
        self.release_parked();
        self.drop_retired();
        let (usage, from) = (self.ledger.borrow().usage(), self.capacity());
        let (config, room) = (&self.config, self.blocks.room());
        let Some(to) = self.sizing.borrow().within_cycle(config, usage, from, room) else {
            return;
        };
        match self.new_block(to) {
            // A source may have closed the other guards meanwhile.
            Ok(_) if self.guards.get() == 0 => {}
            Ok(block) => {
                self.remember_settled_capacity(from);
                self.install(block);
                events::resize(self, from, to);
            }
            Err(error) => events::failed_resize(self, &error),
        }
    }

    /// Gives up the block, or its unused end, if that makes `missing` bytes of room under the limit.
    pub(super) fn give_up_unused_block(&self, missing: usize) {
        if !self.may_resize() {
            return;
        }
        self.release_parked();
        let mut ledger = self.ledger.borrow_mut();
        let (from, used) = (ledger.stats.capacity, ledger.used_end());
        let to = match ledger.block() {
            Some(block) if used > 0 => block.shortest_with(used),
            _ => 0,
        };
        if from - to < missing {
            return;
        }
        if to > 0 {
            // SAFETY: no live buffer lies past `used`, and new ones end within the capacity.
            ledger.shorten_block(|block| unsafe { block.truncate(used) });
        }
        drop(ledger);
        self.remember_settled_capacity(from);
        if to == 0 {
            self.install(None);
        }
        events::resize(self, from, to);
    }

    fn remember_settled_capacity(&self, capacity: usize) {
        (self.sizing.borrow_mut().settled_capacity).get_or_insert(capacity);
    }
}
