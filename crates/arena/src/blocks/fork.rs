//! Keeps a forked child from writing to its parent's temporary files.
//!
//! A shared mapping stays shared after `fork`. So in the child, each one is replaced by a private
//! mapping of the same file at the same address.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fs::File;
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, RawFd};
use std::ptr;
use std::sync::{Mutex, MutexGuard, Once, PoisonError};

use memmap2::MmapRaw;

/// The length and the file of each mapping, by its address.
type Mappings = BTreeMap<usize, (usize, RawFd)>;

static MAPPINGS: Mutex<Mappings> = Mutex::new(BTreeMap::new());

thread_local! {
    /// The forking thread holds the lock across the fork, so that the child's list is whole.
    static HELD: Cell<Option<ManuallyDrop<MutexGuard<'static, Mappings>>>> =
        const { Cell::new(None) };
}

/// Keeps a mapping listed.
pub(super) struct PrivateInChildren(usize);

impl PrivateInChildren {
    /// # Safety
    ///
    /// `map` maps `file` from its start, and both outlive the result.
    pub(super) unsafe fn new(map: &MmapRaw, file: &File) -> Self {
        static HANDLERS: Once = Once::new();
        // SAFETY: the handlers take only our own lock, and the child's makes only system calls.
        HANDLERS.call_once(|| unsafe {
            libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child));
        });
        let address = map.as_ptr().addr();
        lock().insert(address, (map.len(), file.as_raw_fd()));
        Self(address)
    }
}

impl Drop for PrivateInChildren {
    fn drop(&mut self) {
        lock().remove(&self.0);
    }
}

fn lock() -> MutexGuard<'static, Mappings> {
    MAPPINGS.lock().unwrap_or_else(PoisonError::into_inner)
}

extern "C" fn before_fork() {
    HELD.set(Some(ManuallyDrop::new(lock())));
}

extern "C" fn in_parent() {
    drop(HELD.take().map(ManuallyDrop::into_inner));
}

extern "C" fn in_child() {
    let Some(mut mappings) = HELD.take().map(ManuallyDrop::into_inner) else {
        return;
    };
    let flags = libc::MAP_PRIVATE | libc::MAP_FIXED | libc::MAP_NORESERVE;
    let access = libc::PROT_READ | libc::PROT_WRITE;
    for (&address, (len, file)) in mappings.iter_mut().filter(|(_, (len, _))| *len > 0) {
        let start = ptr::without_provenance_mut(address);
        // SAFETY: the range is our own mapping of this file, so its content stays the same.
        unsafe {
            if libc::mmap(start, *len, access, flags, *file, 0) == libc::MAP_FAILED {
                libc::mprotect(start, *len, libc::PROT_READ);
            }
        }
        // It is private now. Mapping it again in a grandchild would lose this child's writes.
        *len = 0;
    }
}
