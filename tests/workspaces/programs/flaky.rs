//! Host memory that refuses when the thread's test says so.
#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::cell::Cell;
use std::fmt;
use std::ptr::NonNull;

use ndspace_arena::{BlockSource, Error, ErrorKind, Memory, Result};

thread_local!(pub static REFUSES: Cell<bool> = const { Cell::new(false) });

struct Flaky;

pub fn memory() -> Memory {
    Memory::new(&Flaky)
}

fn layout(bytes: usize) -> Layout {
    Layout::from_size_align(bytes, 64).unwrap()
}

// SAFETY: blocks come from the global allocator, with the stated alignment.
unsafe impl BlockSource for Flaky {
    fn device(&self) -> Option<u32> {
        None
    }

    fn alignment(&self) -> usize {
        64
    }

    fn allocate(&self, bytes: usize) -> Result<NonNull<u8>> {
        if REFUSES.get() {
            return Err(Error::new(ErrorKind::OutOfMemory, "refused by the test"));
        }
        // SAFETY: `bytes` is never zero.
        Ok(NonNull::new(unsafe { alloc::alloc(layout(bytes)) }).unwrap())
    }

    unsafe fn release(&self, start: NonNull<u8>, bytes: usize) {
        // SAFETY: `allocate` used this layout.
        unsafe { alloc::dealloc(start.as_ptr(), layout(bytes)) }
    }
}

impl fmt::Display for Flaky {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("flaky memory")
    }
}
