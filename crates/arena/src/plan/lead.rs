//! The short way through a cycle that repeats a plan exactly.
//!
//! The plan that a cycle last repeated leads the next. Each allocation and each free is compared
//! with its next event, and nothing else is kept. At the first difference, the events so far are
//! run through the full replay, which carries on as if it had been at work from the start.

use super::{Event, Plan, Planner};
use crate::placement::placer::{Placer, Range};

#[derive(Default)]
pub(super) struct Lead {
    /// The plan that leads the next cycle.
    next: Option<usize>,
    /// The plan that has foreseen all of the open cycle, while the full replay knows none of it.
    plan: Option<usize>,
    time: usize,
    buffers: usize,
    /// Once the lead has ended, the range of each buffer that it placed.
    ranges: Vec<Range>,
}

impl Lead {
    /// It has its memory ahead, so that the first cycle to differ need not allocate.
    pub(super) fn with_room_for(plans: &[Plan]) -> Self {
        let buffers = plans.iter().map(|plan| plan.cycle.buffers());
        Self {
            ranges: Vec::with_capacity(buffers.fold(0, usize::max)),
            ..Self::default()
        }
    }

    pub(super) fn begin(&mut self) {
        (self.plan, self.time, self.buffers) = (self.next, 0, 0);
        self.ranges.clear();
    }

    /// The leading plan, and its events so far.
    pub(super) fn progress<'p>(&self, plans: &'p [Plan]) -> Option<(&'p Plan, &'p [Event])> {
        let plan = &plans[self.plan?];
        Some((plan, &plan.cycle.events()[..self.time]))
    }

    /// The leading plan, if it has `event` next.
    #[inline(always)]
    fn foresees<'p>(&self, plans: &'p [Plan], event: Event) -> Option<&'p Plan> {
        let plan = plans.get(self.plan?)?;
        (plan.cycle.event(self.time)? == event).then_some(plan)
    }
}

impl Planner {
    #[inline]
    pub(crate) fn is_led(&self) -> bool {
        self.lead.plan.is_some()
    }

    /// The number and offset of the next buffer, if the leading plan has it end within `limit`.
    #[inline(always)]
    pub(crate) fn follow_take(&mut self, size: usize, limit: usize) -> Option<(u16, usize)> {
        let plan = self.lead.foresees(&self.plans, Event::Take(size))?;
        let number = u16::try_from(self.lead.buffers).ok()?;
        let offset = *plan.offsets.get(self.lead.buffers)?;
        if offset + size > limit {
            return None;
        }
        self.lead.time += 1;
        self.lead.buffers += 1;
        Some((number, offset))
    }

    /// Whether the leading plan frees the buffer of this number next.
    #[inline(always)]
    pub(crate) fn follow_free(&mut self, number: u16) -> bool {
        let event = Event::Free(number.into());
        // A branch, since rustc 1.95 miscompiles adding this test's result to the time.
        if self.lead.foresees(&self.plans, event).is_none() {
            return false;
        }
        self.lead.time += 1;
        true
    }

    /// A free and then a take, if the leading plan has both next.
    #[inline(always)]
    pub(crate) fn follow_exchange(
        &mut self,
        freed: u16,
        size: usize,
        limit: usize,
    ) -> Option<(u16, usize)> {
        if !self.follow_free(freed) {
            return None;
        }
        let taken = self.follow_take(size, limit);
        if taken.is_none() {
            self.lead.time -= 1;
        }
        taken
    }

    /// Ends the lead, and shows its events to the full replay and to `placer`, which numbers the
    /// live buffers. Returns the highest end that `placer` gave.
    #[cold]
    pub(crate) fn catch_up(&mut self, placer: &mut Placer) -> usize {
        let Some((plan, events)) = self.lead.progress(&self.plans) else {
            return 0;
        };
        self.lead.plan = None;
        let (ranges, mut end) = (&mut self.lead.ranges, 0);
        for &event in events {
            match event {
                Event::Take(size) => {
                    let range = placer.place(size, usize::MAX);
                    let range = range.expect("it has placed this cycle before");
                    let offset = plan.offsets[ranges.len()];
                    let spot = self.replay.place_at(&self.plans, size, offset);
                    self.replay.keep(range.index(), spot);
                    ranges.push(range);
                    end = end.max(placer.offset(range) + size);
                }
                Event::Free(number) => {
                    placer.release(ranges[number]);
                    self.replay.release(&self.plans, ranges[number].index());
                }
            }
        }
        end
    }

    /// The range of a buffer that was placed under a lead which has ended.
    pub(crate) fn range_of(&self, number: u16) -> Range {
        self.lead.ranges[usize::from(number)]
    }

    /// Tells the full replay of a cycle that was led to its end, or else picks the next leader.
    pub(super) fn end_lead(&mut self) {
        let Some((plan, events)) = self.lead.progress(&self.plans) else {
            self.lead.next = self.replay.repeated(&self.plans).or(self.lead.next);
            return;
        };
        self.lead.plan = None;
        let peak = plan.cycle.peak_until(events.len());
        self.replay.adopt(events, self.lead.buffers, peak);
    }
}
