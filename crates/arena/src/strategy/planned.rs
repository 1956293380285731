//! Placing buffers where a plan has them.

use super::{Placement, Strategy, Ticket};
use crate::placer::{Placer, Range};
use crate::plan::Planner;

pub(crate) struct Planned {
    pub(crate) planner: Planner,
    /// The online placer, run alongside. Its offsets only tell `required_bytes`, and its ranges
    /// name the live buffers. An exact replay skips it, and makes up for that if it ends early.
    shadow: Placer,
    /// The highest end that `shadow` gave to the buffers of such a replay.
    replayed_end: usize,
}

impl Planned {
    pub(crate) fn new(planner: Planner) -> Self {
        Self {
            planner,
            shadow: Placer::new(),
            replayed_end: 0,
        }
    }

    pub(crate) fn begin_cycle(&mut self) {
        self.replayed_end = 0;
        self.planner.begin_cycle();
    }

    /// Releases every buffer.
    pub(crate) fn clear(&mut self) {
        self.shadow.clear();
    }

    /// The range and the offsets of each live buffer.
    pub(crate) fn extents(&mut self) -> impl Iterator<Item = (Range, std::ops::Range<usize>)> {
        self.leave_exact_replay();
        self.shadow.ranges().map(|range| {
            let end = self.planner.end_of(range.index());
            (range, end - self.shadow.size(range)..end)
        })
    }

    /// Places `size` bytes if the exact replay has them next.
    #[inline(always)]
    pub(crate) fn replay_take(&mut self, size: usize, capacity: usize) -> Option<Placement> {
        self.planner.replay_take(size, capacity).map(replayed)
    }

    /// Frees a buffer and places `size` bytes, if the exact replay has both next.
    #[inline(always)]
    pub(crate) fn replay_exchange(
        &mut self,
        freed: u32,
        size: usize,
        capacity: usize,
    ) -> Option<Placement> {
        let taken = self.planner.replay_exchange(freed, size, capacity);
        taken.map(replayed)
    }

    #[inline]
    fn leave_exact_replay(&mut self) {
        if self.planner.is_exact() {
            self.replayed_end = self.planner.leave_exact_replay(&mut self.shadow);
        }
    }
}

#[inline(always)]
fn replayed((number, offset): (u32, usize)) -> Placement {
    Placement {
        ticket: Ticket::Replayed(number),
        offset,
        // `required_bytes` has known this cycle since it was planned.
        required: 0,
    }
}

impl Strategy for Planned {
    fn place(&mut self, size: usize, capacity: usize) -> Option<Placement> {
        self.leave_exact_replay();
        self.shadow.top().checked_add(size)?;
        self.reserve()?;
        let buffer = self.planner.place(size, capacity)?;
        let range = self.shadow.place(size, usize::MAX);
        let range = range.expect("there is room at the top and in the table");
        self.planner.keep(range.index(), buffer);
        Some(Placement {
            ticket: Ticket::Placed(range),
            offset: buffer.offset,
            required: (self.shadow.offset(range) + size).max(self.replayed_end),
        })
    }

    fn release(&mut self, ticket: Ticket, _: usize) -> Option<Range> {
        let range = match ticket {
            Ticket::Placed(range) => range,
            Ticket::Replayed(number) if !self.planner.replay_free(number) => {
                self.leave_exact_replay();
                self.planner.range_of(number)
            }
            _ => return None,
        };
        self.shadow.release(range);
        self.planner.release(range.index());
        Some(range)
    }

    #[inline]
    fn reserve(&mut self) -> Option<()> {
        self.shadow.reserve_one()?;
        self.planner.reserve_one(self.shadow.indices())
    }

    fn reserve_for(&mut self, buffers: usize) -> Option<()> {
        self.shadow.reserve_resident(buffers)?;
        let keys = self.shadow.most_indices();
        self.planner.reserve_for(buffers, keys)
    }

    fn buffers_to_keep(&mut self) -> impl Iterator<Item = (Range, usize)> {
        self.extents().map(|(range, extent)| (range, extent.end))
    }

    fn top(&self) -> usize {
        self.planner.high_water()
    }

    fn trim(&mut self) {
        self.shadow = Placer::new();
    }

    fn table_bytes(&self) -> usize {
        self.shadow.table_bytes() + self.planner.table_bytes()
    }
}
