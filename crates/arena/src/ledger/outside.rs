//! The memory of a scope's live buffers that lie outside its block.
//!
//! The workspace holds it, and not the buffers, so that forgotten ones can be freed.

use crate::blocks::block::Block;
use crate::placer::Range;
use crate::sync::Arc;
use crate::table;

/// It is only ever dropped, and not under the ledger's borrow.
pub(crate) enum Backing {
    Spill(#[expect(dead_code, reason = "it is held to be dropped")] Block),
    /// The block was replaced within a cycle, and lives as long as its buffers.
    EarlierBlock(#[expect(dead_code, reason = "it is held to be dropped")] Arc<Block>),
}

#[derive(Default)]
pub(super) struct Outside {
    by_range: Vec<Option<Backing>>,
    len: usize,
    /// What has been released, and waits to be dropped.
    retired: Vec<Backing>,
}

impl Outside {
    /// How many live buffers lie outside the block.
    #[inline(always)]
    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn has(&self, range: Range) -> bool {
        matches!(self.by_range.get(range.index()), Some(Some(_)))
    }

    /// Makes room for `range`, unless the host is out of memory.
    pub(super) fn reserve(&mut self, range: Range) -> Option<()> {
        table::reserve(&mut self.retired, 1)?;
        table::reserve(&mut self.by_range, range.index() + 1)
    }

    pub(super) fn insert(&mut self, range: Range, backing: Backing) {
        if self.by_range.len() <= range.index() {
            self.by_range.resize_with(range.index() + 1, || None);
        }
        self.by_range[range.index()] = Some(backing);
        self.len += 1;
    }

    #[cold]
    pub(super) fn retire(&mut self, range: Range) {
        if let Some(backing) = self.by_range.get_mut(range.index()).and_then(Option::take) {
            self.retired.push(backing);
            self.len -= 1;
        }
    }

    pub(super) fn retire_all(&mut self) {
        self.retired.extend(self.by_range.drain(..).flatten());
        self.len = 0;
    }

    #[inline]
    pub(super) fn pop_retired(&mut self) -> Option<Backing> {
        self.retired.pop()
    }

    pub(super) fn trim(&mut self) {
        if self.len == 0 {
            self.by_range = Vec::new();
        }
        self.retired.shrink_to_fit();
    }

    #[inline]
    pub(super) fn table_bytes(&self) -> usize {
        table::bytes(&self.by_range) + table::bytes(&self.retired)
    }
}
