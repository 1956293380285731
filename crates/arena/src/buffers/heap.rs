//! Buffers that belong to no workspace.
#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::ptr::NonNull;

use crate::blocks::{host, pages};
use crate::buffers::header::{Header, HeaderFlags, Standalone};
use crate::ledger::Grant;
use crate::raw::Request;
use crate::strategy::Ticket;
use crate::sync::AtomicUsize;
use crate::{Memory, Result, messages, out_of_memory};

/// The allocation that holds a header, and is freed even if a source panics.
struct HeaderAllocation(NonNull<Standalone>, Layout);

impl Drop for HeaderAllocation {
    fn drop(&mut self) {
        // SAFETY: `allocate` took it with this layout, and a header of the heap owns nothing.
        unsafe { alloc::dealloc(self.0.as_ptr().cast(), self.1) }
    }
}

/// Host bytes follow their header. They are aligned by hand, since an over-aligned `malloc` is
/// several times slower, and fragments glibc's heap.
fn layout(memory: Memory, len: usize) -> Option<Layout> {
    if memory != Memory::host() {
        return Some(Layout::new::<Standalone>());
    }
    let size = len.checked_add(size_of::<Standalone>() + host::ALIGNMENT)?;
    Layout::from_size_align(size, align_of::<Standalone>()).ok()
}

/// Makes a header with a count of one, and its bytes, from the plain allocator of `memory`.
pub(super) fn allocate(memory: Memory, request: &Request<'_>) -> Result<NonNull<Header>> {
    let unavailable = |cause| messages::unavailable(request, memory, cause);
    let (len, flags) = (request.bytes, HeaderFlags::new(memory));
    let allocation = layout(memory, len).and_then(|layout| {
        // SAFETY: the layout holds a header, so it is not empty.
        let start = NonNull::new(unsafe { alloc::alloc(layout) })?;
        Some(HeaderAllocation(start.cast(), layout))
    });
    let allocation = allocation.ok_or_else(|| unavailable(out_of_memory::error()))?;
    let start = allocation.0;
    let data = if flags.is_host() {
        let end = start.addr().get() + size_of::<Standalone>();
        let padding = end.wrapping_neg() % host::ALIGNMENT;
        // SAFETY: the layout has room for the header, the padding and the bytes.
        let data = unsafe { start.add(1).cast::<u8>().add(padding) };
        pages::ask_for_huge_pages(data, len);
        data
    } else if len > 0 {
        memory.source().allocate(len).map_err(unavailable)?
    } else {
        Grant::empty(memory.alignment()).data
    };
    std::mem::forget(allocation);
    let header = Header {
        count: AtomicUsize::new(1),
        data,
        len,
        arena: None,
        ticket: Ticket::Empty,
        flags,
    };
    let ring = None;
    // SAFETY: the allocation is fresh and starts with room for a header.
    unsafe {
        start.write(Standalone {
            header,
            memory,
            ring,
        })
    };
    Ok(start.cast())
}

/// # Safety
///
/// The header came from [`allocate`], and no handle to it is left.
#[inline]
pub(super) unsafe fn release(start: NonNull<Standalone>) {
    // SAFETY: the header is still intact.
    let Standalone { header, memory, .. } = unsafe { start.as_ref() };
    let len = if header.flags.is_borrowed {
        0
    } else {
        header.len
    };
    let layout = layout(*memory, len).expect("it was allocated with this layout");
    let _allocation = HeaderAllocation(start, layout);
    if !header.flags.is_host() && len > 0 {
        // SAFETY: `allocate` got these bytes from this source.
        unsafe { memory.source().release(header.data, len) }
    }
}
