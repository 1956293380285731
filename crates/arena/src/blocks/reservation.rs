//! Address space of which only the pages in use take memory.
//!
//! A budget's block is the start of one, and its spills lie further on. Free pages can go back to
//! the system wherever they are, so gaps between buffers never count against the budget.
#![allow(unsafe_code)]

use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;

use memmap2::{MmapOptions, MmapRaw};

use crate::blocks::pages::{self, HUGE_PAGE};
use crate::registry::shared_counters::SharedCounters;
use crate::table;

pub(crate) struct Reservation {
    _map: MmapRaw,
    start: NonNull<u8>,
    len: usize,
    page: usize,
    /// Whether each page may be in memory. Those count as held.
    is_resident: Vec<bool>,
    /// Every page before this one is resident.
    first_absent: usize,
    resident_pages: usize,
    /// The bytes from the start for which huge pages are asked.
    huge: usize,
    counters: Arc<SharedCounters>,
}

impl Reservation {
    /// `None` if the system cannot take single pages back, or refuses the address space.
    pub(crate) fn new(len: usize, counters: &Arc<SharedCounters>) -> Option<Self> {
        let page = pages::CAN_DISCARD.then(pages::page_size)?;
        let len = len.checked_next_multiple_of(HUGE_PAGE)?;
        let mut options = MmapOptions::new();
        options.len(len.checked_add(HUGE_PAGE)?).no_reserve_swap();
        let map = MmapRaw::from(options.map_anon().ok()?);
        let padding = map.as_ptr().addr().wrapping_neg() % HUGE_PAGE;
        let start = NonNull::new(map.as_mut_ptr().wrapping_add(padding))?;
        pages::refuse_huge_pages(start, len);
        Some(Self {
            _map: map,
            start,
            len,
            page,
            is_resident: Vec::new(),
            first_absent: 0,
            resident_pages: 0,
            huge: 0,
            counters: Arc::clone(counters),
        })
    }

    pub(crate) fn start(&self) -> NonNull<u8> {
        self.start
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn table_bytes(&self) -> usize {
        table::bytes(&self.is_resident)
    }

    fn pages_under(&self, bytes: Range<usize>) -> Range<usize> {
        (bytes.start / self.page).max(self.first_absent)..bytes.end.div_ceil(self.page)
    }

    /// The memory that using these offsets would add. `None` if the host has none for the table.
    pub(crate) fn cost_of(&mut self, bytes: Range<usize>) -> Option<usize> {
        let pages = self.pages_under(bytes);
        if self.is_resident.len() < pages.end {
            table::reserve(&mut self.is_resident, pages.end)?;
            self.is_resident.resize(pages.end, false);
        }
        Some(pages.filter(|&page| !self.is_resident[page]).count() * self.page)
    }

    /// Counts the pages under these offsets as held. [`cost_of`](Self::cost_of) has seen them.
    pub(crate) fn occupy(&mut self, bytes: Range<usize>) {
        let mut added = 0;
        for page in self.pages_under(bytes) {
            added += usize::from(!std::mem::replace(&mut self.is_resident[page], true));
        }
        while self.is_resident.get(self.first_absent) == Some(&true) {
            self.first_absent += 1;
        }
        self.resident_pages += added;
        if let Some(charge) = self.counters.charge(added * self.page) {
            charge.keep();
        }
    }

    /// Returns to the system about `wanted` bytes of the pages that lie wholly in `gap`, the highest
    /// first, and says how many.
    ///
    /// # Safety
    ///
    /// No live buffer lies in `gap`.
    pub(crate) unsafe fn release(&mut self, gap: Range<usize>, wanted: usize) -> usize {
        let first = gap.start.div_ceil(self.page);
        let end = (gap.end / self.page).min(self.is_resident.len());
        let (mut lowest, mut released) = (end, 0);
        while lowest > first && released * self.page < wanted {
            lowest -= 1;
            released += usize::from(std::mem::take(&mut self.is_resident[lowest]));
        }
        if released > 0 {
            if lowest * self.page < self.huge {
                // A fault there would otherwise bring a whole huge page back.
                pages::refuse_huge_pages(self.start, std::mem::take(&mut self.huge));
            }
            // SAFETY: the pages lie in the mapping, and the caller vouches that none is in use.
            unsafe {
                let start = self.start.add(lowest * self.page);
                pages::discard(start, (end - lowest) * self.page);
            }
            self.first_absent = self.first_absent.min(lowest);
            self.resident_pages -= released;
            drop(self.counters.resume_charge(released * self.page));
        }
        released * self.page
    }

    /// Starts anew with a block of `bytes`, unless the host has no memory for the table.
    ///
    /// # Safety
    ///
    /// No buffer is alive.
    pub(crate) unsafe fn restart(&mut self, bytes: usize) -> Option<()> {
        // SAFETY: the caller says so.
        unsafe { self.release(0..self.len, usize::MAX) };
        self.cost_of(0..bytes)?;
        self.occupy(0..bytes);
        self.huge = bytes / HUGE_PAGE * HUGE_PAGE;
        pages::ask_for_huge_pages(self.start, self.huge);
        Some(())
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        drop(self.counters.resume_charge(self.resident_pages * self.page));
    }
}
