//! The slow path, which serves every request and every drop that the fast path does not.

use std::ptr::NonNull;

use super::{Arena, HEADER};
use crate::buffers::header::{Header, RingOwner, Standalone};
use crate::config::WorkspaceKind;
use crate::ledger::Grant;
use crate::raw::Request;
use crate::strategy::Ticket;
use crate::sync::Arc;
use crate::{Error, Result, messages, out_of_memory};

impl Arena {
    /// Makes a header with a count of one, and its bytes. A cycle must be open.
    pub(crate) fn allocate_slow(&self, request: &Request<'_>) -> Result<NonNull<Header>> {
        self.collect_mail();
        self.release_parked();
        if request.bytes == 0 {
            return self.make_header(request, Grant::empty(self.alignment()));
        }
        let size = self.aligned(request.bytes);
        // A hopeless request is not shown to the strategy, which would leave its plan for it.
        if self.is_frozen() && !(1..=self.capacity()).contains(&size) {
            return Err(messages::frozen_full(self, request));
        } else if size == 0 {
            let cause = out_of_memory::error();
            return Err(messages::unavailable(request, self.config.memory, cause));
        }
        let grant = match &self.budget {
            Some(budget) => self.place_within(budget, request, size)?,
            None => {
                let grant = self.ledger.borrow_mut().place(size);
                grant.map_or_else(|| self.overflow(request, size), Ok)?
            }
        };
        let (ticket, offset, is_spill) = (grant.ticket, grant.offset, grant.is_spill);
        let header = self.make_header(request, grant)?;
        if self.is_recording.get() {
            self.record_take(header, request, ticket, offset, is_spill);
        }
        Ok(header)
    }

    #[inline(always)]
    fn make_header(&self, request: &Request<'_>, grant: Grant) -> Result<NonNull<Header>> {
        let mut header = self.scoped_header(grant.data, request.bytes, grant.ticket);
        header.flags.may_park = self.allows_fast_path.get() && request.bytes > 0 && !grant.is_spill;
        header.flags.is_recorded = self.is_recording.get();
        if self.kind == WorkspaceKind::Ring {
            if self.is_frozen() && !self.ring_headers.borrow().has_spare() {
                return Err(self.refuse_header(request, grant.ticket));
            }
            header.arena = None;
            return Ok(self.ring_headers.borrow_mut().lend(Standalone {
                header,
                memory: self.config.memory,
                ring: Some(RingOwner {
                    mailbox: Arc::clone(&self.mailbox),
                    block: grant.block,
                    poisons: self.debug.poisons,
                }),
            }));
        }
        self.prepare_for_errors();
        let Some(record) = self.records.take(HEADER) else {
            return Err(self.refuse_header(request, grant.ticket));
        };
        // SAFETY: the memory is unused, and has a header's layout.
        unsafe { record.cast().write(header) };
        Ok(record.cast())
    }

    #[cold]
    fn refuse_header(&self, request: &Request<'_>, ticket: Ticket) -> Error {
        let size = self.aligned(request.bytes);
        self.ledger.borrow_mut().release(ticket, size);
        messages::no_bookkeeping(self, request.op, HEADER.size())
    }

    /// Takes back a scoped buffer on the owning thread.
    ///
    /// # Safety
    ///
    /// The header is one of this cycle's records, and is not used again.
    pub(crate) unsafe fn release_slow(&self, header: NonNull<Header>) {
        self.release_parked();
        // SAFETY: the caller says so.
        unsafe { self.reclaim(header) };
        if self.is_recording.get() {
            self.record_free(header, &self.ledger.borrow());
        }
        self.drop_retired();
    }

    /// Takes back what other threads have dropped.
    #[inline]
    pub(super) fn collect_mail(&self) {
        if self.mailbox.has_mail() {
            self.take_back_mail();
            // A ring's buffers hold their own memory, so none is ever retired.
            if self.kind != WorkspaceKind::Ring {
                self.drop_retired();
            }
        }
    }

    /// Runs no foreign code, which could end the cycle under the rest of the list.
    #[inline(never)]
    pub(super) fn take_back_mail(&self) {
        self.release_parked();
        let (mut ledger, mut headers) = (self.ledger.borrow_mut(), self.ring_headers.borrow_mut());
        self.mailbox.take_all(|header| {
            // SAFETY: a delivered header is intact and ours alone.
            let fields = unsafe { header.as_ref() };
            ledger.release(fields.ticket, self.aligned(fields.len));
            if self.is_recording.get() {
                self.record_free(header, &ledger);
            }
            if self.kind == WorkspaceKind::Ring {
                // SAFETY: a ring's header gives up what it owns before it is delivered.
                unsafe { headers.take_back(header) };
            } else {
                // SAFETY: the mailbox is emptied as each cycle ends, so the record is of this one.
                unsafe { self.records.put(header.cast(), HEADER) };
            }
        });
    }

    /// Frees the spills and earlier blocks that no buffer uses any more, outside the borrow.
    #[inline(never)]
    pub(super) fn drop_retired(&self) {
        let pop = || self.ledger.borrow_mut().pop_retired();
        while let Some(memory) = pop() {
            drop(memory);
        }
    }
}
