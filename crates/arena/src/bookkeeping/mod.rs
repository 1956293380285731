//! Recycled host memory for records that last at most a cycle: buffer headers and graph nodes.
//!
//! A record is cut from a bump arena, and goes back to the free list of its size class. So a long
//! scope stays flat, and a repeated cycle allocates nothing.
#![allow(unsafe_code)]

mod large;
pub(crate) mod node_allocator;
mod size_class;

use std::alloc::Layout;
use std::cell::{Cell, RefCell};
use std::ptr::NonNull;

use bumpalo::Bump;

use self::large::LargeRecords;
use self::size_class::{CLASSES, SizeClass};
use crate::blocks::pages;
use crate::buffers::header::Header;

/// A new chunk adds at most an eighth, or else this much.
const SMALL_CHUNK: usize = 16 << 10;

/// The size class of a buffer's header.
const HEADER_BYTES: usize = size_of::<Header>().next_multiple_of(size_class::STEP);

/// A free record holds the address of the next.
type Link = Option<NonNull<u8>>;

pub(crate) struct RecordAllocator {
    chunks: RefCell<Bump>,
    free: [Cell<Link>; CLASSES],
    large: RefCell<LargeRecords>,
    live: Cell<usize>,
    bytes: Cell<usize>,
    /// How many records of a header's class the chunks hold, and the most that they have held.
    headers: Cell<usize>,
    most_headers: Cell<usize>,
    /// Once frozen, the most that they may hold. That bounds the live buffers, at no cost to the
    /// fast path.
    header_cap: Cell<Option<usize>>,
}

impl RecordAllocator {
    pub(crate) fn new() -> Self {
        Self {
            chunks: RefCell::default(),
            free: [const { Cell::new(None) }; CLASSES],
            large: RefCell::default(),
            live: Cell::new(0),
            bytes: Cell::new(0),
            headers: Cell::new(0),
            most_headers: Cell::new(0),
            header_cap: Cell::new(None),
        }
    }

    /// All the memory that it holds, in use or not.
    #[inline]
    pub(crate) fn bytes(&self) -> usize {
        self.bytes.get()
    }

    /// A record of this layout, which is not empty, unless the host is out of memory.
    #[inline]
    pub(crate) fn take(&self, layout: Layout) -> Option<NonNull<u8>> {
        let record = match SizeClass::of(layout) {
            None => self.with_large(|large| large.take(layout))?,
            Some(class) => match self.free[class.index].get() {
                None => self.cut(class.size, class.alignment)?,
                Some(record) => {
                    // SAFETY: `put` wrote a link there, and nobody has used the record since.
                    self.free[class.index].set(unsafe { record.cast::<Link>().read() });
                    record
                }
            },
        };
        self.live.set(self.live.get() + 1);
        Some(record)
    }

    /// # Safety
    ///
    /// `record` was taken with this layout in the current cycle, and is not used again.
    #[inline]
    pub(crate) unsafe fn put(&self, record: NonNull<u8>, layout: Layout) {
        match SizeClass::of(layout) {
            None => self.with_large(|large| large.put(record)),
            Some(class) => {
                let next = self.free[class.index].replace(Some(record));
                // SAFETY: the record is ours again, and is large and aligned enough for a link.
                unsafe { record.cast::<Link>().write(next) };
            }
        }
        self.live.set(self.live.get() - 1);
    }

    /// Gives a record a larger layout, and keeps its content. On failure it stays as it was.
    ///
    /// # Safety
    ///
    /// `record` was taken with the layout `old` in the current cycle, and `new` is no smaller. On
    /// success only the result is used.
    unsafe fn grow(&self, record: NonNull<u8>, old: Layout, new: Layout) -> Option<NonNull<u8>> {
        if SizeClass::of(old).is_none() && old.align() == new.align() {
            return self.with_large(|large| large.grow(record, new.size()));
        }
        let grown = self.take(new)?;
        // SAFETY: both records are in use, so they are apart, and each has `old.size()` bytes.
        unsafe {
            grown.copy_from_nonoverlapping(record, old.size());
            self.put(record, old);
        }
        Some(grown)
    }

