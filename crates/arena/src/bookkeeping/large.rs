//! Records too large for a size class, which are nearly always growing vectors.
//!
//! Each has a slot with a heap allocation, which grows with it and stays for the next. A request
//! takes the first free slot whatever its size, so a repeated cycle finds every slot large enough.

use std::alloc::{self, Layout};
use std::ptr::NonNull;

use crate::blocks::pages;

#[derive(Default)]
pub(super) struct LargeRecords {
    slots: Vec<LargeSlot>,
    bytes: usize,
    is_frozen: bool,
}

struct LargeSlot {
    start: NonNull<u8>,
    layout: Layout,
    is_free: bool,
}

impl LargeRecords {
    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn take(&mut self, layout: Layout) -> Option<NonNull<u8>> {
        let suits = |slot: &LargeSlot| slot.is_free && slot.layout.align() >= layout.align();
        if let Some(index) = self.slots.iter().position(suits) {
            return self.fill(index, layout.size());
        }
        if self.is_frozen {
            return None;
        }
        self.slots.try_reserve(1).ok()?;
        // SAFETY: no record is empty.
        let start = NonNull::new(unsafe { alloc::alloc(layout) })?;
        self.bytes += layout.size();
        self.slots.push(LargeSlot {
            start,
            layout,
            is_free: false,
        });
        Some(start)
    }

    pub(super) fn grow(&mut self, record: NonNull<u8>, size: usize) -> Option<NonNull<u8>> {
        self.fill(self.index_of(record), size)
    }

    pub(super) fn put(&mut self, record: NonNull<u8>) {
        let index = self.index_of(record);
        self.slots[index].is_free = true;
    }

    pub(super) fn put_all(&mut self) {
        self.slots.iter_mut().for_each(|slot| slot.is_free = true);
    }

    /// Makes the free slots resident, and refuses from now on what no slot holds.
    pub(super) fn freeze(&mut self) {
        for slot in self.slots.iter().filter(|slot| slot.is_free) {
            // SAFETY: the slot is ours, and no record uses it.
            unsafe { pages::prefault(slot.start, slot.layout.size()) };
        }
        self.is_frozen = true;
    }

    fn index_of(&self, record: NonNull<u8>) -> usize {
        let index = self.slots.iter().rposition(|slot| slot.start == record);
        index.expect("a large record has a slot")
    }

    /// Gives a slot at least `size` bytes, with its content, and marks it as used.
    fn fill(&mut self, index: usize, size: usize) -> Option<NonNull<u8>> {
        let slot = &mut self.slots[index];
        if size > slot.layout.size() {
            if self.is_frozen {
                return None;
            }
            let layout = Layout::from_size_align(size, slot.layout.align()).ok()?;
            // SAFETY: the slot was allocated with its layout, and the new one is valid.
            let start = unsafe { alloc::realloc(slot.start.as_ptr(), slot.layout, size) };
            slot.start = NonNull::new(start)?;
            self.bytes += size - slot.layout.size();
            slot.layout = layout;
        }
        slot.is_free = false;
        Some(slot.start)
    }
}

impl Drop for LargeSlot {
    fn drop(&mut self) {
        // SAFETY: the slot was allocated with its layout, and is dropped only outside a cycle.
        unsafe {
            pages::discard(self.start, self.layout.size());
            alloc::dealloc(self.start.as_ptr(), self.layout);
        }
    }
}
