//! Serving requests within a [budget](crate::Config::budget), by evicting saved values.
//!
//! Eviction drops buffers, so it runs only where no borrow is held.

use std::cell::{Cell, RefCell, RefMut};
use std::ops::Range;
use std::panic::Location;

use super::Arena;
use crate::blocks::allocator::BlockAllocator;
use crate::blocks::reservation::Reservation;
use crate::budget::{Ceiling, Pressure};
use crate::debug::DebugModes;
use crate::eviction::{store::Store, tracker};
use crate::ledger::{Grant, Ledger};
use crate::raw::Request;
use crate::shortage::{self, LiveArray, Shortage};
use crate::strategy::Ticket;
use crate::{Config, Error, Memory, Result, events, table};

/// The state of a workspace that has a budget.
pub(crate) struct Budget {
    bytes: usize,
    /// The bookkeeping is in the same memory as the arrays.
    counts_bookkeeping: bool,
    ceiling: RefCell<Ceiling>,
    cycle: Cell<Pressure>,
    /// The cycle that has just ended must be learned again, from no block.
    starts_over: Cell<bool>,
    /// Without one, the block and the spills are allocations of their own.
    reservation: Option<RefCell<Reservation>>,
    /// What each range of the placer was last taken for.
    arrays: RefCell<Vec<LiveArray>>,
    /// Room to sort the live buffers by their offsets.
    extents: RefCell<Vec<Range<usize>>>,
}

impl Budget {
    pub(super) fn new(config: &Config, debug: DebugModes, blocks: &BlockAllocator) -> Option<Self> {
        let bytes = config.budget.filter(|_| !debug.bypasses)?;
        let is_plain =
            config.memory == Memory::host() && !debug.poisons && !debug.spills_everything;
        // Far more than gaps ever take. It is address space only.
        let len = bytes.saturating_mul(4).saturating_add(16 << 20);
        let reservation = is_plain.then(|| Reservation::new(len, &blocks.counters));
        Some(Self {
            bytes,
            counts_bookkeeping: config.memory.device().is_none(),
            ceiling: RefCell::new(Ceiling::new(bytes)),
            cycle: Cell::default(),
            starts_over: Cell::new(false),
            reservation: reservation.flatten().map(RefCell::new),
            arrays: RefCell::default(),
            extents: RefCell::default(),
        })
    }

    pub(super) fn table_bytes(&self) -> usize {
        let pages = (self.reservation.as_ref()).map_or(0, |pages| pages.borrow().table_bytes());
        pages + table::bytes(&self.arrays.borrow()) + table::bytes(&self.extents.borrow())
    }

    fn note(&self, change: impl FnOnce(&mut Pressure)) {
        let mut cycle = self.cycle.get();
        change(&mut cycle);
        self.cycle.set(cycle);
    }
}

