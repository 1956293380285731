//! Follows the plans through a cycle, and hands over to an online placer when none is left.
//!
//! A plan stays a candidate only while it has foreseen every allocation and every free, in order,
//! and each buffer lies within the room that it gave. The live buffers are then a state of that
//! plan, which was checked for overlaps, so its next offset is free.

use super::{Event, Plan};
use crate::placer::{Placer, Range};
use crate::table;

/// No workspace records a longer cycle.
pub(super) const MOST_BUFFERS: usize = 1 << 16;

/// Where a live buffer lies.
#[derive(Clone, Copy)]
pub(crate) struct LiveBuffer {
    pub(crate) offset: usize,
    pub(super) size: usize,
    number: usize,
    /// Its range in the online placer, once that has taken over.
    range: Option<Range>,
}

pub(super) struct GeneralReplay {
    /// The open cycle, or else the latest.
    log: Vec<Event>,
    /// A bit for each plan that has foreseen the whole log.
    candidates: u32,
    /// A bit for each plan that gave some buffer more room than it took.
    loose: u32,
    pub(super) live: Vec<Option<LiveBuffer>>,
    live_bytes: usize,
    online: Placer,
    /// Room to sort the live buffers' offsets and keys.
    sorted: Vec<(usize, usize)>,
    /// The longest cycle that is recorded.
    pub(super) most_buffers: usize,
    pub(super) is_online: bool,
    pub(super) buffers: usize,
    pub(super) peak: usize,
    pub(super) high_water: usize,
}

impl GeneralReplay {
    pub(super) fn new(most_buffers: usize) -> Self {
        Self {
            most_buffers,
            log: Vec::new(),
            candidates: 0,
            loose: 0,
            live: Vec::new(),
            live_bytes: 0,
            online: Placer::new(),
            sorted: Vec::new(),
            is_online: false,
            buffers: 0,
            peak: 0,
            high_water: 0,
        }
    }

    pub(super) fn begin(&mut self, plans: usize) {
        if self.live_bytes > 0 {
            self.live.clear();
        }
        self.log.clear();
        (self.candidates, self.loose, self.is_online) = ((1 << plans) - 1, 0, false);
        (self.buffers, self.live_bytes, self.peak, self.high_water) = (0, 0, 0, 0);
    }

    /// The events so far, unless there were too many.
    pub(super) fn log(&self) -> Option<&[Event]> {
        (self.buffers <= self.most_buffers).then_some(&self.log)
    }

    #[inline]
    pub(super) fn place(
        &mut self,
        plans: &[Plan],
        size: usize,
        limit: usize,
    ) -> Option<LiveBuffer> {
        if let Some(offset) = self.next_offset(plans, size) {
            return (offset + size <= limit).then(|| self.place_at(plans, size, offset));
        }
        if !self.is_online {
            self.go_online();
        }
        let range = self.online.place(size, limit)?;
        Some(self.count(size, self.online.offset(range), Some(range)))
    }

    /// Takes an offset that some candidate offers next.
    #[inline]
    pub(super) fn place_at(&mut self, plans: &[Plan], size: usize, offset: usize) -> LiveBuffer {
        let number = self.buffers;
        self.retain(plans, Event::Take(size), |plan| {
            plan.offsets[number] == offset
        });
        self.count(size, offset, None)
    }

    #[inline]
    fn count(&mut self, size: usize, offset: usize, range: Option<Range>) -> LiveBuffer {
        let number = self.buffers;
        self.buffers += 1;
        self.note(Event::Take(size));
        self.live_bytes += size;
        self.peak = self.peak.max(self.live_bytes);
        self.high_water = self.high_water.max(offset + size);
        LiveBuffer {
            offset,
            size,
            number,
            range,
        }
    }

    /// Takes in a whole cycle that was replayed exactly.
    pub(super) fn adopt(&mut self, events: &[Event], buffers: usize, peak: usize) {
        self.log.extend_from_slice(events);
        (self.buffers, self.peak) = (buffers, peak);
    }

    /// A plan whose own cycle the latest has repeated exactly.
    pub(super) fn repeated(&self, plans: &[Plan]) -> Option<usize> {
        bits(self.candidates & !self.loose)
            .find(|&index| plans[index].cycle.events().len() == self.log.len())
    }

