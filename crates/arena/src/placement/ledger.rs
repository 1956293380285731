//! A workspace's bytes: its block, its spills, what lies where, and the counters.
//!
//! The ledger is used under a borrow, so it never makes or drops a [`Block`], which would run a
//! source's code. Blocks are passed in, and wait in `retired` to be dropped by the caller.

use std::ptr::NonNull;

use crate::Stats;
use crate::blocks::block::Block;
use crate::config::Kind;
use crate::placement::placer::{Placer, Range};
use crate::placement::ring::Slots;
use crate::placement::sizing::Usage;
use crate::plan::Planner;
use crate::sync::Arc;

/// What a buffer hands in to give its bytes back. The default stands for no bytes.
#[derive(Clone, Copy, Default)]
pub(crate) struct Ticket {
    size: usize,
    range: Option<Range>,
    /// Its number in the leading plan, which a `LED` ticket has in place of a range.
    number: u16,
    /// One byte, so that the usual release tests for all of them at once.
    marks: u8,
}

const SPILLED: u8 = 1;
const PLANNED: u8 = 2;
const WATCHED: u8 = 4;
const LED: u8 = 8;

impl Ticket {
    /// Whether it holds bytes of the block, whose release nobody needs to hear of.
    #[inline]
    pub(crate) fn is_usual(&self) -> bool {
        self.marks & !LED == 0 && self.size > 0
    }

    /// Whether a leading plan placed it.
    #[inline]
    pub(crate) fn is_led(&self) -> bool {
        self.marks == LED
    }
}

/// Bytes granted to a buffer.
pub(crate) struct Grant {
    pub(crate) data: NonNull<u8>,
    pub(crate) ticket: Ticket,
    /// The block or spill, when the buffer must keep it alive itself, as a ring's does.
    pub(crate) block: Option<Arc<Block>>,
}

impl Grant {
    #[inline]
    pub(crate) fn in_block(
        data: NonNull<u8>,
        size: usize,
        range: Range,
        block: Option<Arc<Block>>,
    ) -> Self {
        let ticket = Ticket {
            size,
            range: Some(range),
            ..Ticket::default()
        };
        Self {
            data,
            ticket,
            block,
        }
    }

    /// No bytes, at an aligned address.
    #[inline]
    pub(crate) fn empty(alignment: usize) -> Self {
        Self {
            data: NonNull::dangling().map_addr(|one| one.saturating_add(alignment - 1)),
            ticket: Ticket::default(),
            block: None,
        }
    }
}

pub(crate) struct Ledger {
    pub(crate) stats: Stats,
    /// Under a planner it places nothing, but still tells `required_bytes` and numbers the buffers.
    placer: Placer,
    pub(crate) planner: Option<Box<Planner>>,
    /// Present in a ring.
    slots: Option<Slots>,
    block: Option<Arc<Block>>,
    /// A scoped workspace's live spills by range index, so that forgotten ones can be freed.
    spills: Vec<Option<Arc<Block>>>,
    retired: Vec<Arc<Block>>,
    live_spilled_bytes: usize,
    /// The open cycle's use so far. `stats` takes it in when the cycle ends.
    cycle: Usage,
}

impl Ledger {
    pub(crate) fn new(kind: Kind, planner: Option<Planner>) -> Self {
        Self {
            stats: Stats::default(),
            placer: Placer::new(),
            planner: planner.map(Box::new),
            slots: (kind == Kind::Ring).then(Slots::default),
            block: None,
            spills: Vec::new(),
            retired: Vec::new(),
            live_spilled_bytes: 0,
            cycle: Usage::default(),
        }
    }

    /// Grants `size` bytes of the block, or changes nothing.
    pub(crate) fn place(&mut self, size: usize) -> Option<Grant> {
        if self.planner.is_some() {
            self.catch_up();
            let (range, offset) = self.place_planned(size, self.stats.capacity)?;
            let mut grant = Grant::in_block(self.block.as_ref()?.at(offset), size, range, None);
            grant.ticket.marks = PLANNED;
            self.count(size, self.placer.offset(range) + size);
            return Some(grant);
        }
        let Some(slots) = &mut self.slots else {
            return self.place_usual(size);
        };
        let block = Arc::clone(self.block.as_ref()?);
        let range = slots.place(&mut self.placer, size, block.len())?;
        let offset = self.placer.offset(range);
        self.count(size, offset + size);
        Some(Grant::in_block(block.at(offset), size, range, Some(block)))
    }

