//! A ring's headers. Each is a box of its own, since a lease may outlive the workspace.
#![allow(unsafe_code)]

use std::mem::{self, MaybeUninit};
use std::ptr::NonNull;

use crate::buffers::header::{Header, Standalone};

/// The most headers that a ring makes before they are needed.
const MOST_AHEAD: usize = 1024;

#[derive(Default)]
pub(crate) struct RingHeaders {
    #[expect(clippy::vec_box, reason = "each box leaves the pool on its own")]
    spare: Vec<Box<MaybeUninit<Standalone>>>,
    lent: usize,
    lent_this_cycle: usize,
}

impl RingHeaders {
    #[inline]
    pub(crate) fn lend(&mut self, value: Standalone) -> NonNull<Header> {
        self.lent += 1;
        self.lent_this_cycle += 1;
        let spare = self.spare.pop().unwrap_or_else(Box::new_uninit);
        NonNull::from(Box::leak(Box::write(spare, value))).cast()
    }

    /// # Safety
    ///
    /// The header came from `lend`, owns nothing any more, and is not used again.
    #[inline]
    pub(crate) unsafe fn take_back(&mut self, header: NonNull<Header>) {
        // SAFETY: `lend` leaked this box.
        (self.spare).push(unsafe { Box::from_raw(header.cast().as_ptr()) });
        self.lent -= 1;
    }

    /// Makes headers for `cycles` like the one that has just ended, and returns how many that is.
    ///
    /// How full a ring gets depends on its readers' timing, so a steady cycle could otherwise be
    /// the first to need one more.
    pub(crate) fn prepare_for(&mut self, cycles: usize) -> usize {
        let per_cycle = mem::take(&mut self.lent_this_cycle);
        let wanted = cycles.saturating_mul(per_cycle).min(MOST_AHEAD);
        let missing = wanted.saturating_sub(self.spare.len() + self.lent);
        self.spare.reserve(missing + self.lent);
        self.spare.extend((0..missing).map(|_| Box::new_uninit()));
        wanted
    }

    /// Makes this many resident headers in all, unless the host is out of memory.
    pub(crate) fn reserve(&mut self, count: usize) -> Option<()> {
        let count = count.max(self.count());
        crate::table::reserve_resident(&mut self.spare, count)?;
        self.spare.resize_with(count - self.lent, Box::new_uninit);
        for header in &mut self.spare {
            *std::hint::black_box(&mut **header) = MaybeUninit::zeroed();
        }
        Some(())
    }

    /// How many there are, lent or not.
    pub(crate) fn count(&self) -> usize {
        self.spare.len() + self.lent
    }

    pub(crate) fn has_spare(&self) -> bool {
        !self.spare.is_empty()
    }

    pub(crate) fn trim(&mut self) {
        self.spare = Vec::new();
    }

    #[inline]
    pub(crate) fn bytes(&self) -> usize {
        (self.spare.len() + self.lent) * size_of::<Standalone>()
    }
}
