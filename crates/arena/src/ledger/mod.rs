//! A workspace's bytes: its block, what lies outside it, and the counters. A
//! [strategy](crate::strategy) chooses the offsets, and the ledger turns them into addresses.
//!
//! The ledger is used under a borrow, so it never makes or drops a [`Block`], which would run a
//! source's code. Blocks are passed in, and handed back to be dropped by the caller.
#![forbid(unsafe_code)]

mod block;
mod fast_path;
mod outside;

use std::ops;
use std::ptr::NonNull;

use self::outside::{Backing, Outside};
use crate::Stats;
use crate::blocks::block::Block;
use crate::placer::Range;
use crate::plan::Planner;
use crate::sizing::Usage;
use crate::strategy::{AnyStrategy, Placement, Strategy, Ticket, with_strategy};
use crate::sync::Arc;

/// Bytes granted to a buffer.
pub(crate) struct Grant {
    pub(crate) data: NonNull<u8>,
    pub(crate) ticket: Ticket,
    pub(crate) offset: usize,
    pub(crate) is_spill: bool,
    /// The block or spill, when the buffer must keep it alive itself, as a ring's does.
    pub(crate) block: Option<Arc<Block>>,
}

impl Grant {
    /// No bytes, at an aligned address.
    #[inline]
    pub(crate) fn empty(alignment: usize) -> Self {
        Self {
            data: NonNull::dangling().map_addr(|one| one.saturating_add(alignment - 1)),
            ticket: Ticket::Empty,
            offset: 0,
            is_spill: false,
            block: None,
        }
    }
}

pub(crate) struct Ledger {
    pub(crate) stats: Stats,
    pub(crate) strategy: AnyStrategy,
    block: Option<Arc<Block>>,
    /// The first byte of the block, whose size is `stats.capacity`.
    start: NonNull<u8>,
    outside: Outside,
    /// The open cycle's use so far. `stats` takes it in when the cycle ends.
    cycle: Usage,
}

impl Ledger {
    pub(crate) fn new(strategy: AnyStrategy) -> Self {
        Self {
            stats: Stats::default(),
            strategy,
            block: None,
            start: NonNull::dangling(),
            outside: Outside::default(),
            cycle: Usage::default(),
        }
    }

    pub(crate) fn planner(&mut self) -> Option<&mut Planner> {
        match &mut self.strategy {
            AnyStrategy::Planned(planned) => Some(&mut planned.planner),
            _ => None,
        }
    }

    /// Grants `size` bytes of the block, or changes nothing.
    #[inline(always)]
    pub(crate) fn place(&mut self, size: usize) -> Option<Grant> {
        let capacity = self.stats.capacity;
        let placement = with_strategy!(&mut self.strategy, it => it.place(size, capacity))?;
        let is_ring = matches!(self.strategy, AnyStrategy::Ring(_));
        Some(Grant {
            data: self.grant(&placement, size),
            ticket: placement.ticket,
            offset: placement.offset,
            is_spill: false,
            block: self.block.as_ref().filter(|_| is_ring).cloned(),
        })
    }

    /// Grants the whole of `spill`, which counts as `size` bytes. It is handed back if the tables
    /// cannot grow or the offsets overflow.
    pub(crate) fn place_spill(&mut self, spill: Block, size: usize) -> Result<Grant, Block> {
        let Some(placement) = with_strategy!(&mut self.strategy, it => it.place_spill(size)) else {
            return Err(spill);
        };
        let (data, ticket) = (spill.start(), placement.ticket);
        let mut block = None;
        if let Ticket::Placed(range) = ticket {
            if self.outside.reserve(range).is_none() {
                with_strategy!(&mut self.strategy, it => it.release(ticket, size));
                return Err(spill);
            }
            self.outside.insert(range, Backing::Spill(spill));
        } else {
            block = Some(Arc::new(spill));
        }
        self.count(size, placement.required);
        self.count_spill(size);
        Ok(Grant {
            data,
            ticket,
            offset: placement.offset,
            is_spill: true,
            block,
        })
    }

    /// Grants `size` of the `len` bytes from `start` on, of which the block is the beginning. What
    /// ends past the block counts as a spill.
    pub(crate) fn place_from(
        &mut self,
        start: NonNull<u8>,
        len: usize,
        size: usize,
    ) -> Option<Grant> {
        let placement = with_strategy!(&mut self.strategy, it => it.place(size, len))?;
        let is_spill = placement.offset + size > self.stats.capacity;
        self.count(size, placement.required);
        if is_spill {
            self.count_spill(size);
        }
        Some(Grant {
            data: start.map_addr(|start| start.saturating_add(placement.offset)),
            ticket: placement.ticket,
            offset: placement.offset,
            is_spill,
            block: None,
        })
    }