    /// The same outside a ring, if it takes only the online placer or only the leading plan.
    #[inline(always)]
    pub(crate) fn place_usual(&mut self, size: usize) -> Option<Grant> {
        let block = self.block.as_ref()?;
        let (offset, end, ticket);
        if let Some(planner) = &mut self.planner {
            let number;
            (number, offset) = planner.follow_take(size, block.len())?;
            // `required_bytes` has known this cycle since it was planned.
            (end, ticket) = (0, (None, number, LED));
        } else {
            let range = self.placer.place(size, block.len())?;
            offset = self.placer.offset(range);
            (end, ticket) = (offset + size, (Some(range), 0, 0));
        }
        let (data, (range, number, marks)) = (block.at(offset), ticket);
        self.count(size, end);
        let ticket = Ticket {
            size,
            range,
            number,
            marks,
        };
        Some(Grant {
            data,
            ticket,
            block: None,
        })
    }

    /// Lets a usual ticket stand for a new buffer of `size` bytes, if releasing it and placing
    /// those would come to the same.
    #[inline(always)]
    pub(crate) fn renew(&mut self, ticket: &Ticket, size: usize) -> bool {
        let is_same = ticket.size == size
            && (ticket.range).is_some_and(|range| self.placer.would_retake(range));
        if is_same {
            self.cycle.sum = self.cycle.sum.saturating_add(size);
        }
        is_same
    }

    /// Releases a led ticket and makes it stand for `size` new bytes, if the leading plan has both
    /// next.
    #[inline(always)]
    pub(crate) fn exchange(&mut self, ticket: &mut Ticket, size: usize) -> Option<NonNull<u8>> {
        let (block, planner) = (self.block.as_ref()?, self.planner.as_mut()?);
        let (number, offset) = planner.follow_exchange(ticket.number, size, block.len())?;
        let data = block.at(offset);
        self.stats.live_bytes -= ticket.size;
        (ticket.size, ticket.number) = (size, number);
        self.count(size, 0);
        Some(data)
    }

    /// Ends the lead of a plan, if one has it, and does the bookkeeping that it saved.
    #[inline]
    fn catch_up(&mut self) {
        if let Some(planner) = &mut self.planner
            && planner.is_led()
        {
            let end = planner.catch_up(&mut self.placer);
            self.cycle.required = self.cycle.required.max(end);
        }
    }

    /// The range that stands for the buffer, and the offset that the planner gave it.
    #[inline]
    fn place_planned(&mut self, size: usize, limit: usize) -> Option<(Range, usize)> {
        let planner = self.planner.as_mut()?;
        self.placer.top().checked_add(size)?;
        let spot = planner.place(size, limit)?;
        let range = self.placer.place(size, usize::MAX);
        let range = range.expect("there is room at the top");
        planner.keep(range.index(), spot);
        Some((range, spot.offset))
    }

    /// Grants a whole separate block, which counts as `size` bytes, unless the offsets overflow.
    pub(crate) fn spill(&mut self, spill: &Arc<Block>, size: usize) -> Option<Grant> {
        self.catch_up();
        let (range, end, kept) = if self.slots.is_some() {
            // A ring never empties, so holes past its end would draw requests there for ever.
            let end = self.placer.top().checked_add(self.live_spilled_bytes)?;
            (None, end.checked_add(size)?, Some(Arc::clone(spill)))
        } else {
            // The spill holds the range that it would have in a larger block, so that later
            // choices, and with them `required_bytes`, do not depend on the capacity.
            let range = match self.planner {
                Some(_) => self.place_planned(size, usize::MAX)?.0,
                None => self.placer.place(size, usize::MAX)?,
            };
            if self.spills.len() <= range.index() {
                self.spills.resize(range.index() + 1, None);
            }
            self.spills[range.index()] = Some(Arc::clone(spill));
            (Some(range), self.placer.offset(range) + size, None)
        };
        self.count(size, end);
        self.live_spilled_bytes += size;
        self.stats.spills += 1;
        self.stats.spilled_bytes = self.stats.spilled_bytes.saturating_add(size);
        let ticket = Ticket {
            size,
            range,
            number: 0,
            marks: SPILLED | if self.planner.is_some() { PLANNED } else { 0 },
        };
        Some(Grant {
            data: spill.at(0),
            ticket,
            block: kept,
        })
    }

    #[inline]
    fn count(&mut self, size: usize, end: usize) {
        let stats = &mut self.stats;
        stats.live_bytes += size;
        stats.peak_live_bytes = stats.peak_live_bytes.max(stats.live_bytes);
        // A ring's spills hold no range, so there the live bytes can exceed every end.
        self.cycle.required = self.cycle.required.max(end).max(stats.live_bytes);
        self.cycle.sum = self.cycle.sum.saturating_add(size);
    }

