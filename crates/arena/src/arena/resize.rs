//! Exchanging the workspace's block between cycles.

use super::Arena;
use crate::blocks::block::Block;
use crate::blocks::pages;
use crate::config::WorkspaceKind;
use crate::sizing::{Resize, SizeRequest};
use crate::{Result, events, messages};

impl Arena {
    pub(super) fn take_first_block(&self) -> Result<()> {
        if self.has_a_block() {
            self.exchange_within_limit(0, self.config.initial_capacity())?;
        }
        Ok(())
    }

    /// Learns or trims now, or else when the open cycle ends.
    pub(crate) fn request_size(&self, request: SizeRequest) -> Result<()> {
        self.check_not_frozen("change its size")?;
        if matches!(request, SizeRequest::Trim) {
            self.trim_routed();
        }
        self.collect_mail();
        self.release_parked();
        self.drop_retired();
        let capacity = self.capacity();
        let mut sizing = self.sizing.borrow_mut();
        if self.guards.get() > 0 {
            sizing.deferred = Some(request);
            return Ok(());
        }
        let capacity = sizing.settled(capacity);
        let resize = sizing.answer(&self.config, request, capacity);
        self.ledger.borrow_mut().want_slot(sizing.slot());
        drop(sizing);
        resize.map_or(Ok(()), |resize| self.resize(resize))
    }

    #[cold]
    pub(super) fn resize(&self, resize: Resize) -> Result<()> {
        if matches!(resize, Resize::Shrink(_)) {
            self.blocks.clear_cache();
        }
        if !self.may_resize() {
            return Ok(());
        }
        let from = self.capacity();
        let settled = self.sizing.borrow().settled(from);
        let to = match resize {
            Resize::Grow(to) => to
                .min(self.largest_block(&self.ledger.borrow()))
                .max(settled),
            Resize::Shrink(to) => to.max(self.plan_anew()).min(settled),
            Resize::Restore => settled,
        };
        if to != from {
            self.exchange_within_limit(from, to)?;
        }
        if self.capacity() == to && self.guards.get() == 0 {
            let mut sizing = self.sizing.borrow_mut();
            sizing.settled_capacity = None;
            sizing.has_learned |= to > settled;
        }
        if matches!(resize, Resize::Shrink(_)) {
            self.trim_bookkeeping();
        }
        if self.capacity() != from {
            events::resize(self, from, self.capacity());
        }
        Ok(())
    }

    /// The limit holds even for a moment, so where two blocks do not fit the old one goes first.
    fn exchange_within_limit(&self, from: usize, to: usize) -> Result<()> {
        if let Some(budget) = &self.budget {
            return self.exchange_within(budget, to);
        }
        if self.config.limit.is_none() || to <= self.blocks.room() {
            return self.exchange_block(to);
        }
        if self.ledger.borrow().stats.live_bytes > 0 {
            // Leases keep the old block. A later cycle will ask again.
            return Ok(());
        }
        self.exchange_block(0)?;
        let outcome = self.exchange_block(to.min(self.blocks.room()));
        outcome.inspect_err(|_| drop(self.exchange_block(from.min(self.blocks.room()))))
    }

    pub(super) fn exchange_block(&self, bytes: usize) -> Result<()> {
        let block = self.new_block(bytes)?;
        // A source or a subscriber may have opened a cycle meanwhile. A later one will ask again.
        if self.guards.get() == 0 {
            self.install(block);
        }
        Ok(())
    }

    /// A block of `bytes`, or none for zero. The caller has checked that the limit has room.
    pub(super) fn new_block(&self, bytes: usize) -> Result<Option<Block>> {
        if bytes == 0 {
            return Ok(None);
        }
        let block = self.blocks.block(bytes, self.config.file.as_ref());
        let block = block.map_err(|cause| messages::no_block(self, bytes, cause))?;
        if self.config.locks {
            let locked = pages::lock(block.start(), bytes);
            locked.map_err(|cause| messages::no_lock(self, bytes, cause))?;
        }
        if self.config.prefaults {
            // SAFETY: `prefaults` is set for host memory only, and the block is new.
            unsafe { pages::prefault(block.start(), bytes) };
        }
        self.poison_new(&block);
        Ok(Some(block))
    }

    /// `block` has not been handed out yet.
    pub(super) fn poison_new(&self, block: &Block) {
        if self.debug.poisons {
            // SAFETY: `poisons` is set for host memory only, and the block is new.
            unsafe { block.poison(block.len()) }
        }
    }

    /// Replaces the block. The old one is freed with the last buffer in it.
    pub(super) fn install(&self, block: Option<Block>) {
        self.release_parked();
        let old = self.ledger.borrow_mut().install(block);
        self.publish();
        drop(old);
    }

    fn trim_bookkeeping(&self) {
        if self.guards.get() == 0 {
            self.records.trim();
            self.store.take();
            self.ledger.borrow_mut().trim_tables();
            self.ring_headers.borrow_mut().trim();
            // If that cannot be had now, it grows on demand.
            let _ = self.reserve_as_configured();
            self.publish();
        }
    }

    pub(super) fn has_a_block(&self) -> bool {
        self.kind != WorkspaceKind::Bypass && !self.debug.spills_everything
    }

    pub(super) fn may_resize(&self) -> bool {
        self.has_a_block() && !self.config.maps_a_named_file()
    }

    pub(super) fn capacity(&self) -> usize {
        self.ledger.borrow().stats.capacity
    }
}
