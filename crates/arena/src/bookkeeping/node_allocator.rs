//! The record allocator, for the crates above.

use std::alloc::Layout;
use std::fmt;
use std::ptr::{self, NonNull};

use allocator_api2::alloc::{AllocError, Allocator};

use crate::arena::Arena;
use crate::{Error, Scope, messages};

/// An allocator of recycled host memory that lasts as long as a scope, on any kind of workspace.
///
/// It serves graph nodes and the like, and counts in
/// [`bookkeeping_bytes`](crate::Stats::bookkeeping_bytes). A collection aborts when its allocator
/// refuses, so use `try_new_in` and `try_reserve`, and then [`out_of_memory`](Self::out_of_memory).
#[derive(Clone, Copy)]
pub struct NodeAllocator<'s>(&'s Arena);

impl<'s> NodeAllocator<'s> {
    /// The allocator of `scope`.
    #[inline]
    pub fn of(scope: &'s Scope) -> Self {
        Self(scope.arena())
    }

    /// The error for `op` when the allocator has refused it `bytes`. It names the workspace and its
    /// bookkeeping, and can be made even when the heap is exhausted.
    #[cold]
    pub fn out_of_memory(self, op: &str, bytes: usize) -> Error {
        messages::no_bookkeeping(self.0, op, bytes)
    }
}

// SAFETY: a record fits its layout and has one user until it is deallocated. The records are reset or
// dropped only after the cycle, which every copy of this allocator keeps open by its borrow.
unsafe impl Allocator for NodeAllocator<'_> {
    #[inline]
    fn allocate(&self, layout: Layout) -> Result<NonNull<[u8]>, AllocError> {
        let record = match layout.size() {
            0 => NonNull::new(ptr::without_provenance_mut(layout.align())),
            _ => self.0.records.take(layout),
        };
        let record = record.ok_or(AllocError)?;
        Ok(NonNull::slice_from_raw_parts(record, layout.size()))
    }

    #[inline]
    unsafe fn deallocate(&self, record: NonNull<u8>, layout: Layout) {
        // A `Box` of a zero-sized value returns a dangling pointer that it never asked for.
        if layout.size() > 0 {
            // SAFETY: `allocate` reports no spare bytes, so the caller's layout is the original one.
            unsafe { self.0.records.put(record, layout) }
        }
    }

    unsafe fn grow(
        &self,
        record: NonNull<u8>,
        old: Layout,
        new: Layout,
    ) -> Result<NonNull<[u8]>, AllocError> {
        if old.size() == 0 {
            return self.allocate(new);
        }
        // SAFETY: the caller has the same duties, and `old` is the original layout, as above.
        let grown = unsafe { self.0.records.grow(record, old, new) }.ok_or(AllocError)?;
        Ok(NonNull::slice_from_raw_parts(grown, new.size()))
    }
}

impl fmt::Debug for NodeAllocator<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("NodeAllocator").finish_non_exhaustive()
    }
}
