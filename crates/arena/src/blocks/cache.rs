//! The pages of freed spills, kept for the next ones.
//!
//! A new mapping costs a fault and a clearing for each page, which would make a loop that spills
//! several times slower than one on the heap.

use std::collections::VecDeque;
use std::ops::RangeInclusive;

use crate::blocks::pages::Pages;

/// As much as glibc keeps at the top of its heap.
const MOST_BYTES: usize = 64 << 20;

#[derive(Default)]
pub(super) struct PageCache {
    /// The oldest comes first.
    spare: VecDeque<Pages>,
    bytes: usize,
    /// The workspace is gone, and only its leases are left.
    is_closed: bool,
}

impl PageCache {
    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    /// The shortest mapping that has one of these lengths, and of those the newest.
    pub(super) fn take(&mut self, lengths: RangeInclusive<usize>) -> Option<Pages> {
        let newest_first = self.spare.iter().map(Pages::len).enumerate().rev();
        let fitting = newest_first.filter(|(_, len)| lengths.contains(len));
        let (index, len) = fitting.min_by_key(|&(_, len)| len)?;
        self.bytes -= len;
        self.spare.remove(index)
    }

    pub(super) fn put(&mut self, pages: Pages) {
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
    }

    pub(super) fn close(&mut self) {
        self.shrink_to(0);
        self.is_closed = true;
    }
}