    #[inline]
    pub(super) fn keep(&mut self, key: usize, buffer: LiveBuffer) {
        if self.live.len() <= key {
            self.live.resize(key + 1, None);
        }
        self.live[key] = Some(buffer);
    }

    #[inline]
    pub(super) fn release(&mut self, plans: &[Plan], key: usize) {
        let buffer = self.live[key].take().expect("every live buffer was kept");
        self.live_bytes -= buffer.size;
        if let Some(range) = buffer.range {
            self.online.release(range);
        }
        self.retain(plans, Event::Free(buffer.number), |_| true);
        self.note(Event::Free(buffer.number));
    }

    /// Where a candidate puts `size` bytes next. A recorded cycle keeps to its own plan, and any
    /// other follows the tightest.
    #[inline]
    fn next_offset(&self, plans: &[Plan], size: usize) -> Option<usize> {
        let offer = |index: usize| match plans[index].cycle.event(self.log.len())? {
            Event::Take(room) if size <= room => {
                let is_loose = self.loose & (1 << index) != 0;
                Some((room, is_loose, plans[index].offsets[self.buffers]))
            }
            _ => None,
        };
        let (_, _, offset) = bits(self.candidates).filter_map(offer).min()?;
        Some(offset)
    }

    /// Keeps the candidates that admit `event` next, and agree otherwise.
    #[inline]
    fn retain(&mut self, plans: &[Plan], event: Event, agrees: impl Fn(&Plan) -> bool) {
        for index in bits(self.candidates) {
            let plan = &plans[index];
            match plan.cycle.event(self.log.len()) {
                Some(own) if own.admits(event) && agrees(plan) => {
                    self.loose |= u32::from(own != event) << index;
                }
                _ => self.candidates &= !(1 << index),
            }
        }
    }

    #[inline]
    fn note(&mut self, event: Event) {
        if self.buffers <= self.most_buffers {
            self.log.push(event);
        }
    }

    /// Rebuilds the online placer from the live buffers, for the rest of the cycle.
    #[cold]
    fn go_online(&mut self) {
        (self.candidates, self.is_online) = (0, true);
        let live = self.live.iter().enumerate();
        self.sorted.clear();
        self.sorted
            .extend(live.filter_map(|(key, buffer)| Some((buffer.as_ref()?.offset, key))));
        self.sorted.sort_unstable();
        self.online.clear();
        for &(offset, key) in &self.sorted {
            if let Some(buffer) = &mut self.live[key] {
                buffer.range = Some(self.online.place_above_all(offset, buffer.size));
            }
        }
    }

    /// Makes room ahead, so that the first cycle to leave a plan need not allocate either.
    pub(super) fn reserve(&mut self) {
        let most_live = self.live.len();
        self.sorted.reserve(most_live);
        self.online.reserve(most_live);
        self.live.reserve(most_live);
        self.log.reserve(self.log.len());
    }

    /// Makes resident room for this many live buffers, whose keys are below `keys`, and for the log
    /// of a cycle of `logged` buffers.
    pub(super) fn reserve_for(&mut self, buffers: usize, keys: usize, logged: usize) -> Option<()> {
        table::reserve_resident(&mut self.live, keys)?;
        table::reserve_resident(&mut self.sorted, buffers)?;
        table::reserve_resident(&mut self.log, 2 * self.most_buffers.min(logged))?;
        self.online.reserve_resident(buffers)
    }

    /// Makes room for one more buffer, whose key is below `keys`, and for the end of every live one.
    #[inline]
    pub(super) fn reserve_one(&mut self, keys: usize) -> Option<()> {
        table::reserve(&mut self.live, keys)?;
        table::reserve(&mut self.log, 2 * self.most_buffers.min(self.buffers + 1))?;
        self.online.reserve_one()
    }

    pub(super) fn table_bytes(&self) -> usize {
        let tables = table::bytes(&self.log) + table::bytes(&self.live);
        tables + table::bytes(&self.sorted) + self.online.table_bytes()
    }

    /// Frees what a larger cycle than the latest grew. No cycle may be open.
    pub(super) fn shrink(&mut self) {
        (self.live, self.sorted, self.online) = (Vec::new(), Vec::new(), Placer::new());
        self.log.shrink_to_fit();
    }
}

#[inline]
fn bits(mut set: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (set != 0).then(|| set.trailing_zeros() as usize)?;
        set &= set - 1;
        Some(lowest)
    })
}
