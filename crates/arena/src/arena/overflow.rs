//! Requests that do not go to the block: they spill, wait, fail, or fall back to the heap.

use std::time::{Duration, Instant};

use super::Arena;
use crate::config::Kind;
use crate::placement::ledger::Grant;
use crate::raw::Request;
use crate::sync::Arc;
use crate::{Result, Spill, events};

impl Arena {
    #[cold]
    pub(super) fn overflow(&self, request: &Request<'_>, size: usize) -> Result<Grant> {
        let grant = match self.config.spill {
            // Not rounded up, so that a sanitizer sees an overrun of one byte.
            _ if self.debug.spills_everything => return self.spill(request, size, request.bytes),
            Spill::External | Spill::Reallocate => return self.spill(request, size, size),
            Spill::Fail => None,
            Spill::Wait(limit) => self.wait(size, limit),
        };
        grant.ok_or_else(|| events::full(self, request, size))
    }

    /// Takes `bytes` of their own for a request that counts as `size`.
    fn spill(&self, request: &Request<'_>, size: usize, bytes: usize) -> Result<Grant> {
        if bytes > self.room() {
            let needed = self.ledger.borrow().stats.live_bytes.saturating_add(size);
            self.sizing.borrow_mut().hit_limit |= self.config.capped(needed) == needed;
            if let Some(planner) = &mut self.ledger.borrow_mut().planner {
                planner.was_refused = true;
            }
            return Err(events::over_limit(self, request, size));
        }
        let unavailable = |cause| events::unavailable(request, self.config.memory, cause);
        let block = Arc::new(self.new_block(bytes, None).map_err(unavailable)?);
        // Before the ledger knows of it, so that a subscriber's panic strands nothing.
        events::spill(self, request);
        self.release_parked();
        let grant = self.ledger.borrow_mut().spill(&block, size);
        self.publish();
        grant.ok_or_else(|| self.refusal(request))
    }

    fn wait(&self, size: usize, limit: Duration) -> Option<Grant> {
        if size > self.capacity() {
            return None;
        }
        let start = Instant::now();
        loop {
            // A delivery since the last look has left its wake-up token, so none is missed.
            let left = limit.saturating_sub(start.elapsed());
            self.parker.park_timeout(left);
            self.collect_mail();
            let grant = self.ledger.borrow_mut().place(size);
            if grant.is_some() || left.is_zero() {
                return grant;
            }
        }
    }

    /// Counts a result that is about to reach the heap unasked, or refuses it.
    pub(crate) fn admit_heap_fallback(&self, request: &Request<'_>) -> Result<()> {
        if self.kind == Kind::Bypass {
            return Ok(());
        }
        let cycles = self.ledger.borrow().stats.cycles;
        if let Some(warm_up) = self.config.forbid_heap_after
            && cycles >= warm_up
        {
            return Err(events::forbidden_heap(self, request, warm_up));
        }
        self.ledger.borrow_mut().stats.heap_fallbacks += 1;
        self.watch_fallback(request);
        let is_new = self.reported_fallbacks.borrow_mut().insert(request.caller);
        if is_new {
            events::heap_fallback(self, request);
        }
        Ok(())
    }

    /// Counts the copy that a write has made in `outer`, whose cycle began before this one.
    pub(crate) fn note_outer_copy(&self, outer: &Self, request: &Request<'_>) {
        if self.kind == Kind::Bypass {
            return;
        }
        self.ledger.borrow_mut().stats.outer_copies += 1;
        let is_new = self.reported_copies.borrow_mut().insert(request.caller);
        if is_new {
            events::outer_copy(self, outer, request);
        }
    }
}
