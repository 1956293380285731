//! An owned run of bytes.
#![allow(unsafe_code)]

use std::ptr::NonNull;
use std::sync::Arc;

use allocator_api2::boxed::Box;

use crate::blocks::allocator::BlockAllocator;
use crate::blocks::file::FileMapping;
use crate::blocks::host;
use crate::blocks::pages::{self, Pages};
use crate::debug::POISON;
use crate::{Result, out_of_memory};

/// A workspace's block or a spill, which counts as held while it lives. Making or dropping one
/// runs its source's code. It is four words, since a first cycle has one for each live array.
pub(crate) struct Block {
    /// The bytes begin at the first aligned address from here on.
    base: NonNull<u8>,
    len: usize,
    allocator: Arc<BlockAllocator>,
    mapping: Option<Box<Mapping>>,
}

pub(super) enum Mapping {
    Pages(Pages),
    /// These go to the cache afterwards.
    SpillPages(Pages),
    File(FileMapping),
}

// SAFETY: a block only lends its address, and a source releases on any thread.
unsafe impl Send for Block {}
// SAFETY: as above.
unsafe impl Sync for Block {}

impl Block {
    /// A block from the allocator's source, or else from the heap.
    pub(super) fn allocated(allocator: &Arc<BlockAllocator>, len: usize) -> Result<Self> {
        assert!(len > 0, "empty buffers have no block");
        // The bytes count first, since a source may use the workspace.
        let charge = allocator.counters.charge(len);
        let charge = charge.ok_or_else(out_of_memory::error)?;
        let base = match allocator.source {
            Some(memory) => memory.source().allocate(len)?,
            None => host::allocate_padded(len).ok_or_else(out_of_memory::error)?,
        };
        charge.keep();
        Ok(Self {
            base,
            len,
            allocator: Arc::clone(allocator),
            mapping: None,
        })
    }

    /// The first `len` bytes of `mapping`.
    pub(super) fn mapped(
        allocator: &Arc<BlockAllocator>,
        mapping: Mapping,
        len: usize,
    ) -> Result<Self> {
        let base = match &mapping {
            Mapping::Pages(pages) | Mapping::SpillPages(pages) => pages.start(),
            Mapping::File(file) => file.start(),
        };
        let mapping = Box::try_new(mapping).map_err(|_| out_of_memory::error())?;
        let charge = allocator.counters.charge(len);
        charge.ok_or_else(out_of_memory::error)?.keep();
        if let Mapping::SpillPages(pages) = &*mapping {
            // SAFETY: the block uses `len` bytes, and gives the pages to the cache when it drops.
            allocator.with_cache(|cache| unsafe { cache.note_unused_end(pages, len) });
        }
        Ok(Self {
            base,
            len,
            allocator: Arc::clone(allocator),
            mapping: Some(mapping),
        })
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// Plain address arithmetic, since a device's block is no allocation of the host.
    pub(crate) fn start(&self) -> NonNull<u8> {
        let padding = self.base.addr().get().wrapping_neg() % host::ALIGNMENT;
        self.base.map_addr(|base| base.saturating_add(padding))
    }

    /// Overwrites the block up to the offset `end`, which may lie past it.
    ///
    /// # Safety
    ///
    /// The host can write to the block, and nothing uses those bytes.
    #[cold]
    pub(crate) unsafe fn poison(&self, end: usize) {
        // SAFETY: the range lies in the block, and the caller vouches for the rest.
        unsafe { self.start().write_bytes(POISON, end.min(self.len)) }
    }

    /// The least length that [`truncate`](Self::truncate) can give the block and keep `bytes`.
    pub(crate) fn shortest_with(&self, bytes: usize) -> usize {
        match self.mapping.as_deref() {
            Some(Mapping::Pages(_)) if pages::CAN_DISCARD && !self.allocator.locks => {
                bytes.next_multiple_of(pages::page_size()).min(self.len)
            }
            _ => self.len,
        }
    }

    /// Returns the pages past the first `bytes` to the system, as far as the block allows.
    ///
    /// # Safety
    ///
    /// Nothing uses the block past `bytes`.
    pub(crate) unsafe fn truncate(&mut self, bytes: usize) {
        let len = self.shortest_with(bytes);
        if len < self.len {
            // SAFETY: only a mapping of the host gets shorter, and the caller vouches for its end.
            unsafe { pages::discard(self.base.add(len), self.len - len) };
            drop(self.allocator.counters.resume_charge(self.len - len));
            self.len = len;
        }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // The bytes count until they are gone, and no longer, even if the source panics.
        let _charge = self.allocator.counters.resume_charge(self.len);
        match (
            self.mapping.take().map(Box::into_inner),
            self.allocator.source,
        ) {
            (Some(Mapping::SpillPages(pages)), _) => {
                self.allocator.with_cache(|cache| cache.put(pages));
            }
            (Some(mapping), _) => drop(mapping),
            // SAFETY: `allocated` got the block from this source, and this is its only owner.
            (None, Some(memory)) => unsafe { memory.source().release(self.base, self.len) },
            // SAFETY: the same, from the heap.
            (None, None) => unsafe { host::release_padded(self.base, self.len) },
        }
    }
}
