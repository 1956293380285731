//! Taking all memory ahead, and then no more.
//!
//! Every table has an entry or two for each live buffer, and every live buffer has a header. So a
//! frozen workspace caps its headers, and sizes its tables for that many.

use std::fmt;

use super::Arena;
use crate::blocks::pages;
use crate::config::WorkspaceKind;
use crate::messages::WorkspaceName;
use crate::refusals::Refusals;
use crate::sizing::SizeRequest;
use crate::{Error, ErrorKind, Result, Spill, out_of_memory};

/// A frozen workspace has room for at least this many live buffers.
const LEAST_BUFFERS: usize = 64;

impl Arena {
    #[inline]
    pub(crate) fn is_frozen(&self) -> bool {
        self.refusals.get().is_some()
    }

    pub(crate) fn freeze(&self) -> Result<()> {
        let is_debugged = !self.has_a_block() && self.config.kind != WorkspaceKind::Bypass;
        if self.is_frozen() || is_debugged {
            return Ok(());
        }
        self.check_state_for_freezing()?;
        if !self.sizing.borrow().has_learned || self.config.spill == Spill::Reallocate {
            self.request_size(SizeRequest::Learn)?;
            // A source or a subscriber may have used the workspace meanwhile.
            if self.is_frozen() {
                return Ok(());
            }
            self.check_state_for_freezing()?;
        }
        self.check_size_for_freezing()?;

        let buffers = match self.kind {
            WorkspaceKind::Ring => self.ring_headers.borrow().count(),
            _ => self.records.most_headers(),
        };
        let buffers = (2 * buffers)
            .max(self.config.reserved_buffers)
            .max(LEAST_BUFFERS);
        self.reserve_bookkeeping(buffers)?;
        // A ring has its headers apart.
        let is_ring = self.kind == WorkspaceKind::Ring;
        (self.records).freeze(if is_ring { usize::MAX } else { buffers });
        self.blocks.clear_cache();
        let mut ledger = self.ledger.borrow_mut();
        if let Some(planner) = ledger.planner() {
            planner.freeze();
        }
        if let Some(block) = ledger.block().filter(|_| self.flags.device().is_none()) {
            // SAFETY: the block is the host's and no file's, and no buffer is alive.
            unsafe { pages::prefault(block.start(), block.len()) };
            if self.debug.poisons {
                // SAFETY: as above.
                unsafe { block.poison(block.len()) };
            }
        }
        drop(ledger);
        self.prefault_routed();
        #[cfg(all(target_os = "linux", not(miri)))]
        crate::code_pages::prefault();
        (self.refusals).get_or_init(|| Box::new(Refusals::new(&WorkspaceName(self.id()))));
        self.publish();
        Ok(())
    }

    fn check_state_for_freezing(&self) -> Result<()> {
        self.collect_mail();
        let live = self.ledger.borrow().stats.live_bytes;
        let problem = if self.kind == WorkspaceKind::Bypass {
            "it sends every array to the heap; use another config than Config::bypass"
        } else if self.config.budget.is_some() {
            "a budget evicts values and gives pages back; use Config::planned without one"
        } else if self.config.file.is_some() {
            "the pages of a mapped file fault again once they are saved; keep the block in memory"
        } else if self.guards.get() > 0 {
            "a cycle is open; close its scopes first"
        } else if live > 0 {
            "arrays of its ring are still alive; drop them first"
        } else if self.is_recording.get() {
            "its next cycle is to be recorded; run that first"
        } else {
            return Ok(());
        };
        Err(self.cannot_freeze(ErrorKind::Argument, problem))
    }

    fn check_size_for_freezing(&self) -> Result<()> {
        let (capacity, required) = (self.capacity(), self.sizing.borrow().most_required());
        if required > capacity {
            let problem = format!(
                "its cycles have required {required} bytes, and its block has {capacity}; make it \
                 larger"
            );
            Err(self.cannot_freeze(ErrorKind::WorkspaceFull, &problem))
        } else if self.stats().capacity == 0 {
            let problem = "it has no block yet; run its largest cycle first, or give it a size";
            Err(self.cannot_freeze(ErrorKind::Argument, problem))
        } else {
            Ok(())
        }
    }

    fn cannot_freeze(&self, kind: ErrorKind, problem: &str) -> Error {
        let name = WorkspaceName(self.id());
        Error::new(kind, format!("{name} cannot be frozen: {problem}"))
    }

    pub(super) fn check_not_frozen(&self, action: &str) -> Result<()> {
        if !self.is_frozen() {
            return Ok(());
        }
        let name = WorkspaceName(self.id());
        let message = format!("{name} is frozen, and cannot {action}; make a new workspace");
        Err(Error::new(ErrorKind::Argument, message))
    }

    /// An error that takes no memory. The workspace is frozen.
    pub(crate) fn refuse_frozen(&self, kind: ErrorKind, message: fmt::Arguments<'_>) -> Error {
        let refusals = self.refusals.get().expect("it is frozen");
        refusals.lend(kind, message)
    }

    /// Refills the thread's reserve for errors, which a frozen workspace does without.
    #[inline]
    pub(super) fn prepare_for_errors(&self) {
        if !self.is_frozen() {
            out_of_memory::prepare();
        }
    }

    pub(super) fn reserve_as_configured(&self) -> Result<()> {
        match self.config.reserved_buffers {
            0 => Ok(()),
            buffers => self.reserve_bookkeeping(buffers),
        }
    }

    /// Takes resident bookkeeping for this many live buffers. No cycle may be open.
    fn reserve_bookkeeping(&self, buffers: usize) -> Result<()> {
        let reserve = || {
            // A request is placed before its header is refused.
            self.ledger
                .borrow_mut()
                .reserve_for(buffers.checked_add(1)?)?;
            if self.kind == WorkspaceKind::Ring {
                self.ring_headers.borrow_mut().reserve(buffers)?;
                return self.records.reserve(0);
            }
            self.records.reserve(buffers)
        };
        reserve().ok_or_else(|| {
            let (cause, name) = (out_of_memory::error(), WorkspaceName(self.id()));
            let message = format!(
                "{name} cannot have the bookkeeping for {buffers} live buffers; lower \
                 Config::reserve_buffers, or keep fewer alive"
            );
            Error::new(ErrorKind::OutOfMemory, message).with_source(cause)
        })
    }
}
