//! A source of blocks that counts them, can refuse, and can call back.
#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::fmt;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Mutex, OnceLock};

use ndspace_arena::{BlockSource, Error, ErrorKind, Memory, Result};

#[derive(Debug, Default)]
pub struct TestSource {
    device: Option<u32>,
    held: AtomicUsize,
    most_held: AtomicUsize,
    refuses: AtomicBool,
    pub callback: OnceLock<fn()>,
}

impl TestSource {
    pub fn pinned() -> &'static Self {
        Self::default().keep()
    }

    pub fn device(index: u32) -> &'static Self {
        let device = Some(index);
        Self {
            device,
            ..Self::default()
        }
        .keep()
    }

    /// Stays reachable, so that a leak checker reports real leaks only.
    fn keep(self) -> &'static Self {
        static ALL: Mutex<Vec<&TestSource>> = Mutex::new(Vec::new());
        let source = Box::leak(Box::new(self));
        ALL.lock().unwrap().push(source);
        source
    }

    pub fn held(&self) -> usize {
        self.held.load(SeqCst)
    }

    pub fn most_held(&self) -> usize {
        self.most_held.load(SeqCst)
    }

    pub fn refuse(&self, refuses: bool) {
        self.refuses.store(refuses, SeqCst);
    }

    fn layout(&self, bytes: usize) -> Layout {
        self.callback.get().inspect(|callback| callback());
        Layout::from_size_align(bytes, self.alignment()).unwrap()
    }
}

// SAFETY: blocks come from the global allocator, with the stated alignment.
unsafe impl BlockSource for TestSource {
    fn device(&self) -> Option<u32> {
        self.device
    }

    fn alignment(&self) -> usize {
        self.device.map_or(64, |_| 256)
    }

    fn allocate(&self, bytes: usize) -> Result<NonNull<u8>> {
        if self.refuses.load(SeqCst) {
            return Err(Error::new(ErrorKind::OutOfMemory, "refused by the test"));
        }
        let held = self.held.fetch_add(bytes, SeqCst) + bytes;
        self.most_held.fetch_max(held, SeqCst);
        // SAFETY: `bytes` is never zero.
        Ok(NonNull::new(unsafe { alloc::alloc(self.layout(bytes)) }).unwrap())
    }

    unsafe fn release(&self, start: NonNull<u8>, bytes: usize) {
        self.held.fetch_sub(bytes, SeqCst);
        // SAFETY: `allocate` used this layout.
        unsafe { alloc::dealloc(start.as_ptr(), self.layout(bytes)) }
    }
}

impl fmt::Display for TestSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("test memory")
    }
}

impl From<&'static TestSource> for Memory {
    fn from(source: &'static TestSource) -> Self {
        Self::new(source)
    }
}
