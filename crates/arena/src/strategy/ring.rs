//! Placing buffers that outlive their cycles.
//!
//! Best fit alone lets a short batch shift its successors, until the ring holds one batch fewer
//! than it was sized for. So each cycle starts in a free slot, a multiple of the largest cycle so
//! far, and fills it from the front. A slot is only a preference: its unused end is free again
//! when the cycle ends, and a request that finds no slot goes wherever it fits.

use std::iter;

use super::{Placement, Strategy, Ticket};
use crate::placer::{Placer, Range};

pub(crate) struct Ring {
    pub(crate) placer: Placer,
    /// The size of the slot that the cycle's first buffer will look for, or zero.
    pub(crate) wanted_slot: usize,
    /// The unused end of the cycle's slot.
    rest: Option<Range>,
    live_spilled_bytes: usize,
}

impl Ring {
    pub(crate) fn new() -> Self {
        Self {
            placer: Placer::new(),
            wanted_slot: 0,
            rest: None,
            live_spilled_bytes: 0,
        }
    }

    pub(crate) fn leave_slot(&mut self) {
        if let Some(rest) = self.rest.take() {
            self.placer.release(rest);
        }
    }
}

impl Strategy for Ring {
    #[inline]
    fn place(&mut self, size: usize, capacity: usize) -> Option<Placement> {
        if size <= self.wanted_slot {
            self.rest = self.placer.place_slot(self.wanted_slot, capacity);
        }
        let range = match self.rest {
            Some(rest) if self.placer.size(rest) >= size => {
                self.rest = self.placer.split(rest, size);
                rest
            }
            _ => {
                self.leave_slot();
                self.placer.place(size, capacity)?
            }
        };
        self.wanted_slot = 0;
        let offset = self.placer.offset(range);
        Some(Placement {
            ticket: Ticket::Placed(range),
            offset,
            required: offset + size,
        })
    }

    /// A ring never empties, so holes past its end would draw requests there for ever.
    fn place_spill(&mut self, size: usize) -> Option<Placement> {
        let offset = self.placer.top().checked_add(self.live_spilled_bytes)?;
        let required = offset.checked_add(size)?;
        self.live_spilled_bytes += size;
        Some(Placement {
            ticket: Ticket::RingSpill,
            offset,
            required,
        })
    }

    #[inline]
    fn release(&mut self, ticket: Ticket, size: usize) -> Option<Range> {
        let Ticket::Placed(range) = ticket else {
            self.live_spilled_bytes -= size;
            return None;
        };
        self.placer.release(range);
        Some(range)
    }

    fn reserve(&mut self) -> Option<()> {
        self.placer.reserve_one()
    }

    fn reserve_for(&mut self, buffers: usize) -> Option<()> {
        // The rest of the slot is a range too.
        self.placer.reserve_resident(buffers.checked_add(1)?)
    }

    /// There are none, since each of a ring's buffers holds its own block.
    fn buffers_to_keep(&mut self) -> impl Iterator<Item = (Range, usize)> {
        self.leave_slot();
        iter::empty()
    }

    fn top(&self) -> usize {
        self.placer.top()
    }

    fn trim(&mut self) {
        self.placer = Placer::new();
    }

    fn table_bytes(&self) -> usize {
        self.placer.table_bytes()
    }
}
