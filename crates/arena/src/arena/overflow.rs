//! Requests that do not fit the block: they spill, wait or fail.

use std::time::{Duration, Instant};

use super::Arena;
use crate::ledger::Grant;
use crate::raw::Request;
use crate::{Error, Result, Spill, events, messages};

impl Arena {
    #[cold]
    pub(super) fn overflow(&self, request: &Request<'_>, size: usize) -> Result<Grant> {
        if self.is_frozen() {
            return Err(messages::frozen_full(self, request));
        }
        if self.take_back_from_routing(size)
            && let Some(grant) = self.ledger.borrow_mut().place(size)
        {
            return Ok(grant);
        }
        let grant = match self.config.spill {
            // Not rounded up, so that a sanitizer sees an overrun of one byte.
            _ if self.debug.spills_everything => return self.spill(request, size, request.bytes),
            Spill::External | Spill::Reallocate => return self.spill(request, size, size),
            Spill::Fail => None,
            Spill::Wait(limit) => self.wait(size, limit),
        };
        grant.ok_or_else(|| {
            let has_tables = size > self.capacity() || self.ledger.borrow_mut().reserve().is_some();
            match has_tables {
                true => messages::full(self, request, size),
                false => messages::no_bookkeeping(self, request.op, super::HEADER.size()),
            }
        })
    }

    /// Takes `bytes` of their own for a request that counts as `size`.
    fn spill(&self, request: &Request<'_>, size: usize, bytes: usize) -> Result<Grant> {
        if !self.make_room(bytes) {
            return Err(self.refuse_over_limit(request, size));
        }
        let spill = self.blocks.spill(bytes);
        let spill = spill.map_err(|cause| messages::no_spill(self, request, cause))?;
        self.poison_new(&spill);
        // Before the ledger knows of it, so that a subscriber's panic strands nothing.
        events::spill(self, request);
        self.release_parked();
        let grant = self.ledger.borrow_mut().place_spill(spill, size);
        self.publish();
        grant.map_err(|_| messages::no_bookkeeping(self, request.op, super::HEADER.size()))
    }

    /// Frees what it can until the limit has room for `bytes`, and says whether it has.
    fn make_room(&self, bytes: usize) -> bool {
        if self.config.limit.is_none() {
            return true;
        }
        self.drop_retired();
        if let missing @ 1.. = bytes.saturating_sub(self.blocks.room()) {
            self.give_up_unused_block(missing);
        }
        bytes <= self.blocks.room()
    }

    fn refuse_over_limit(&self, request: &Request<'_>, size: usize) -> Error {
        let needed = self.ledger.borrow().stats.live_bytes.saturating_add(size);
        self.sizing.borrow_mut().hit_limit |= self.config.capped(needed) == needed;
        if let Some(planner) = self.ledger.borrow_mut().planner() {
            planner.was_refused = true;
        }
        messages::over_limit(self, request, size)
    }

    fn wait(&self, size: usize, limit: Duration) -> Option<Grant> {
        if size > self.capacity() {
            return None;
        }
        self.note_wait();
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
}
