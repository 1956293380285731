//! Results that go elsewhere unasked while a scope is open: to the heap, or to an outer scope.

use super::Arena;
use crate::config::WorkspaceKind;
use crate::raw::Request;
use crate::{Result, events, messages};

impl Arena {
    /// Counts a result that is about to reach the heap unasked, or refuses it.
    pub(crate) fn admit_heap_fallback(&self, request: &Request<'_>) -> Result<()> {
        if self.kind == WorkspaceKind::Bypass {
            return Ok(());
        }
        if self.is_frozen() {
            return Err(messages::frozen_heap(self, request));
        }
        let cycles = self.ledger.borrow().stats.cycles;
        if let Some(warm_up) = self.config.forbid_heap_after
            && cycles >= warm_up
        {
            return Err(messages::forbidden_heap(self, request, warm_up));
        }
        self.ledger.borrow_mut().stats.heap_fallbacks += 1;
        self.record_fallback(request);
        let is_new = self.reported_fallbacks.borrow_mut().insert(request.caller);
        if is_new {
            events::heap_fallback(self, request);
        }
        Ok(())
    }

    /// Counts the copy that a write has made in `outer`, whose cycle began before this one.
    pub(crate) fn note_outer_copy(&self, outer: &Self, request: &Request<'_>) {
        if self.kind == WorkspaceKind::Bypass {
            return;
        }
        self.ledger.borrow_mut().stats.outer_copies += 1;
        let is_new = !self.is_frozen() && self.reported_copies.borrow_mut().insert(request.caller);
        if is_new {
            events::outer_copy(self, outer, request);
        }
    }
}
