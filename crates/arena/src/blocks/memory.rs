//! Where blocks come from.
#![allow(unsafe_code)]

use std::any::Any;
use std::fmt;
use std::ptr::{self, NonNull};

use crate::Result;
use crate::blocks::host::{self, ExactHost};

/// A supplier of a workspace's block and spills, such as a device, a NUMA node or shared memory.
/// Pass it to [`Memory::new`]. `Display` gives its name for messages.
///
/// No method is called while a workspace is borrowed, so each may log or use workspaces.
///
/// ```
/// use ndspace_arena::{BlockSource, Config, Error, ErrorKind, Memory, Result, Workspace};
/// use std::{alloc, alloc::Layout, fmt, ptr::NonNull};
///
/// struct PageAligned;
///
/// fn layout(bytes: usize) -> Option<Layout> {
///     Layout::from_size_align(bytes, 4096).ok()
/// }
///
/// // SAFETY: each block is a heap allocation of its own, with the alignment stated.
/// unsafe impl BlockSource for PageAligned {
///     fn alignment(&self) -> usize { 4096 }
///
///     fn allocate(&self, bytes: usize) -> Result<NonNull<u8>> {
///         let start = layout(bytes).and_then(|layout| NonNull::new(unsafe { alloc::alloc(layout) }));
///         start.ok_or_else(|| Error::new(ErrorKind::OutOfMemory, "no pages are left"))
///     }
///
///     unsafe fn release(&self, start: NonNull<u8>, bytes: usize) {
///         unsafe { alloc::dealloc(start.as_ptr(), layout(bytes).unwrap()) }
///     }
/// }
///
/// impl fmt::Display for PageAligned {
///     fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result { f.write_str("aligned pages") }
/// }
///
/// let scope = Workspace::new(&Config::strict(1 << 20).on(Memory::new(&PageAligned)))?.enter();
/// let (first, second) = (scope.scratch(10, 0u8)?, scope.scratch(10, 0u8)?);
/// assert_eq!((first.as_ptr().addr() % 4096, second.as_ptr().addr() % 4096), (0, 0));
/// # Ok::<(), Error>(())
/// ```
///
/// # Safety
///
/// - `device` and `alignment` always give the same answers, and the alignment is a power of two
///   of at least 64.
/// - A block from `allocate` has that alignment and the size asked for, and overlaps nothing else
///   until it is released, which may happen on any thread.
/// - If `device` is `None`, every host thread can read and write the block.
pub unsafe trait BlockSource: Any + fmt::Display + Send + Sync {
    /// The device that holds the memory, or `None` if the host can read it.
    fn device(&self) -> Option<u32> {
        None
    }

    /// The alignment of every block, and so of every buffer. It is 64 unless stated.
    fn alignment(&self) -> usize {
        host::ALIGNMENT
    }

    /// Takes an uninitialised block. `bytes` is never zero.
    fn allocate(&self, bytes: usize) -> Result<NonNull<u8>>;

    /// Gives a block back.
    ///
    /// # Safety
    ///
    /// `start` came from this source's `allocate(bytes)`, and is not used or released again.
    unsafe fn release(&self, start: NonNull<u8>, bytes: usize);

    /// Tells a device that a ring's buffer has lost its last handle, before the ring can reuse it.
    #[doc(hidden)]
    fn ring_buffer_dropped(&self, _start: NonNull<u8>, _bytes: usize) {}
}

/// Where a workspace's block lies, for [`Config::on`](crate::Config::on): the host's memory, or
/// that of a [`BlockSource`]. In `ndspace`, `Memory::from(&device)` is a device's, and
/// `Device::pinned` gives pinned host memory.
#[derive(Clone, Copy)]
pub struct Memory(Option<&'static dyn BlockSource>);

impl Memory {
    /// Ordinary host memory.
    #[inline]
    pub const fn host() -> Self {
        Self(None)
    }

    /// The memory that `source` supplies. A source that is made at run time can be leaked, with
    /// [`Box::leak`].
    pub const fn new(source: &'static dyn BlockSource) -> Self {
        Self(Some(source))
    }

    /// The device that holds the memory, or `None` if the host can read it.
    #[inline]
    pub fn device(self) -> Option<u32> {
        self.0?.device()
    }

    /// The alignment of every buffer: 64 on the host.
    #[inline]
    pub fn alignment(self) -> usize {
        self.0.map_or(host::ALIGNMENT, BlockSource::alignment)
    }

    pub(crate) fn source(self) -> &'static dyn BlockSource {
        self.0.unwrap_or(&ExactHost)
    }
}

impl PartialEq for Memory {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        match (self.0, other.0) {
            (None, None) => true,
            (Some(a), Some(b)) => is_same_source(a, b),
            _ => false,
        }
    }
}

impl Eq for Memory {}

/// Zero-sized sources can share an address, and one type can have several vtables.
#[inline(never)]
fn is_same_source(a: &dyn BlockSource, b: &dyn BlockSource) -> bool {
    ptr::addr_eq(a, b) && (a as &dyn Any).type_id() == (b as &dyn Any).type_id()
}

impl fmt::Display for Memory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.source().fmt(f)
    }
}

impl fmt::Debug for Memory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Memory({self})")
    }
}
