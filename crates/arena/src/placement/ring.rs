//! How a ring uses the placer.
//!
//! Best fit alone lets a short batch shift its successors, until the ring holds one batch fewer
//! than it was sized for. So each cycle starts in a free slot, a multiple of the largest cycle so
//! far, and fills it from the front. A slot is only a preference: its unused end is free again
//! when the cycle ends, and a request that finds no slot goes wherever it fits.

use crate::placement::placer::{Placer, Range};

#[derive(Default)]
pub(crate) struct Slots {
    /// The size of the slot that the cycle's first buffer will look for, or zero.
    pub(crate) wanted: usize,
    /// The unused end of the cycle's slot.
    rest: Option<Range>,
}

impl Slots {
    pub(crate) fn place(
        &mut self,
        placer: &mut Placer,
        size: usize,
        capacity: usize,
    ) -> Option<Range> {
        if size <= self.wanted {
            self.rest = placer.place_slot(self.wanted, capacity);
        }
        let range = match self.rest.take() {
            Some(rest) if placer.size(rest) >= size => {
                self.rest = placer.split(rest, size);
                rest
            }
            too_small => {
                too_small.into_iter().for_each(|rest| placer.release(rest));
                placer.place(size, capacity)?
            }
        };
        self.wanted = 0;
        Some(range)
    }

    pub(crate) fn end_cycle(&mut self, placer: &mut Placer) {
        if let Some(rest) = self.rest.take() {
            placer.release(rest);
        }
    }
}
