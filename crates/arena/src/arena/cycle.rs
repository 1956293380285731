//! The beginning and the end of a cycle.

use std::rc::Rc;

use super::Arena;
use crate::config::WorkspaceKind;
use crate::plan::Notice;
use crate::sizing::Resize;
use crate::strategy::AnyStrategy;
use crate::{events, thread};

impl Arena {
    /// Counts a guard in, and returns the number of the cycle that it begins, if it does.
    pub(crate) fn open(self: &Rc<Self>) -> Option<u64> {
        if self.guards.replace(self.guards.get() + 1) > 0 {
            return None;
        }
        self.prepare_for_errors();
        thread::push_open(self);
        self.closed_guards.set(0);
        let mut ledger = self.ledger.borrow_mut();
        ledger.begin_cycle();
        if self.is_recording.get() {
            self.begin_recording(&mut ledger);
        }
        Some(ledger.stats.cycles)
    }

    /// Counts a guard out, and ends the cycle with the last.
    ///
    /// # Safety
    ///
    /// It answers one call of `open`, and nothing borrows that guard any more.
    pub(crate) unsafe fn close(&self) {
        if self.guards.replace(self.guards.get() - 1) > 1 {
            return self.note_closed_guard();
        }
        thread::remove_open(self);
        // SAFETY: that was the last guard.
        let (resize, notice) = unsafe { self.end_cycle() };
        // From here on, sources and subscribers may run.
        self.drop_retired();
        if let Some(resize) = resize
            && let Err(error) = self.resize(resize)
        {
            events::failed_resize(self, &error);
        }
        if let Some(budget) = &self.budget {
            self.settle_budget(budget);
        }
        if self.kind == WorkspaceKind::Ring && !self.is_frozen() {
            self.prepare_for_a_full_ring();
        }
        if let Some(notice) = notice {
            events::planning(self, notice);
        }
    }

    /// Reclaims what the cycle left, and says what it calls for. Runs no foreign code.
    ///
    /// # Safety
    ///
    /// No guard is left, so every scoped buffer and record that is still alive was forgotten.
    #[inline]
    unsafe fn end_cycle(&self) -> (Option<Resize>, Option<Notice>) {
        self.release_parked();
        if self.mailbox.has_mail() {
            self.take_back_mail();
        }
        self.end_routed_cycle();
        // SAFETY: every user of a record borrowed a guard, and the mailbox holds no record now.
        unsafe { self.records.end_cycle() };
        let (mut ledger, mut sizing) = (self.ledger.borrow_mut(), self.sizing.borrow_mut());
        if self.debug.poisons
            && self.kind == WorkspaceKind::Scoped
            && let Some(block) = ledger.block()
        {
            // SAFETY: `poisons` is set for host memory only, and what is left was forgotten.
            unsafe { block.poison(ledger.top()) };
        }
        let mut usage = ledger.end_cycle();
        if self.tracks_values.get() {
            self.store().end_cycle();
        }
        if self.is_recording.get() {
            self.end_recording(&ledger);
        }
        let notice = match ledger.strategy {
            AnyStrategy::Planned(_) => self.end_planned_cycle(&mut ledger, &mut sizing, &mut usage),
            _ => None,
        };
        let resize = match self.is_frozen() {
            true => None,
            false => sizing.end_cycle(&self.config, usage, &ledger.stats),
        };
        ledger.want_slot(sizing.slot());
        if ledger.stats.spilled_bytes == 0 {
            self.blocks.clear_cache();
        }
        let bookkeeping = self.bookkeeping_bytes(&ledger);
        self.publish_with_routed(&ledger.stats, bookkeeping);
        (resize, notice)
    }

    /// Makes the headers and the tables that the ring needs when it is full.
    fn prepare_for_a_full_ring(&self) {
        let mut ledger = self.ledger.borrow_mut();
        let slot = self.sizing.borrow().slot().max(self.alignment());
        let cycles = ledger.stats.capacity / slot + 1;
        let buffers = self.ring_headers.borrow_mut().prepare_for(cycles);
        if let AnyStrategy::Ring(ring) = &mut ledger.strategy {
            ring.placer.reserve(buffers);
        }
    }
}
