//! Taking blocks, and exchanging the workspace's block between cycles.

use super::Arena;
use crate::blocks::block::Block;
use crate::blocks::host;
use crate::blocks::mapped::MappedFile;
use crate::config::Kind;
use crate::placement::sizing::{Ask, Change};
use crate::sync::Arc;
use crate::{Result, events};

impl Arena {
    pub(super) fn take_first_block(&self) -> Result<()> {
        if self.has_a_block() {
            self.exchange_block(self.config.initial_capacity())?;
        }
        Ok(())
    }

    pub(crate) fn ask(&self, ask: Ask) -> Result<()> {
        let capacity = self.stats().capacity;
        if self.guards.get() > 0 {
            self.sizing.borrow_mut().deferred = Some(ask);
            return Ok(());
        }
        let change = self.sizing.borrow_mut().answer(&self.config, ask, capacity);
        self.ledger
            .borrow_mut()
            .want_slot(self.sizing.borrow().slot());
        change.map_or(Ok(()), |change| self.resize(change))
    }

    #[cold]
    pub(super) fn resize(&self, change: Change) -> Result<()> {
        if !self.has_a_block() || self.config.maps_a_named_file() {
            return Ok(());
        }
        let from = self.capacity();
        match change {
            Change::Grow(to) if to > from => {
                self.exchange_within_limit(from, to)?;
                self.sizing.borrow_mut().has_learned |= self.capacity() > from;
            }
            Change::Grow(_) => {}
            Change::Shrink(to) => {
                let to = to.max(self.plan_anew());
                if to < from {
                    self.exchange_within_limit(from, to)?;
                }
                self.trim_bookkeeping();
            }
        }
        if self.capacity() != from {
            events::resize(self, from, self.capacity());
        }
        Ok(())
    }

    /// The limit holds even for a moment, so where two blocks do not fit the old one goes first.
    fn exchange_within_limit(&self, from: usize, to: usize) -> Result<()> {
        if to <= self.room() {
            return self.exchange_block(to);
        }
        if self.ledger.borrow().stats.live_bytes > 0 {
            // Leases keep the old block. A later cycle will ask again.
            return Ok(());
        }
        self.exchange_block(0)?;
        let outcome = self.exchange_block(to.min(self.room()));
        outcome.inspect_err(|_| drop(self.exchange_block(from.min(self.room()))))
    }

    fn exchange_block(&self, bytes: usize) -> Result<()> {
        let config = &self.config;
        let block = (bytes > 0).then(|| self.new_block(bytes, config.file.as_ref()));
        let block = block
            .transpose()
            .map_err(|cause| events::no_block(self.id(), bytes, config, cause))?;
        // A source or a subscriber may have opened a cycle meanwhile. A later one will ask again.
        if self.guards.get() > 0 {
            return Ok(());
        }
        let old = self.ledger.borrow_mut().install(block);
        self.publish();
        if let Some(Ok(old)) = old.map(Arc::try_unwrap) {
            old.discard();
        }
        Ok(())
    }

    /// A block or a spill. The caller has checked that there is [`room`](Self::room).
    pub(super) fn new_block(&self, bytes: usize, file: Option<&MappedFile>) -> Result<Block> {
        let charge = self.board.charge(bytes).ok_or_else(host::refusal)?;
        let block = match file {
            Some(file) => Block::mapped(file, bytes, charge)?,
            None => Block::new(self.config.memory, bytes, Some(charge))?,
        };
        if self.debug.poisons {
            // SAFETY: `poisons` is set for host memory only, and the block is new.
            unsafe { block.poison(bytes) }
        }
        Ok(block)
    }

    /// How many more bytes the limit allows.
    pub(super) fn room(&self) -> usize {
        let room = |limit: usize| limit.saturating_sub(self.board.held());
        self.config.limit.map_or(usize::MAX, room)
    }

    fn trim_bookkeeping(&self) {
        if self.guards.get() == 0 {
            self.records.trim();
            self.ledger.borrow_mut().trim_tables();
            self.ring_headers.borrow_mut().spare = Vec::new();
        }
        host::trim_allocator();
    }

    fn has_a_block(&self) -> bool {
        self.kind != Kind::Bypass && !self.debug.spills_everything
    }

    pub(super) fn capacity(&self) -> usize {
        self.ledger.borrow().stats.capacity
    }
}
