//! The short way for the usual buffer: one in a scope's block, dropped by the owning thread.
//!
//! Such a drop only parks the header. The next request takes it over, and its bytes too if the
//! placer would choose them again. Whatever else uses the ledger releases it first, so offsets and
//! counters are those of a release at once.

use std::ptr::NonNull;

use super::{Arena, HEADER};
use crate::buffers::header::{Header, Owner};
use crate::sync::AtomicUsize;

impl Arena {
    /// Makes a header with a count of one, and its bytes, unless that needs [`allocate`].
    ///
    /// [`allocate`]: Self::allocate
    #[inline(always)]
    pub(crate) fn allocate_usual(&self, bytes: usize) -> Option<NonNull<Header>> {
        if self.mailbox.has_mail() {
            return None;
        }
        // An overflow gives zero, which no usual buffer has.
        let size = bytes.wrapping_add(self.alignment - 1) & !(self.alignment - 1);
        if let Some(mut header) = self.parked.get() {
            // SAFETY: a parked header is intact, and no handle refers to it.
            let fields = unsafe { header.as_mut() };
            if self.ledger.borrow_mut().renew(&fields.ticket, size)
                || (fields.ticket.is_led() && self.follow_plan(fields, size))
            {
                (fields.count, fields.len) = (AtomicUsize::new(1), bytes);
                self.parked.set(None);
                return Some(header);
            }
        }
        self.place_usual(bytes, size)
    }

    #[inline(never)]
    fn follow_plan(&self, parked: &mut Header, size: usize) -> bool {
        let data = self.ledger.borrow_mut().exchange(&mut parked.ticket, size);
        data.map(|data| parked.data = data).is_some()
    }

    #[inline(never)]
    fn place_usual(&self, bytes: usize, size: usize) -> Option<NonNull<Header>> {
        if !self.is_plain.get() || size == 0 {
            return None;
        }
        let mut ledger = self.ledger.borrow_mut();
        let header = match self.parked.take() {
            Some(header) => {
                // SAFETY: a parked header is intact.
                ledger.release(unsafe { &header.as_ref().ticket });
                header
            }
            None => self.records.take(HEADER)?.cast(),
        };
        let Some(grant) = ledger.place_usual(size) else {
            // SAFETY: it is an unused record of this cycle with this layout, and owns nothing.
            unsafe { self.records.put(header.cast(), HEADER) };
            return None;
        };
        let owner = Owner::Scope(NonNull::from(self));
        // SAFETY: the memory is unused, and has a header's layout.
        unsafe { header.write(self.header(bytes, grant, owner)) };
        Some(header)
    }

    /// Takes back a buffer with a usual ticket, on the owning thread.
    ///
    /// # Safety
    ///
    /// The header is one of this cycle's records, and is not used again.
    #[inline(always)]
    pub(crate) unsafe fn park(&self, header: NonNull<Header>) {
        self.release_parked();
        self.parked.set(Some(header));
    }

    /// Runs no foreign code.
    #[inline(always)]
    pub(super) fn release_parked(&self) {
        if let Some(header) = self.parked.take() {
            // SAFETY: `park` was promised this, and the end of a cycle comes here first.
            unsafe { self.reclaim(header) };
        }
    }
}
