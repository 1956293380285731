//! An owned run of bytes.
#![allow(unsafe_code)]

use std::ptr::NonNull;

use crate::blocks::host;
use crate::blocks::mapped::{MappedFile, Mapping};
use crate::debug::POISON;
use crate::report::board::Charge;
use crate::{Memory, Result};

/// A workspace's block, a spill, or a heap buffer of a device. Making or dropping one runs its
/// source's code.
pub(crate) struct Block {
    start: NonNull<u8>,
    bytes: usize,
    origin: Origin,
    /// Last, so that the bytes count until they are gone.
    _charge: Option<Charge>,
}

enum Origin {
    Source(Memory),
    File { _mapping: Mapping },
}

// SAFETY: a block only lends its address, and a source releases on any thread.
unsafe impl Send for Block {}
// SAFETY: as above.
unsafe impl Sync for Block {}

impl Block {
    pub(crate) fn new(memory: Memory, bytes: usize, charge: Option<Charge>) -> Result<Self> {
        assert!(bytes > 0, "empty buffers have no block");
        Ok(Self {
            start: memory.source().allocate(bytes)?,
            bytes,
            origin: Origin::Source(memory),
            _charge: charge,
        })
    }

    pub(crate) fn mapped(file: &MappedFile, bytes: usize, charge: Charge) -> Result<Self> {
        let mapping = Mapping::new(file, bytes)?;
        Ok(Self {
            start: mapping.start(),
            bytes,
            origin: Origin::File { _mapping: mapping },
            _charge: Some(charge),
        })
    }

    pub(crate) fn len(&self) -> usize {
        self.bytes
    }

    /// Plain address arithmetic, since a device's block is no allocation of the host.
    #[inline]
    pub(crate) fn at(&self, offset: usize) -> NonNull<u8> {
        debug_assert!(offset < self.bytes);
        self.start.map_addr(|start| start.saturating_add(offset))
    }

    /// Overwrites the block up to the offset `end`, which may lie past it.
    ///
    /// # Safety
    ///
    /// The host can write to the block, and nothing uses those bytes.
    #[cold]
    pub(crate) unsafe fn poison(&self, end: usize) {
        // SAFETY: the range lies in the block, and the caller vouches for the rest.
        unsafe { self.start.write_bytes(POISON, end.min(self.bytes)) }
    }

    /// Frees the block, and sees to it that its pages do not stay resident.
    pub(crate) fn discard(self) {
        if matches!(self.origin, Origin::Source(memory) if memory == Memory::host()) {
            // SAFETY: it is a block of the host, and this is its only owner.
            unsafe { host::discard_pages(self.start, self.bytes) }
        }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if let Origin::Source(memory) = self.origin {
            // SAFETY: `new` got the block from this source, and this is its only owner.
            unsafe { memory.source().release(self.start, self.bytes) }
        }
    }
}
