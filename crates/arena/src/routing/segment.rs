//! A mapping for routed allocations, of which only the pages in use take memory.
//!
//! It is far longer than what it holds. So a workspace grows without moving anything, and what a
//! loop carries from turn to turn stays among the rest.
#![allow(unsafe_code)]

use std::ops::Range;
use std::ptr::NonNull;

use memmap2::{MmapOptions, MmapRaw};

use super::holes::Holes;
use super::owners::{GRANULE, Ownership};
use super::router::Router;
use crate::blocks::pages::{self, CAN_DISCARD, HUGE_PAGE};
use crate::table;

/// When a page that is held comes into memory, and whether it must stay there.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Residence {
    #[default]
    OnFirstUse,
    Prefaulted,
    Locked,
}

pub(super) struct RoutedSegment {
    /// It drops before the mapping, whose addresses another allocator may get next.
    _ownership: Ownership,
    map: MmapRaw,
    /// The bytes before the first whole granule.
    padding: usize,
    len: usize,
    pub(super) holes: Holes,
    pub(super) page: usize,
    residence: Residence,
    /// Whether each page may be in memory.
    is_held: Vec<bool>,
    /// Every page before this one is held.
    first_absent: usize,
    held_pages: usize,
    /// No byte from here on was ever handed out, so those are zero.
    pub(super) untouched: usize,
    /// The highest end of an allocation that was made in the latest few cycles.
    pub(super) recent_top: usize,
    /// It serves only small allocations that are expected to outlive their cycle.
    pub(super) is_for_state: bool,
}

impl RoutedSegment {
    pub(super) fn new(len: usize, residence: Residence, owner: *const Router) -> Option<Self> {
        let len = len.checked_next_multiple_of(GRANULE)?;
        let map = MmapOptions::new().len(len.checked_add(GRANULE)?).map_anon();
        let map = MmapRaw::from(map.ok()?);
        let padding = map.as_ptr().addr().wrapping_neg() % GRANULE;
        let (base, holes) = (map.as_ptr().addr() + padding, Holes::new(len)?);
        let segment = Self {
            _ownership: Ownership::claim(base..base + len, owner)?,
            map,
            padding,
            len,
            holes,
            page: pages::page_size(),
            residence,
            is_held: Vec::new(),
            first_absent: 0,
            held_pages: 0,
            untouched: 0,
            recent_top: 0,
            is_for_state: false,
        };
        pages::refuse_huge_pages(segment.at(0), len);
        Some(segment)
    }

    pub(super) fn at(&self, offset: usize) -> NonNull<u8> {
        let address = self.map.as_mut_ptr().wrapping_add(self.padding + offset);
        NonNull::new(address).expect("nothing is mapped at address zero")
    }

    pub(super) fn base(&self) -> usize {
        self.at(0).addr().get()
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn offset_of(&self, address: usize) -> Option<usize> {
        (address.checked_sub(self.base())).filter(|&offset| offset < self.len)
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.held_pages * self.page
    }

    pub(super) fn table_bytes(&self) -> usize {
        self.holes.table_bytes() + table::bytes(&self.is_held)
    }

    fn pages_under(&self, bytes: &Range<usize>) -> Range<usize> {
        (bytes.start / self.page).max(self.first_absent)..bytes.end.div_ceil(self.page)
    }

    /// The memory that holding these offsets would add.
    pub(super) fn cost_of(&self, bytes: &Range<usize>) -> usize {
        let pages = self.pages_under(bytes);
        let known = self.is_held.iter().take(pages.end).skip(pages.start);
        (pages.len() - known.filter(|&&is_held| is_held).count()) * self.page
    }

    /// Counts the pages under these offsets as held, unless the host has no memory for the table or
    /// refuses to lock them.
    pub(super) fn hold(&mut self, bytes: &Range<usize>) -> Option<()> {
        let pages = self.pages_under(bytes);
        if self.is_held.len() < pages.end {
            table::reserve(&mut self.is_held, pages.end)?;
            self.is_held.resize(pages.end, false);
        }
        if self.residence == Residence::Locked && !pages.is_empty() {
            pages::lock(self.at(pages.start * self.page), pages.len() * self.page).ok()?;
        }
        for page in pages {
            if !std::mem::replace(&mut self.is_held[page], true) {
                self.held_pages += 1;
                if self.residence == Residence::Prefaulted {
                    // SAFETY: every page under an allocation is held, and this one was not.
                    unsafe { pages::prefault(self.at(page * self.page), self.page) };
                }
            }
        }
        while self.is_held.get(self.first_absent) == Some(&true) {
            self.first_absent += 1;
        }
        // Touching one byte of a huge page brings in all of it, so all of it must be held.
        let whole = bytes.start / HUGE_PAGE * HUGE_PAGE..bytes.end.next_multiple_of(HUGE_PAGE);
        let is_held = |start| self.cost_of(&(start..start + HUGE_PAGE)) == 0;
        let start = whole.start + HUGE_PAGE * usize::from(!is_held(whole.start));
        let end = whole.end - HUGE_PAGE * usize::from(!is_held(whole.end - HUGE_PAGE));
        pages::ask_for_huge_pages(self.at(start), end.saturating_sub(start));
        Some(())
    }

    /// Brings the free pages that are held into memory.
    pub(super) fn prefault_free_pages(&mut self) {
        for hole in self.holes.list() {
            for page in self.pages_within(hole).filter(|&page| self.is_held[page]) {
                // SAFETY: the page lies in a hole, so nothing uses it.
                unsafe { pages::prefault(self.at(page * self.page), self.page) };
            }
        }
    }

    fn pages_within(&self, bytes: &Range<usize>) -> Range<usize> {
        bytes.start.div_ceil(self.page)..(bytes.end / self.page).min(self.is_held.len())
    }

    /// Returns to the system the free pages from the offset `floor` on.
    pub(super) fn release_free_pages(&mut self, floor: usize) {
        for index in 0..self.holes.list().len() {
            let hole = &self.holes.list()[index];
            self.release(hole.start.max(floor)..hole.end);
        }
    }

    /// Returns to the system the pages that lie wholly in the hole round `offset`.
    pub(super) fn release_hole(&mut self, offset: usize) {
        if let Some(hole) = self.holes.around(offset) {
            self.release(hole);
        }
    }

    /// `free` is part of a hole.
    fn release(&mut self, free: Range<usize>) {
        let pages = self.pages_within(&free);
        let Some(flags) = self.is_held.get_mut(pages.clone()).filter(|_| CAN_DISCARD) else {
            return;
        };
        let released = flags.iter().filter(|&&is_held| is_held).count();
        if released == 0 {
            return;
        }
        flags.fill(false);
        self.held_pages -= released;
        self.first_absent = self.first_absent.min(pages.start);
        let (start, end) = (pages.start * self.page, pages.end * self.page);
        // The system would otherwise fill the gap again, to make a huge page. The advice covers whole
        // ones, since each change of advice splits the mapping, and the system limits their number.
        let whole = start / HUGE_PAGE * HUGE_PAGE..end.next_multiple_of(HUGE_PAGE);
        pages::refuse_huge_pages(self.at(whole.start), whole.len());
        if self.residence == Residence::Locked {
            pages::unlock(self.at(start), end - start);
        }
        // SAFETY: the pages lie in the mapping and in a hole, so nothing uses them.
        unsafe { pages::discard(self.at(start), end - start) };
    }
}