    /// The range and the offsets of each live buffer, if the workspace is planned.
    pub(crate) fn planned_extents(&mut self) -> impl Iterator<Item = (Range, ops::Range<usize>)> {
        let planned = match &mut self.strategy {
            AnyStrategy::Planned(planned) => Some(planned.extents()),
            _ => None,
        };
        planned.into_iter().flatten()
    }

    fn count_spill(&mut self, size: usize) {
        self.stats.spills += 1;
        self.stats.spilled_bytes = self.stats.spilled_bytes.saturating_add(size);
    }

    /// Counts a buffer in the block, and gives its address.
    #[inline(always)]
    fn grant(&mut self, placement: &Placement, size: usize) -> NonNull<u8> {
        debug_assert!(placement.offset + size <= self.stats.capacity);
        self.count(size, placement.required);
        (self.start).map_addr(|start| start.saturating_add(placement.offset))
    }

    #[inline(always)]
    fn count(&mut self, size: usize, required: usize) {
        let stats = &mut self.stats;
        stats.live_bytes += size;
        stats.peak_live_bytes = stats.peak_live_bytes.max(stats.live_bytes);
        // A ring's spills hold no range, so there the live bytes can exceed every end.
        self.cycle.required = self.cycle.required.max(required).max(stats.live_bytes);
        self.cycle.sum = self.cycle.sum.saturating_add(size);
    }

    /// Takes back a buffer that counts as `size` bytes. Memory of its own is now retired.
    #[inline(never)]
    pub(crate) fn release(&mut self, ticket: Ticket, size: usize) {
        if matches!(ticket, Ticket::Empty) {
            return;
        }
        self.stats.live_bytes -= size;
        if let Some(range) = with_strategy!(&mut self.strategy, it => it.release(ticket, size))
            && self.outside.len() > 0
        {
            self.outside.retire(range);
        }
    }

    /// Memory that no buffer uses any more, for the caller to drop.
    #[inline]
    pub(crate) fn pop_retired(&mut self) -> Option<Backing> {
        self.outside.pop_retired()
    }

    /// Makes room in the strategy's tables for one more buffer, unless the host is out of memory.
    pub(crate) fn reserve(&mut self) -> Option<()> {
        with_strategy!(&mut self.strategy, it => it.reserve())
    }

    /// Makes resident room in the strategy's tables for this many live buffers.
    pub(crate) fn reserve_for(&mut self, buffers: usize) -> Option<()> {
        with_strategy!(&mut self.strategy, it => it.reserve_for(buffers))
    }

    /// An offset that no live buffer ends above. For a spill it may lie past the block.
    pub(crate) fn top(&self) -> usize {
        match self.stats.live_bytes {
            0 => 0,
            _ => with_strategy!(&self.strategy, it => it.top()),
        }
    }

    /// What the open cycle has used so far.
    pub(crate) fn usage(&self) -> Usage {
        let required = match &self.strategy {
            AnyStrategy::Planned(planned) => planned.top(),
            _ => self.cycle.required,
        };
        Usage {
            required,
            ..self.cycle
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

    /// The memory of the tables, and the `padding` of each buffer outside the block.
    #[inline]
    pub(crate) fn bookkeeping_bytes(&self, padding: usize) -> usize {
        let strategy = with_strategy!(&self.strategy, it => it.table_bytes());
        strategy + self.outside.table_bytes() + self.outside.len() * padding
    }

    pub(crate) fn begin_cycle(&mut self) {
        (self.stats.spilled_bytes, self.stats.recomputed_bytes) = (0, 0);
        if let AnyStrategy::Planned(planned) = &mut self.strategy {
            planned.begin_cycle();
        }
    }

    /// Reclaims what was forgotten, except in a ring, whose live buffers may be leases.
    #[inline]
    pub(crate) fn end_cycle(&mut self) -> Usage {
        self.stats = self.snapshot();
        self.stats.cycles += 1;
        let mut usage = std::mem::take(&mut self.cycle);
        match &mut self.strategy {
            AnyStrategy::Ring(ring) => {
                ring.leave_slot();
                usage.required = usage.required.max(ring.top());
                return usage;
            }
            _ if self.stats.live_bytes == 0 => return usage,
            AnyStrategy::Online(online) => online.placer.clear(),
            AnyStrategy::Planned(planned) => planned.clear(),
        }
        self.outside.retire_all();
        self.stats.live_bytes = 0;
        usage
    }

    /// Sets the size of the slot that a ring's next cycle looks for.
    #[inline]
    pub(crate) fn want_slot(&mut self, bytes: usize) {
        if let AnyStrategy::Ring(ring) = &mut self.strategy {
            ring.wanted_slot = bytes;
        }
    }

    /// Frees the tables that a large cycle grew. No cycle may be open.
    pub(crate) fn trim_tables(&mut self) {
        if self.stats.live_bytes == 0 {
            with_strategy!(&mut self.strategy, it => it.trim());
        }
        self.outside.trim();
    }
}
