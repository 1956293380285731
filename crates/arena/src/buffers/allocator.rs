//! A scope as the allocator of other people's collections.
#![allow(unsafe_code)]

use std::alloc::Layout;
use std::ptr::NonNull;

use allocator_api2::alloc::{AllocError, Allocator};

use crate::raw::{Home, NodeAllocator, Request, SharedBuffer};
use crate::{Memory, Scope};

/// Collections of the `allocator-api2` crate, and hashbrown's, can live in a scope.
///
/// They are placed, reused, spilled and counted as arrays are, with one more word each. The host
/// cannot use a device's block, so there they get recycled host memory, which counts as
/// bookkeeping.
///
/// A collection aborts the process when its allocator refuses, as under
/// [`Spill::Fail`](crate::Spill::Fail) or a [`limit`](crate::Config::limit), unless it asked with
/// `try_reserve` or the like.
///
/// ```
/// use allocator_api2::vec::Vec;
/// # use ndspace_arena::{Config, Workspace};
/// let scope = Workspace::new(&Config::strict(4096))?.enter();
/// let mut squares = Vec::new_in(&scope);
/// squares.extend((0..10).map(|n| n * n));
/// assert_eq!(scope.workspace().stats().live_bytes, 64);
/// # Ok::<(), ndspace_arena::Error>(())
/// ```
// SAFETY: each allocation lies in a buffer of its own, whose handle is kept just before it until it
// is deallocated. A buffer that is never dropped stays valid until the cycle ends, and every copy
// of this allocator keeps the cycle open.
unsafe impl Allocator for &Scope {
    #[inline]
    fn allocate(&self, layout: Layout) -> Result<NonNull<[u8]>, AllocError> {
        if uses_node_allocator(self, layout) {
            return NodeAllocator::of(self).allocate(layout);
        }
        let front = layout.align().max(size_of::<SharedBuffer<'_>>());
        let shape = [layout.size()];
        let request = Request::asked("allocate", front + layout.size(), &shape);
        let buffer = SharedBuffer::allocate(Home::of(self), Memory::host(), &request);
        let buffer = buffer.map_err(|_| AllocError)?;
        let bytes = buffer.as_ptr();
        // SAFETY: `front` is a power of two and `bytes` is aligned to a word, so the next multiple
        // of `front` is from one word to `front` bytes on. The handle and the layout both fit.
        let start = unsafe {
            let start = bytes.add(front - (bytes.addr().get() & (front - 1)));
            start.cast::<SharedBuffer<'_>>().sub(1).write(buffer);
            start
        };
        Ok(NonNull::slice_from_raw_parts(start, layout.size()))
    }

    #[inline]
    unsafe fn deallocate(&self, start: NonNull<u8>, layout: Layout) {
        if uses_node_allocator(self, layout) {
            // SAFETY: `allocate` left it to that allocator.
            return unsafe { NodeAllocator::of(self).deallocate(start, layout) };
        }
        // SAFETY: `allocate` left the handle there, and an allocation is given back only once.
        drop(unsafe { start.cast::<SharedBuffer<'_>>().sub(1).read() });
    }
}

/// An empty allocation can have no handle: a `Box` gives back one that it never asked for.
#[inline]
fn uses_node_allocator(scope: &Scope, layout: Layout) -> bool {
    layout.size() == 0 || scope.arena().flags.device().is_some()
}
