//! Placing each buffer as it comes.

use super::{Placement, Strategy, Ticket};
use crate::placer::{Placer, Range};

pub(crate) struct Online {
    pub(crate) placer: Placer,
}

impl Online {
    pub(crate) fn new() -> Self {
        Self {
            placer: Placer::new(),
        }
    }
}

impl Strategy for Online {
    #[inline(always)]
    fn place(&mut self, size: usize, capacity: usize) -> Option<Placement> {
        let range = self.placer.place(size, capacity)?;
        let offset = self.placer.offset(range);
        Some(Placement {
            ticket: Ticket::Placed(range),
            offset,
            required: offset + size,
        })
    }

    fn release(&mut self, ticket: Ticket, _: usize) -> Option<Range> {
        let Ticket::Placed(range) = ticket else {
            return None;
        };
        self.placer.release(range);
        Some(range)
    }

    fn reserve(&mut self) -> Option<()> {
        self.placer.reserve_one()
    }

    fn reserve_for(&mut self, buffers: usize) -> Option<()> {
        self.placer.reserve_resident(buffers)
    }

    fn buffers_to_keep(&mut self) -> impl Iterator<Item = (Range, usize)> {
        let end = |range| self.placer.offset(range) + self.placer.size(range);
        self.placer.ranges().map(move |range| (range, end(range)))
    }

    fn top(&self) -> usize {
        self.placer.top()
    }

    fn trim(&mut self) {
        self.placer = Placer::new();
    }

    #[inline]
    fn table_bytes(&self) -> usize {
        self.placer.table_bytes()
    }
}
