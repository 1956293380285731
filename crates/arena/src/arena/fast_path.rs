//! The fast path: a buffer in a scope's block, made and dropped by the owning thread.
//!
//! Such a drop only parks the header. The next request takes it over, and its bytes too if the
//! placer would choose them again. Whatever else uses the ledger releases it first, so offsets and
//! counters are those of a release at once. Nothing here runs foreign code.

use std::ptr::NonNull;

use super::{Arena, HEADER};
use crate::buffers::header::Header;
use crate::strategy::Ticket;
use crate::sync::AtomicUsize;

impl Arena {
    /// Makes a header with a count of one, and its bytes, unless that needs the slow path.
    #[inline(always)]
    pub(crate) fn allocate_fast(&self, bytes: usize) -> Option<NonNull<Header>> {
        if self.mailbox.has_mail() {
            return None;
        }
        let size = self.aligned(bytes);
        if let Some(mut header) = self.parked.get() {
            // SAFETY: a parked header is intact, and no handle refers to it.
            let fields = unsafe { header.as_mut() };
            let is_taken_over = match fields.ticket {
                Ticket::Placed(range) => {
                    self.aligned(fields.len) == size && self.ledger.borrow_mut().renew(range, size)
                }
                Ticket::Replayed(number) => self.exchange(fields, number, size),
                _ => false,
            };
            if is_taken_over {
                (fields.count, fields.len) = (AtomicUsize::new(1), bytes);
                self.parked.set(None);
                return Some(header);
            }
        }
        self.place_fast(bytes, size)
    }

    #[inline(never)]
    fn exchange(&self, parked: &mut Header, number: u32, size: usize) -> bool {
        let freed = self.aligned(parked.len);
        let granted = self.ledger.borrow_mut().exchange(number, freed, size);
        granted
            .map(|new| (parked.data, parked.ticket) = new)
            .is_some()
    }

    #[inline(never)]
    fn place_fast(&self, bytes: usize, size: usize) -> Option<NonNull<Header>> {
        if !self.allows_fast_path.get() || size == 0 {
            return None;
        }
        let mut ledger = self.ledger.borrow_mut();
        let header = match self.parked.take() {
            Some(header) => {
                // SAFETY: a parked header is intact.
                let fields = unsafe { header.as_ref() };
                ledger.release_fast(fields.ticket, self.aligned(fields.len));
                header
            }
            None => self.records.take(HEADER)?.cast(),
        };
        let Some((data, ticket)) = ledger.place_fast(size) else {
            // SAFETY: it is an unused record of this cycle with this layout, and owns nothing.
            unsafe { self.records.put(header.cast(), HEADER) };
            return None;
        };
        // SAFETY: the memory is unused, and has a header's layout.
        unsafe { header.write(self.scoped_header(data, bytes, ticket)) };
        Some(header)
    }

    #[inline(always)]
    pub(super) fn scoped_header(&self, data: NonNull<u8>, len: usize, ticket: Ticket) -> Header {
        Header {
            count: AtomicUsize::new(1),
            data,
            len,
            arena: Some(NonNull::from(self)),
            ticket,
            flags: self.flags,
        }
    }

    /// Takes back a buffer that may park, on the owning thread.
    ///
    /// # Safety
    ///
    /// The header is one of this cycle's records, and is not used again.
    #[inline(always)]
    pub(crate) unsafe fn park(&self, header: NonNull<Header>) {
        if let Some(earlier) = self.parked.replace(Some(header)) {
            // SAFETY: it was parked under the same promise.
            unsafe { self.reclaim(earlier) };
        }
    }

    #[inline(always)]
    pub(super) fn release_parked(&self) {
        if let Some(header) = self.parked.take() {
            // SAFETY: `park` was promised this, and the end of a cycle comes here first.
            unsafe { self.reclaim(header) };
        }
    }

    /// Gives the bytes to the ledger, and the header to the records.
    ///
    /// # Safety
    ///
    /// As for [`park`](Self::park).
    #[inline(never)]
    pub(super) unsafe fn reclaim(&self, header: NonNull<Header>) {
        // SAFETY: the header is still intact.
        let fields = unsafe { header.as_ref() };
        let (ticket, size) = (fields.ticket, self.aligned(fields.len));
        self.ledger.borrow_mut().release_fast(ticket, size);
        // SAFETY: it was taken with this layout, and a scoped header owns nothing.
        unsafe { self.records.put(header.cast(), HEADER) };
    }
}