    #[cold]
    fn cut(&self, size: usize, alignment: usize) -> Option<NonNull<u8>> {
        let layout = Layout::from_size_align(size, alignment).ok()?;
        let chunks = self.chunks.borrow();
        let headers = self.headers.get() + usize::from(size == HEADER_BYTES);
        if let Some(cap) = self.header_cap.get()
            && (headers > cap || size + alignment > chunks.chunk_capacity())
        {
            return None;
        }
        // Without a limit, each chunk would double the memory.
        let before = chunks.allocated_bytes();
        let growth = (before / 8).max(SMALL_CHUNK).max(4 * size);
        chunks.set_allocation_limit(Some(before + growth));
        let record = chunks.try_alloc_layout(layout).ok()?;
        self.bytes
            .update(|bytes| bytes + (chunks.allocated_bytes() - before));
        self.headers.set(headers);
        self.most_headers.update(|most| most.max(headers));
        Some(record)
    }

    /// The most headers that were alive at once, or a little more.
    pub(crate) fn most_headers(&self) -> usize {
        self.most_headers.get()
    }

    /// Replaces the chunks by a resident one with room for all that they held, and for `headers` in
    /// all. It fails if the host is out of memory, or a record is in use.
    pub(crate) fn reserve(&self, headers: usize) -> Option<()> {
        if self.live.get() > 0 {
            return None;
        }
        let more = headers.saturating_sub(self.headers.get());
        let held = self.chunks.borrow().allocated_bytes() + SMALL_CHUNK;
        let bytes = more.checked_mul(HEADER_BYTES)?.checked_add(held)?;
        let mut chunk = Bump::try_with_capacity(bytes).ok()?;
        let whole = Layout::array::<u8>(chunk.chunk_capacity()).ok()?;
        // SAFETY: the bytes have just been allocated.
        unsafe { pages::prefault(chunk.try_alloc_layout(whole).ok()?, whole.size()) };
        chunk.reset();
        self.forget_records();
        self.chunks.replace(chunk);
        self.with_large(|_| ());
        Some(())
    }

    /// Takes no more memory from now on, and cuts at most `headers`. It follows `reserve`.
    pub(crate) fn freeze(&self, headers: usize) {
        self.header_cap.set(Some(headers));
        self.with_large(LargeRecords::freeze);
    }

    /// Empties the free lists, before the chunks are reset or dropped.
    fn forget_records(&self) {
        self.free.iter().for_each(|list| list.set(None));
        self.headers.set(0);
    }

    #[cold]
    fn with_large<R>(&self, body: impl FnOnce(&mut LargeRecords) -> R) -> R {
        let mut large = self.large.borrow_mut();
        let result = body(&mut large);
        self.bytes
            .set(self.chunks.borrow().allocated_bytes() + large.bytes());
        result
    }

    /// Reclaims forgotten records. Without any, the lists already hold all that a repeat needs.
    ///
    /// # Safety
    ///
    /// No record taken so far is used again.
    #[inline]
    pub(crate) unsafe fn end_cycle(&self) {
        if self.live.get() > 0 {
            self.reclaim_all();
        }
    }

    #[cold]
    fn reclaim_all(&self) {
        self.live.set(0);
        self.forget_records();
        let mut chunks = self.chunks.take();
        let before = chunks.allocated_bytes();
        chunks.reset();
        // A reset keeps only the last chunk, and the next cycle may forget as much again.
        if chunks.allocated_bytes() < before {
            drop(chunks);
            chunks = Bump::try_with_capacity(before).unwrap_or_default();
        }
        self.chunks.replace(chunks);
        self.with_large(LargeRecords::put_all);
    }

    /// Returns all the memory to the system, unless a record is in use.
    pub(crate) fn trim(&self) {
        if self.live.get() > 0 {
            return;
        }
        self.forget_records();
        self.most_headers.set(0);
        let chunks = self.chunks.take();
        // SAFETY: nothing is cut from the chunks any more, and no record in them is in use. The
        // pages are discarded because the heap could keep them resident.
        unsafe {
            for (start, bytes) in chunks.iter_allocated_chunks_raw() {
                NonNull::new(start).inspect(|&start| pages::discard(start, bytes));
            }
        }
        self.with_large(|large| *large = LargeRecords::default());
    }
}
