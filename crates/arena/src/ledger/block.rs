//! Changing the ledger's block, with or without live buffers in it.

use std::mem;
use std::ptr::NonNull;

use super::Ledger;
use super::outside::Backing;
use crate::blocks::block::Block;
use crate::strategy::{AnyStrategy, Strategy, with_strategy};
use crate::sync::Arc;

impl Ledger {
    pub(crate) fn block(&self) -> Option<&Block> {
        self.block.as_deref()
    }

    /// Replaces the block, and returns the old one. Live buffers keep the old block alive, and
    /// their ranges in the new one stay unused until they come back.
    #[must_use]
    pub(crate) fn install(&mut self, block: Option<Block>) -> Option<Arc<Block>> {
        self.stats.capacity = block.as_ref().map_or(0, Block::len);
        self.start = block.as_ref().map_or(NonNull::dangling(), Block::start);
        if self.stats.live_bytes == 0 {
            // A first cycle has an entry for every buffer, and the new block should need none.
            self.outside.trim();
        }
        let old = mem::replace(&mut self.block, block.map(Arc::new))?;
        with_strategy!(&mut self.strategy, it => {
            for (range, _) in it.buffers_to_keep() {
                if !self.outside.has(range) {
                    self.outside.insert(range, Backing::EarlierBlock(Arc::clone(&old)));
                }
            }
        });
        Some(old)
    }

    /// The offset from which on no buffer uses the block.
    pub(crate) fn used_end(&mut self) -> usize {
        if matches!(self.strategy, AnyStrategy::Ring(_)) {
            let is_unused = self.block.as_mut().and_then(Arc::get_mut).is_some();
            return if is_unused { 0 } else { self.stats.capacity };
        }
        with_strategy!(&mut self.strategy, it => {
            let inside = it.buffers_to_keep().filter(|&(range, _)| !self.outside.has(range));
            inside.fold(0, |highest, (_, end)| end.max(highest))
        })
    }

    /// Lets `shorten` cut off the end of the block, unless a ring's buffers share it.
    pub(crate) fn shorten_block(&mut self, shorten: impl FnOnce(&mut Block)) {
        if let Some(block) = self.block.as_mut().and_then(Arc::get_mut) {
            shorten(block);
            self.stats.capacity = block.len();
        }
    }
}