    /// Takes bytes back, and says whether they were a spill, which is now retired, or watched.
    #[inline(always)]
    pub(crate) fn release(&mut self, ticket: &Ticket) -> bool {
        self.stats.live_bytes -= ticket.size;
        match (ticket.marks, ticket.range, &mut self.planner) {
            (0, Some(range), _) => self.placer.release(range),
            (LED, _, Some(planner)) => {
                if !planner.follow_free(ticket.number) {
                    self.release_marked(ticket);
                }
            }
            _ => return ticket.marks != 0 && self.release_marked(ticket),
        }
        false
    }

    #[inline(never)]
    fn release_marked(&mut self, ticket: &Ticket) -> bool {
        self.catch_up();
        let range = match &self.planner {
            Some(planner) if ticket.is_led() => Some(planner.range_of(ticket.number)),
            _ => ticket.range,
        };
        if let Some(range) = range {
            self.placer.release(range);
            if let Some(planner) = &mut self.planner {
                planner.release(range.index());
            }
        }
        if ticket.marks & SPILLED != 0 {
            self.retire_spill(ticket);
        }
        ticket.marks != PLANNED
    }

    #[cold]
    fn retire_spill(&mut self, ticket: &Ticket) {
        self.live_spilled_bytes -= ticket.size;
        if let Some(range) = ticket.range {
            self.retired.extend(self.spills[range.index()].take());
        }
    }

    /// Marks a ticket so that its release is told. Returns its offset, which a ring's spill lacks,
    /// and whether it is a spill.
    pub(crate) fn watch(&self, ticket: &mut Ticket) -> (Option<usize>, bool) {
        ticket.marks |= WATCHED;
        let offset = ticket.range.and_then(|range| match &self.planner {
            Some(planner) => planner.offset(range.index()),
            None => Some(self.placer.offset(range)),
        });
        (offset, ticket.marks & SPILLED != 0)
    }

    pub(crate) fn pop_retired(&mut self) -> Option<Arc<Block>> {
        self.retired.pop()
    }

    pub(crate) fn reserve(&mut self, buffers: usize) {
        self.placer.reserve(buffers);
    }

    pub(crate) fn block(&self) -> Option<&Block> {
        self.block.as_deref()
    }

    /// An offset that no live buffer ends above. For a spill it may lie past the block.
    pub(crate) fn top(&self) -> usize {
        match &self.planner {
            Some(planner) if self.stats.live_bytes > 0 => planner.high_water(),
            _ => self.placer.top(),
        }
    }

    #[inline]
    pub(crate) fn snapshot(&self) -> Stats {
        Stats {
            required_bytes: self.stats.required_bytes.max(self.cycle.required),
            cycle_bytes: self.stats.cycle_bytes.max(self.cycle.sum),
            ..self.stats
        }
    }

    pub(crate) fn begin_cycle(&mut self) {
        self.stats.spilled_bytes = 0;
        if let Some(planner) = &mut self.planner {
            planner.begin_cycle();
        }
    }

    /// Reclaims what was forgotten, except in a ring, whose live buffers may be leases.
    pub(crate) fn end_cycle(&mut self) -> Usage {
        self.stats = self.snapshot();
        self.stats.cycles += 1;
        let mut usage = std::mem::take(&mut self.cycle);
        if let Some(slots) = &mut self.slots {
            slots.end_cycle(&mut self.placer);
            usage.required = usage.required.max(self.placer.top());
        } else if self.stats.live_bytes > 0 {
            self.placer.clear();
            self.retired.extend(self.spills.drain(..).flatten());
            (self.stats.live_bytes, self.live_spilled_bytes) = (0, 0);
        }
        usage
    }

    /// Sets the size of the slot that a ring's next cycle looks for.
    pub(crate) fn want_slot(&mut self, bytes: usize) {
        if let Some(slots) = &mut self.slots {
            slots.wanted = bytes;
        }
    }

    /// Replaces the block, and returns the old one. No scoped buffer may be alive. A ring's buffers
    /// keep the old block, and their ranges in the new one stay unused until they come back.
    #[must_use]
    pub(crate) fn install(&mut self, block: Option<Block>) -> Option<Arc<Block>> {
        self.stats.capacity = block.as_ref().map_or(0, Block::len);
        std::mem::replace(&mut self.block, block.map(Arc::new))
    }

    /// Frees the tables that a large cycle grew. No cycle may be open.
    pub(crate) fn trim_tables(&mut self) {
        if self.stats.live_bytes == 0 {
            (self.placer, self.spills) = (Placer::new(), Vec::new());
        }
        self.retired.shrink_to_fit();
    }
}
