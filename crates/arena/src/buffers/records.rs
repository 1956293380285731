//! Small host allocations that last at most a cycle: buffer headers and graph nodes.
#![allow(unsafe_code)]

use std::alloc::Layout;
use std::cell::{Cell, RefCell};
use std::fmt;
use std::ptr::NonNull;

use allocator_api2::alloc::{AllocError, Allocator};
use bumpalo::Bump;

use crate::Scope;

const SMALLEST: usize = 16;
const USUAL_ALIGNMENT: usize = 16;
const CLASSES: usize = usize::BITS as usize;

/// A free record holds the address of the next.
type Link = Option<NonNull<u8>>;

/// Records come from a bump arena in powers of two, and go back to a list per size.
pub(crate) struct RecordPool {
    bump: RefCell<Bump>,
    /// Records with the usual alignment, and records aligned to their size.
    free: [[Cell<Link>; CLASSES]; 2],
    live: Cell<usize>,
}

impl RecordPool {
    pub(crate) fn new() -> Self {
        Self {
            bump: RefCell::new(Bump::new()),
            free: [const { [const { Cell::new(None) }; CLASSES] }; 2],
            live: Cell::new(0),
        }
    }

    /// The list that serves `layout`, and the size of its records.
    #[inline]
    fn class(&self, layout: Layout) -> (&Cell<Link>, usize) {
        let size = layout.size().max(layout.align()).max(SMALLEST);
        let bits = usize::BITS - (size - 1).leading_zeros();
        let lists = &self.free[usize::from(layout.align() > USUAL_ALIGNMENT)];
        (&lists[bits as usize], 1 << bits)
    }

    #[inline]
    pub(crate) fn take(&self, layout: Layout) -> Option<NonNull<u8>> {
        let (list, size) = self.class(layout);
        let record = match list.get() {
            Some(record) => {
                // SAFETY: `put` wrote a link there, and nobody has used the record since.
                list.set(unsafe { record.cast::<Link>().read() });
                record
            }
            None => self.carve(size, layout.align())?,
        };
        self.live.set(self.live.get() + 1);
        Some(record)
    }

    #[cold]
    fn carve(&self, size: usize, alignment: usize) -> Option<NonNull<u8>> {
        let alignment = if alignment > USUAL_ALIGNMENT {
            size
        } else {
            USUAL_ALIGNMENT
        };
        let layout = Layout::from_size_align(size, alignment).ok()?;
        self.bump.borrow().try_alloc_layout(layout).ok()
    }

    /// # Safety
    ///
    /// `record` came from `take` with this layout in the current cycle, and is not used again.
    #[inline]
    pub(crate) unsafe fn put(&self, record: NonNull<u8>, layout: Layout) {
        let (list, _) = self.class(layout);
        // SAFETY: the record is ours again, and is large and aligned enough for a link.
        unsafe { record.cast::<Link>().write(list.replace(Some(record))) };
        self.live.set(self.live.get() - 1);
    }

    /// Reclaims forgotten records. Without any, the lists already hold all that a repeat needs.
    ///
    /// # Safety
    ///
    /// No record taken so far is used again.
    pub(crate) unsafe fn end_cycle(&self) {
        if self.live.replace(0) > 0 {
            self.free.iter().flatten().for_each(|list| list.set(None));
            self.bump.borrow_mut().reset();
        }
    }

    /// Frees all the memory, unless a record is in use.
    pub(crate) fn trim(&self) {
        if self.live.get() == 0 {
            self.free.iter().flatten().for_each(|list| list.set(None));
            self.bump.replace(Bump::new());
        }
    }
}

/// An allocator of recycled host memory that lasts as long as a scope, on any kind of workspace.
///
/// It serves bookkeeping such as graph nodes, and does not count in [`Stats`](crate::Stats).
#[derive(Clone, Copy)]
pub struct Records<'s>(&'s RecordPool);

impl<'s> Records<'s> {
    /// The records of `scope`.
    #[inline]
    pub fn of(scope: &'s Scope) -> Self {
        Self(&scope.arena().records)
    }
}

// SAFETY: a record fits its layout and has one user until it is deallocated. The pool is reset or
// dropped only after the cycle, which every copy of this allocator keeps open by its borrow.
unsafe impl Allocator for Records<'_> {
    #[inline]
    fn allocate(&self, layout: Layout) -> Result<NonNull<[u8]>, AllocError> {
        let record = match layout.size() {
            0 => NonNull::new(std::ptr::without_provenance_mut(layout.align())),
            _ => self.0.take(layout),
        }
        .ok_or(AllocError)?;
        Ok(NonNull::slice_from_raw_parts(record, layout.size()))
    }

    #[inline]
    unsafe fn deallocate(&self, record: NonNull<u8>, layout: Layout) {
        // A `Box` of a zero-sized value returns a dangling pointer that it never asked for.
        if layout.size() > 0 {
            // SAFETY: `allocate` reports no spare bytes, so the caller's layout is the original one.
            unsafe { self.0.put(record, layout) }
        }
    }
}

impl fmt::Debug for Records<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Records").finish_non_exhaustive()
    }
}
