//! Blocks of ordinary host memory.
#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::fmt;
use std::ptr::NonNull;

use crate::{BlockSource, Error, ErrorKind, Result};

/// A cache line, and the widest SIMD vector.
pub(crate) const ALIGNMENT: usize = 64;
const HUGE_PAGE: usize = 2 << 20;

pub(crate) struct Host;

fn layout(bytes: usize) -> Option<Layout> {
    let alignment = if bytes >= HUGE_PAGE {
        HUGE_PAGE
    } else {
        ALIGNMENT
    };
    Layout::from_size_align(bytes.max(1), alignment).ok()
}

pub(crate) fn refusal() -> Error {
    Error::new(ErrorKind::OutOfMemory, "the system refused the allocation")
}

/// The start and the bytes of the pages of this size that lie wholly in a range, if any do.
fn whole_pages(start: NonNull<u8>, bytes: usize, page: usize) -> Option<(*mut u8, usize)> {
    let padding = start.addr().get().wrapping_neg() % page;
    let whole = bytes.saturating_sub(padding) / page * page;
    (whole > 0).then(|| (start.as_ptr().wrapping_add(padding), whole))
}

/// Returns the pages of a block to the system. An allocator may keep a freed block resident.
///
/// # Safety
///
/// The range is a live block of [`Host`], whose content is not needed.
pub(crate) unsafe fn discard_pages(start: NonNull<u8>, bytes: usize) {
    // A multiple of every page size in use.
    const PAGES: usize = 64 << 10;
    if let Some(_pages) = whole_pages(start, bytes, PAGES) {
        #[cfg(all(target_os = "linux", not(miri)))]
        // SAFETY: the pages lie inside the block, so losing their content harms nobody.
        unsafe {
            libc::madvise(_pages.0.cast(), _pages.1, libc::MADV_DONTNEED);
        }
    }
}

/// Asks for the huge pages that lie wholly in a new allocation. They make far fewer faults.
pub(crate) fn ask_for_huge_pages(start: NonNull<u8>, bytes: usize) {
    if let Some(_pages) = whole_pages(start, bytes, HUGE_PAGE) {
        #[cfg(all(target_os = "linux", not(miri)))]
        // SAFETY: this advice changes no content, and a kernel that declines it does no harm.
        unsafe {
            libc::madvise(_pages.0.cast(), _pages.1, libc::MADV_HUGEPAGE);
        }
    }
}

/// Asks glibc to return its free pages, among which are those of freed spills.
pub(crate) fn trim_allocator() {
    #[cfg(all(target_os = "linux", target_env = "gnu", not(miri)))]
    // SAFETY: the call has no precondition, and touches only free memory.
    unsafe {
        libc::malloc_trim(0);
    }
}

// SAFETY: blocks come from the global allocator, aligned to at least `ALIGNMENT`.
unsafe impl BlockSource for Host {
    fn device(&self) -> Option<u32> {
        None
    }

    fn alignment(&self) -> usize {
        ALIGNMENT
    }

    fn allocate(&self, bytes: usize) -> Result<NonNull<u8>> {
        let layout = layout(bytes).ok_or_else(refusal)?;
        // SAFETY: the layout's size is not zero.
        let start = NonNull::new(unsafe { alloc::alloc(layout) }).ok_or_else(refusal)?;
        ask_for_huge_pages(start, bytes);
        Ok(start)
    }

    unsafe fn release(&self, start: NonNull<u8>, bytes: usize) {
        let layout = layout(bytes).expect("the block was allocated with this layout");
        // SAFETY: the caller passes what `allocate` took and gave, so the layout is the same.
        unsafe { alloc::dealloc(start.as_ptr(), layout) }
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("cpu")
    }
}
