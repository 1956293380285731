//! The ledger's inlined operations, for a scope's buffers in the block. Each gives the offsets and
//! counters that [`Ledger::place`] and [`Ledger::release`] would.

use std::ptr::NonNull;

use super::Ledger;
use crate::placer::Range;
use crate::strategy::{AnyStrategy, Strategy, Ticket};

impl Ledger {
    /// Grants `size` bytes, if that takes only the online placer or only an exact replay.
    #[inline(always)]
    pub(crate) fn place_fast(&mut self, size: usize) -> Option<(NonNull<u8>, Ticket)> {
        let placement = match &mut self.strategy {
            AnyStrategy::Online(online) => online.place(size, self.stats.capacity),
            AnyStrategy::Planned(planned) => planned.replay_take(size, self.stats.capacity),
            AnyStrategy::Ring(_) => None,
        }?;
        Some((self.grant(&placement, size), placement.ticket))
    }

    #[inline(always)]
    pub(crate) fn release_fast(&mut self, ticket: Ticket, size: usize) {
        match (&mut self.strategy, ticket) {
            (AnyStrategy::Online(online), Ticket::Placed(range)) if self.outside.len() == 0 => {
                online.placer.release(range);
            }
            (AnyStrategy::Planned(planned), Ticket::Replayed(number)) => {
                if !planned.planner.replay_free(number) {
                    return self.release(ticket, size);
                }
            }
            _ => return self.release(ticket, size),
        }
        self.stats.live_bytes -= size;
    }

    /// Lets the range of `size` freed bytes stand for as many new ones, if releasing it and
    /// placing those would come to the same.
    #[inline(always)]
    pub(crate) fn renew(&mut self, range: Range, size: usize) -> bool {
        let AnyStrategy::Online(online) = &self.strategy else {
            return false;
        };
        let is_same = self.outside.len() == 0 && online.placer.would_retake(range);
        if is_same {
            self.cycle.sum = self.cycle.sum.saturating_add(size);
        }
        is_same
    }

    /// Releases the buffer of this number and `freed` bytes, and grants `size` new ones, if an
    /// exact replay has both next.
    #[inline(always)]
    pub(crate) fn exchange(
        &mut self,
        number: u32,
        freed: usize,
        size: usize,
    ) -> Option<(NonNull<u8>, Ticket)> {
        let AnyStrategy::Planned(planned) = &mut self.strategy else {
            return None;
        };
        let placement = planned.replay_exchange(number, size, self.stats.capacity)?;
        self.stats.live_bytes -= freed;
        Some((self.grant(&placement, size), placement.ticket))
    }
}
