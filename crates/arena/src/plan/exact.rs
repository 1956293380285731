//! The fast path through a cycle that repeats a plan exactly.
//!
//! The plan that a cycle last repeated is tried for the next. Each allocation and each free is compared
//! with its next event, and nothing else is kept. At the first difference, the events so far are
//! run through the general replay, which carries on as if it had been at work from the start.

use super::{Event, Plan, Planner};
use crate::placer::{Placer, Range};
use crate::table;

#[derive(Default)]
pub(super) struct ExactReplay {
    /// The plan to try in the next cycle.
    next: Option<usize>,
    /// The plan that has foreseen all of the open cycle, while the general replay knows none of it.
    plan: Option<usize>,
    time: usize,
    buffers: usize,
    /// Once the exact replay has ended, the range of each buffer that it placed.
    ranges: Vec<Range>,
}

impl ExactReplay {
    /// It has its memory ahead, so that the first cycle to differ need not allocate.
    pub(super) fn with_room_for(plans: &[Plan]) -> Self {
        let buffers = plans.iter().map(|plan| plan.cycle.buffers());
        Self {
            ranges: Vec::with_capacity(buffers.fold(0, usize::max)),
            ..Self::default()
        }
    }

    pub(super) fn prefault(&mut self) -> Option<()> {
        table::reserve_resident(&mut self.ranges, 0)
    }

    pub(super) fn table_bytes(&self) -> usize {
        table::bytes(&self.ranges)
    }

    pub(super) fn begin(&mut self) {
        (self.plan, self.time, self.buffers) = (self.next, 0, 0);
        self.ranges.clear();
    }

    /// The replayed plan, and its events so far.
    pub(super) fn progress<'p>(&self, plans: &'p [Plan]) -> Option<(&'p Plan, &'p [Event])> {
        let plan = &plans[self.plan?];
        Some((plan, &plan.cycle.events()[..self.time]))
    }

    /// The replayed plan, if it has `event` next.
    #[inline(always)]
    fn foresees<'p>(&self, plans: &'p [Plan], event: Event) -> Option<&'p Plan> {
        let plan = plans.get(self.plan?)?;
        (plan.cycle.event(self.time)? == event).then_some(plan)
    }
}

impl Planner {
    #[inline]
    pub(crate) fn is_exact(&self) -> bool {
        self.exact.plan.is_some()
    }

    /// The number and offset of the next buffer, if the replayed plan has it end within `limit`.
    #[inline(always)]
    pub(crate) fn replay_take(&mut self, size: usize, limit: usize) -> Option<(u32, usize)> {
        let plan = self.exact.foresees(&self.plans, Event::Take(size))?;
        let number = u32::try_from(self.exact.buffers).ok()?;
        let offset = *plan.offsets.get(self.exact.buffers)?;
        if offset + size > limit {
            return None;
        }
        self.exact.time += 1;
        self.exact.buffers += 1;
        Some((number, offset))
    }

    /// Whether the replayed plan frees the buffer of this number next.
    #[inline(always)]
    pub(crate) fn replay_free(&mut self, number: u32) -> bool {
        let event = Event::Free(number as usize);
        // A branch, since rustc 1.95 miscompiles adding this test's result to the time.
        if self.exact.foresees(&self.plans, event).is_none() {
            return false;
        }
        self.exact.time += 1;
        true
    }

    /// A free and then a take, if the replayed plan has both next.
    #[inline(always)]
    pub(crate) fn replay_exchange(
        &mut self,
        freed: u32,
        size: usize,
        limit: usize,
    ) -> Option<(u32, usize)> {
        if !self.replay_free(freed) {
            return None;
        }
        let taken = self.replay_take(size, limit);
        if taken.is_none() {
            self.exact.time -= 1;
        }
        taken
    }

    /// Ends the exact replay, and shows its events to the general replay and to `placer`, which numbers the
    /// live buffers. Returns the highest end that `placer` gave.
    #[cold]
    pub(crate) fn leave_exact_replay(&mut self, placer: &mut Placer) -> usize {
        let Some((plan, events)) = self.exact.progress(&self.plans) else {
            return 0;
        };
        self.exact.plan = None;
        let (ranges, mut end) = (&mut self.exact.ranges, 0);
        for &event in events {
            match event {
                Event::Take(size) => {
                    let range = placer.place(size, usize::MAX);
                    let range = range.expect("it has placed this cycle before");
                    let offset = plan.offsets[ranges.len()];
                    let buffer = self.general.place_at(&self.plans, size, offset);
                    self.general.keep(range.index(), buffer);
                    ranges.push(range);
                    end = end.max(placer.offset(range) + size);
                }
                Event::Free(number) => {
                    placer.release(ranges[number]);
                    self.general.release(&self.plans, ranges[number].index());
                }
            }
        }
        end
    }

    /// The range of a buffer that was placed by an exact replay which has ended.
    pub(crate) fn range_of(&self, number: u32) -> Range {
        self.exact.ranges[number as usize]
    }

    /// Tells the general replay of a cycle that was exact to its end, or else picks the next plan to try.
    pub(super) fn end_exact_replay(&mut self) {
        let Some((plan, events)) = self.exact.progress(&self.plans) else {
            self.exact.next = self.general.repeated(&self.plans).or(self.exact.next);
            return;
        };
        self.exact.plan = None;
        let peak = plan.cycle.peak_until(events.len());
        self.general.adopt(events, self.exact.buffers, peak);
    }
}
