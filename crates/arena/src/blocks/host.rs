//! Host memory from the global allocator.
#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::fmt;
use std::ptr::NonNull;

use crate::{BlockSource, Result, out_of_memory, routing};

/// A cache line, and the widest SIMD vector.
pub(crate) const ALIGNMENT: usize = 64;
/// What `malloc` gives unasked.
const MALLOC_ALIGNMENT: usize = 16;
/// The extra bytes that [`allocate_padded`] takes.
pub(crate) const PADDING: usize = ALIGNMENT - MALLOC_ALIGNMENT;

fn padded_layout(bytes: usize) -> Option<Layout> {
    Layout::from_size_align(bytes.checked_add(PADDING)?, MALLOC_ALIGNMENT).ok()
}

/// Takes memory that has `bytes` from its first aligned address on. An over-aligned `malloc` is
/// several times slower, and fragments glibc's heap.
pub(super) fn allocate_padded(bytes: usize) -> Option<NonNull<u8>> {
    let layout = padded_layout(bytes)?;
    // SAFETY: the layout's size is not zero.
    NonNull::new(routing::unrouted(|| unsafe { alloc::alloc(layout) }))
}

/// # Safety
///
/// `base` came from `allocate_padded(bytes)`, and is not used again.
pub(super) unsafe fn release_padded(base: NonNull<u8>, bytes: usize) {
    let layout = padded_layout(bytes).expect("it was allocated with this layout");
    // SAFETY: the caller says so.
    unsafe { alloc::dealloc(base.as_ptr(), layout) }
}

/// Allocations of exactly the size asked for, in which a sanitizer sees an overrun of one byte.
pub(crate) struct ExactHost;

// SAFETY: blocks come from the global allocator, aligned to `ALIGNMENT`.
unsafe impl BlockSource for ExactHost {
    fn device(&self) -> Option<u32> {
        None
    }

    fn alignment(&self) -> usize {
        ALIGNMENT
    }

    fn allocate(&self, bytes: usize) -> Result<NonNull<u8>> {
        let layout = Layout::from_size_align(bytes.max(1), ALIGNMENT).ok();
        // SAFETY: the layout's size is not zero.
        let start = layout.and_then(|layout| NonNull::new(unsafe { alloc::alloc(layout) }));
        start.ok_or_else(out_of_memory::error)
    }

    unsafe fn release(&self, start: NonNull<u8>, bytes: usize) {
        let layout = Layout::from_size_align(bytes.max(1), ALIGNMENT);
        let layout = layout.expect("the block was allocated with this layout");
        // SAFETY: the caller passes what `allocate` took and gave, so the layout is the same.
        unsafe { alloc::dealloc(start.as_ptr(), layout) }
    }
}

impl fmt::Display for ExactHost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("cpu")
    }
}
