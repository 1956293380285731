//! The pages of freed spills, kept for the next ones.
//!
//! A new mapping costs a fault and a clearing for each page, which would make a loop that spills
//! several times slower than one on the heap.
#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::ptr::NonNull;

use crate::blocks::pages::{self, Pages};

/// As much as glibc keeps at the top of its heap.
const MOST_BYTES: usize = 64 << 20;
/// Keeps the search for an unused end short.
const MOST_UNUSED_ENDS: usize = 256;

#[derive(Default)]
pub(super) struct PageCache {
    /// The oldest comes first.
    spare: VecDeque<Pages>,
    unused_ends: Vec<UnusedEnd>,
    /// Those of the spare mappings and of the unused ends.
    bytes: usize,
    /// The workspace is gone, and only its leases are left.
    is_closed: bool,
}

/// The end of a mapping that serves a shorter spill. It still counts as cached, and can be returned.
struct UnusedEnd {
    mapping: NonNull<u8>,
    used: usize,
    bytes: usize,
}

// SAFETY: it is an address of memory that no thread uses.
unsafe impl Send for UnusedEnd {}

impl PageCache {
    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    /// The shortest mapping of `bytes` to twice that, and of those the newest.
    pub(super) fn take(&mut self, bytes: usize) -> Option<Pages> {
        let may_be_longer = pages::CAN_DISCARD
            && self.unused_ends.len() < MOST_UNUSED_ENDS
            && self.unused_ends.try_reserve(1).is_ok();
        let lengths = bytes..=bytes.saturating_mul(1 + usize::from(may_be_longer));
        let newest_first = self.spare.iter().map(Pages::len).enumerate().rev();
        let fitting = newest_first.filter(|(_, len)| lengths.contains(len));
        let (index, len) = fitting.min_by_key(|&(_, len)| len)?;
        self.bytes -= len;
        self.spare.remove(index)
    }

    /// # Safety
    ///
    /// Nothing uses `pages` past `used` bytes, and they stay mapped until they are [`put`](Self::put).
    pub(super) unsafe fn note_unused_end(&mut self, pages: &Pages, used: usize) {
        if let bytes @ 1.. = pages.len() - used {
            self.bytes += bytes;
            self.unused_ends.push(UnusedEnd {
                mapping: pages.start(),
                used,
                bytes,
            });
        }
    }

    pub(super) fn put(&mut self, pages: Pages) {
        let is_its_end = |end: &UnusedEnd| end.mapping == pages.start();
        if let Some(index) = self.unused_ends.iter().rposition(is_its_end) {
            self.bytes -= self.unused_ends.swap_remove(index).bytes;
        }
        if !self.is_closed && pages.len() <= MOST_BYTES && self.spare.try_reserve(1).is_ok() {
            self.shrink_to(MOST_BYTES - pages.len());
            self.bytes += pages.len();
            self.spare.push_back(pages);
        }
    }

    pub(super) fn shrink_to(&mut self, bytes: usize) {
        while self.bytes > bytes
            && let Some(oldest) = self.spare.pop_front()
        {
            self.bytes -= oldest.len();
        }
        while self.bytes > bytes
            && let Some(end) = self.unused_ends.pop()
        {
            // SAFETY: `note_unused_end` was promised that these bytes are mapped and unused.
            unsafe { pages::discard(end.mapping.add(end.used), end.bytes) };
            self.bytes -= end.bytes;
        }
    }

    pub(super) fn close(&mut self) {
        self.shrink_to(0);
        self.is_closed = true;
    }
}