impl Arena {
    pub(crate) fn store(&self) -> RefMut<'_, Store> {
        self.store.borrow_mut()
    }

    pub(super) fn place_within(
        &self,
        budget: &Budget,
        request: &Request<'_>,
        size: usize,
    ) -> Result<Grant> {
        let live = || self.ledger.borrow().stats.live_bytes;
        let refusal = || self.refuse(budget, Shortage::Request(request));
        if size > budget.bytes.min(isize::MAX as usize) {
            return Err(refusal());
        }
        while live() + size > budget.ceiling.borrow().bytes() && self.evict(budget, false) {}
        while live() + size > self.room_for_arrays(budget) {
            self.evict(budget, true).then_some(()).ok_or_else(refusal)?;
        }
        let grant = match &budget.reservation {
            Some(reservation) => self.place_in_reservation(budget, reservation, size),
            None => self.place_or_spill(budget, request, size)?,
        };
        let grant = grant.ok_or_else(refusal)?;
        budget.note(|cycle| cycle.peak = cycle.peak.max(live()));
        if self.store.borrow().is_repeating {
            self.ledger.borrow_mut().stats.recomputed_bytes += size;
        }
        if let Ticket::Placed(range) = grant.ticket {
            let (mut arrays, array) = (budget.arrays.borrow_mut(), LiveArray::of(request));
            let len = arrays.len().max(range.index() + 1);
            if table::reserve(&mut arrays, len).is_some() {
                arrays.resize(len, array);
                arrays[range.index()] = array;
            }
        }
        Ok(grant)
    }

    /// Makes way for bookkeeping that has grown.
    #[track_caller]
    pub(crate) fn check_budget(&self) -> Result<()> {
        match &self.budget {
            Some(budget) if !self.make_way(budget, 0) => {
                Err(self.refuse(budget, Shortage::Graph(Location::caller())))
            }
            _ => Ok(()),
        }
    }

    fn place_in_reservation(
        &self,
        budget: &Budget,
        reservation: &RefCell<Reservation>,
        size: usize,
    ) -> Option<Grant> {
        let (start, len) = (reservation.borrow().start(), reservation.borrow().len());
        let grant = loop {
            let grant = self.ledger.borrow_mut().place_from(start, len, size);
            match grant {
                Some(grant) => break grant,
                None => self.evict(budget, true).then_some(())?,
            }
        };
        let extent = grant.offset..grant.offset + size;
        // The buffer is live from here on, so the pages that it already has stay.
        let cost = reservation.borrow_mut().cost_of(extent.clone());
        if !cost.is_some_and(|cost| self.make_way(budget, cost)) {
            self.ledger.borrow_mut().release(grant.ticket, size);
            return None;
        }
        reservation.borrow_mut().occupy(extent);
        Some(grant)
    }

    fn place_or_spill(
        &self,
        budget: &Budget,
        request: &Request<'_>,
        size: usize,
    ) -> Result<Option<Grant>> {
        if self.debug.spills_everything {
            return self.overflow(request, size).map(Some);
        }
        loop {
            if let Some(grant) = self.ledger.borrow_mut().place(size) {
                return Ok(Some(grant));
            }
            if self.missing(budget, size) == 0 {
                return self.overflow(request, size).map(Some);
            }
            if !self.evict(budget, true) {
                self.give_up_unused_block(self.missing(budget, size));
                return match self.missing(budget, size) {
                    0 => self.overflow(request, size).map(Some),
                    _ => Ok(None),
                };
            }
        }
    }

    /// Frees memory until the budget has room for `bytes` more, and says whether it has.
    fn make_way(&self, budget: &Budget, bytes: usize) -> bool {
        while let missing @ 1.. = self.missing(budget, bytes) {
            // Looking for free pages takes time, so each look frees some to spare.
            let wanted = missing + budget.bytes / 256;
            match &budget.reservation {
                Some(reservation) => self.release_free_pages(budget, reservation, wanted),
                None => self.give_up_unused_block(missing),
            }
            if self.missing(budget, bytes) == 0 {
                break;
            }
            let live = || self.ledger.borrow().stats.live_bytes;
            let before = live();
            while before.saturating_sub(live()) < wanted && self.evict(budget, true) {}
            if live() >= before {
                return false;
            }
        }
        true
    }

    fn release_free_pages(&self, budget: &Budget, pages: &RefCell<Reservation>, wanted: usize) {
        let (mut extents, mut pages) = (budget.extents.borrow_mut(), pages.borrow_mut());
        extents.clear();
        for (_, extent) in self.ledger.borrow_mut().planned_extents() {
            let len = extents.len() + 1;
            if table::reserve(&mut extents, len).is_none() {
                return;
            }
            extents.push(extent);
        }
        extents.sort_unstable_by_key(|extent| extent.start);
        let (mut end, mut released) = (pages.len(), 0);
        for below in extents.iter().rev().chain([&(0..0)]) {
            if released < wanted {
                // SAFETY: a workspace with a reservation is planned, so those are all the live
                // buffers, and this gap lies between two neighbours.
                released += unsafe { pages.release(below.end..end, wanted - released) };
            }
            end = below.start;
        }
    }

    /// `is_early` says that the ceiling is not the reason.
    fn evict(&self, budget: &Budget, is_early: bool) -> bool {
        let has_evicted = tracker::evict_one(self);
        budget.note(|cycle| {
            cycle.has_evicted |= has_evicted;
            cycle.has_evicted_early |= has_evicted && is_early;
        });
        has_evicted
    }

    fn counted_bookkeeping(&self, budget: &Budget, ledger: &Ledger) -> usize {
        match budget.counts_bookkeeping {
            true => self.bookkeeping_bytes(ledger),
            false => 0,
        }
    }

    fn room_for_arrays(&self, budget: &Budget) -> usize {
        let bookkeeping = self.counted_bookkeeping(budget, &self.ledger.borrow());
        budget.bytes.saturating_sub(bookkeeping)
    }

    /// By how much `bytes` more would pass the budget.
    fn missing(&self, budget: &Budget, bytes: usize) -> usize {
        let bookkeeping = self.counted_bookkeeping(budget, &self.ledger.borrow());
        (self.blocks.counters.held() + bytes + bookkeeping).saturating_sub(budget.bytes)
    }

    /// The error for a backward pass that would repeat its ops too often. `more` bytes would do.
    #[track_caller]
    pub(crate) fn refuse_thrashing(&self, repeats: u64, more: usize) -> Error {
        let budget = self.budget.as_ref().expect("only a budget evicts");
        let shortage = Shortage::Thrashing(Location::caller(), repeats, more);
        self.refuse(budget, shortage)
    }

    #[cold]
    fn refuse(&self, budget: &Budget, shortage: Shortage<'_>) -> Error {
        budget.note(|cycle| cycle.was_refused = true);
        let mut ledger = self.ledger.borrow_mut();
        if let Some(planner) = ledger.planner() {
            planner.was_refused = true;
        }
        let bookkeeping = self.counted_bookkeeping(budget, &ledger);
        let arrays = budget.arrays.borrow();
        let live = (ledger.planned_extents()).filter_map(|(range, _)| arrays.get(range.index()));
        let largest = shortage::largest(live.copied());
        drop((ledger, arrays));
        shortage::error(self, shortage, &largest, bookkeeping)
    }

    /// The largest block that the budget has room for now.
    pub(super) fn largest_block(&self, ledger: &Ledger) -> usize {
        self.budget.as_ref().map_or(usize::MAX, |budget| {
            let bookkeeping = self.counted_bookkeeping(budget, ledger);
            budget.ceiling.borrow().largest_block(bookkeeping)
        })
    }

    /// Gives back free pages for the packer's working space, which is a few times the bookkeeping.
    pub(super) fn make_way_for_planning(&self, ledger: &Ledger) {
        if let Some(Budget {
            reservation: Some(pages),
            ..
        }) = &self.budget
            && ledger.stats.spilled_bytes > 0
            && ledger.stats.live_bytes == 0
        {
            let wanted = self.bookkeeping_bytes(ledger).saturating_mul(8);
            // SAFETY: no buffer is alive.
            unsafe { pages.borrow_mut().release(0..usize::MAX, wanted) };
        }
    }

    /// Takes in a cycle that has been planned, and gives the block that it calls for.
    pub(super) fn end_budgeted_cycle(&self, ledger: &mut Ledger, height: usize) -> usize {
        let Some(budget) = &self.budget else {
            return height;
        };
        let (cycle, mut ceiling) = (budget.cycle.take(), budget.ceiling.borrow_mut());
        let bookkeeping = self.counted_bookkeeping(budget, ledger);
        let is_learning = ledger.stats.spilled_bytes > 0 && !cycle.was_refused;
        let is_corrected = is_learning && ceiling.correct(cycle, height, bookkeeping);
        // Spills leave no gaps, so a retry without a block has all of the budget.
        let has_gaps = budget.reservation.is_none();
        budget
            .starts_over
            .set(has_gaps && (is_corrected || cycle.was_refused));
        if (is_corrected || budget.starts_over.get())
            && let Some(planner) = ledger.planner()
        {
            planner.forget_plans();
        }
        match has_gaps && cycle.has_evicted {
            // A cycle that differs can then use all of it.
            true => budget.bytes,
            false => height,
        }
    }

    /// Resizes the block of a workspace with a budget to at most `bytes`. No cycle may be open.
    pub(super) fn exchange_within(&self, budget: &Budget, bytes: usize) -> Result<()> {
        let largest = self.largest_block(&self.ledger.borrow());
        let bytes = if budget.starts_over.get() {
            0
        } else {
            bytes.min(largest)
        };
        if bytes == self.capacity() || self.guards.get() > 0 {
            return Ok(());
        }
        let Some(reservation) = &budget.reservation else {
            self.exchange_block(0)?;
            return self.exchange_block(bytes);
        };
        // SAFETY: no cycle is open, and a budget's workspace is no ring.
        let restarted = unsafe { reservation.borrow_mut().restart(bytes) };
        self.ledger.borrow_mut().stats.capacity = restarted.map_or(0, |()| bytes);
        self.publish();
        Ok(())
    }

    /// Brings the block back within the budget after a cycle, whose plan has added bookkeeping.
    pub(super) fn settle_budget(&self, budget: &Budget) {
        if self.guards.get() > 0 {
            return;
        }
        let room = self.room_for_arrays(budget);
        if (budget.starts_over.get() || self.capacity() > room)
            && let Err(error) = self.exchange_within(budget, self.capacity())
        {
            events::failed_resize(self, &error);
        }
        budget.starts_over.set(false);
        self.make_way(budget, 0);
    }
}
