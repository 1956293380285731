//! A counted handle to bytes in a workspace or on the heap.
#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::marker::PhantomData;
use std::mem::{self, MaybeUninit};
use std::panic::Location;
use std::ptr::{self, NonNull};
use std::{fmt, process};

use crate::blocks::block::Block;
use crate::blocks::host;
use crate::buffers::header::{Header, Mailbox, Owner};
use crate::config::Kind;
use crate::debug::POISON;
use crate::events::{self, Name};
use crate::placement::ledger::{Grant, Ticket};
use crate::raw::Home;
use crate::sync::{Arc, AtomicUsize, Ordering};
use crate::{Error, ErrorKind, Memory, Result, thread};

/// A request for bytes, with the facts that errors and events report.
#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    /// How many bytes.
    pub bytes: usize,
    /// The operation that needs them.
    pub op: &'static str,
    /// The shape of the array that they will hold.
    pub shape: &'a [usize],
    /// The user's line.
    pub caller: &'static Location<'static>,
    /// If false, reaching the heap while a scope is open on this thread is a heap fallback.
    pub heap_is_asked_for: bool,
}

impl<'a> Request<'a> {
    /// A request whose destination the user named.
    #[inline]
    #[track_caller]
    pub(crate) fn asked(op: &'static str, bytes: usize, shape: &'a [usize]) -> Self {
        Self {
            bytes,
            op,
            shape,
            caller: Location::caller(),
            heap_is_asked_for: true,
        }
    }
}

/// A counted handle to aligned bytes, uninitialised at first, that stay valid while it lives.
///
/// It implements `Drop` and carries `'s`, so its scope cannot close first.
pub struct Buffer<'s> {
    header: NonNull<Header>,
    scope: PhantomData<&'s ()>,
}

// SAFETY: a shared header is constant but for its atomic count, and a last drop on another thread
// touches only the mailbox. The bytes are lent as a raw pointer.
unsafe impl Send for Buffer<'_> {}
// SAFETY: as above.
unsafe impl Sync for Buffer<'_> {}

impl<'s> Buffer<'s> {
    /// Takes bytes from `home`, or from the plain allocator of `heap` if it counts as the heap.
    #[inline(always)]
    pub fn allocate(home: Home<'s>, heap: Memory, request: &Request<'_>) -> Result<Self> {
        match Self::allocate_usual(home, request.bytes) {
            Some(buffer) => Ok(buffer),
            // A copy, so that the usual case need not build the request.
            None => Self::allocate_in_general(home, heap, &{ *request }),
        }
    }

    /// The short way of [`allocate`](Self::allocate), which needs no request. It serves most
    /// buffers in the block of a scope, and gives `None` for the rest.
    #[inline(always)]
    pub fn allocate_usual(home: Home<'s>, bytes: usize) -> Option<Self> {
        let (header, scope) = (home.local()?.allocate_usual(bytes)?, PhantomData);
        Some(Self { header, scope })
    }

    #[inline(never)]
    fn allocate_in_general(home: Home<'s>, heap: Memory, request: &Request<'_>) -> Result<Self> {
        let header = match home.local() {
            Some(arena) if arena.kind == Kind::Bypass => {
                allocate_on_heap(arena.config.memory, request)
            }
            Some(arena) => arena.allocate(request),
            None => {
                if !request.heap_is_asked_for
                    && let Some(arena) = thread::newest_open()
                {
                    arena.admit_heap_fallback(request)?;
                }
                allocate_on_heap(heap, request)
            }
        }?;
        let scope = PhantomData;
        Ok(Self { header, scope })
    }

    /// A read-only buffer over `values`, whose header comes from `home`.
    ///
    /// It is never unique and lies in no home, so whoever would write to it or keep it copies it.
    /// It has the alignment of `T`.
    #[track_caller]
    pub fn borrow<T: Sync>(values: &'s [T], home: Home<'s>, op: &'static str) -> Result<Self> {
        let request = Request::asked(op, 0, &[0]);
        let mut header = match home.local() {
            Some(arena) if arena.kind != Kind::Bypass => arena.allocate(&request),
            _ => allocate_on_heap(Memory::host(), &request),
        }?;
        // SAFETY: the header is new, and no handle refers to it yet.
        let fields = unsafe { header.as_mut() };
        (fields.data, fields.len) = (NonNull::from(values).cast(), size_of_val(values));
        (fields.memory, fields.device) = (Memory::host(), None);
        (fields.is_borrowed, fields.poisons) = (true, false);
        let scope = PhantomData;
        Ok(Self { header, scope })
    }

    /// The first byte. The host may use it only if [`device`](Self::device) is `None`.
    #[inline]
    pub fn as_ptr(&self) -> NonNull<u8> {
        self.header().data
    }

    /// The number of bytes asked for.
    #[inline]
    pub fn len(&self) -> usize {
        self.header().len
    }

    /// Whether there are no bytes.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The memory that holds the bytes.
    #[inline]
    pub fn memory(&self) -> Memory {
        self.header().memory
    }

    /// The device that holds the bytes, or `None` if the host can read them.
    #[inline]
    pub fn device(&self) -> Option<u32> {
        self.header().device
    }

    /// Whether the bytes may be written: this is the only handle, all use through the others is
    /// over, and the bytes are not [borrowed](Self::borrow).
    #[inline]
    pub fn is_unique(&self) -> bool {
        self.is_last_handle() && !self.header().is_borrowed
    }

    #[inline]
    fn is_last_handle(&self) -> bool {
        self.header().count.load(Ordering::Acquire) == 1
    }

    /// Whether a workspace owns the bytes, in its block or as a spill.
    #[inline]
    pub fn is_attached(&self) -> bool {
        self.mailbox().is_some()
    }

    /// The name of the workspace that owns the bytes, if there is one and it has one.
    pub fn workspace_id(&self) -> Option<&str> {
        self.mailbox()?.id.as_deref()
    }

    /// Whether a new allocation for `home` would have the same owner as this buffer.
    #[inline]
    pub fn lies_in(&self, home: Home<'_>) -> bool {
        match (self.mailbox(), home.local()) {
            _ if self.header().is_borrowed => false,
            (None, None) => true,
            (None, Some(arena)) => {
                arena.kind == Kind::Bypass && arena.config.memory == self.memory()
            }
            // A lease keeps its mailbox alive, so no later workspace can have that address.
            (Some(mailbox), Some(arena)) => ptr::eq(mailbox, &*arena.mailbox),
            (Some(_), None) => false,
        }
    }

    /// Another handle with the lifetime of `home`, if the buffer [lies in](Self::lies_in) it.
    #[inline]
    pub fn share_in<'t>(&self, home: Home<'t>) -> Option<Buffer<'t>> {
        // SAFETY: heap and ring buffers need no scope. A live scoped buffer is of its workspace's
        // open cycle, which `home` keeps open for `'t`.
        self.lies_in(home).then(|| unsafe { self.share() })
    }

    /// Another handle that needs no scope, for a buffer of a ring or of the heap.
    pub fn lease(&self) -> Result<Buffer<'static>> {
        if self.header().is_borrowed {
            let message = "lease: the array borrows its elements; copy it with `detach`";
            return Err(Error::new(ErrorKind::Argument, message));
        }
        if let Owner::Scope(_) = self.header().owner {
            let message = format!(
                "lease: the array lies in {}, which reclaims it when the cycle ends; copy it with \
                 `detach`, or make it in a `Config::circular` workspace",
                Name(self.workspace_id())
            );
            return Err(Error::new(ErrorKind::Argument, message));
        }
        // SAFETY: heap and ring headers keep alive all that they refer to.
        Ok(unsafe { self.share() })
    }

    /// # Safety
    ///
    /// If the buffer is a scoped or a borrowed one, its cycle or its borrow lasts for `'t`.
    #[inline]
    unsafe fn share<'t>(&self) -> Buffer<'t> {
        // As in `Arc`: only forgetting clones without end gets here, and wrapping would be unsound.
        if self.header().count.fetch_add(1, Ordering::Relaxed) > isize::MAX as usize {
            process::abort();
        }
        Buffer {
            header: self.header,
            scope: PhantomData,
        }
    }

    #[inline]
    fn header(&self) -> &Header {
        // SAFETY: this handle's count keeps the header from being freed, and `'s` from being reset.
        unsafe { self.header.as_ref() }
    }

    #[inline]
    fn mailbox(&self) -> Option<&Mailbox> {
        match &self.header().owner {
            _ if self.header().is_borrowed => None,
            Owner::Heap => None,
            // SAFETY: a guard keeps the arena alive for `'s`, and any thread may read this field.
            Owner::Scope(arena) => Some(unsafe { &arena.as_ref().mailbox }),
            Owner::Ring(mailbox) => Some(mailbox),
        }
    }
}

impl Clone for Buffer<'_> {
    #[inline]
    fn clone(&self) -> Self {
        // SAFETY: the lifetime is the same.
        unsafe { self.share() }
    }
}

impl Drop for Buffer<'_> {
    #[inline]
    fn drop(&mut self) {
        // Nobody can clone the only handle while it is dropped, so it needs no exchange.
        if self.is_last_handle() || self.header().count.fetch_sub(1, Ordering::AcqRel) == 1 {
            // SAFETY: this was the last handle, and `'s` has not ended.
            unsafe { free(self.header) }
        }
    }
}

impl fmt::Debug for Buffer<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Buffer")
            .field("len", &self.len())
            .field("memory", &self.memory())
            .field("attached", &self.is_attached())
            .finish()
    }
}

/// Host bytes follow their header. They are aligned by hand, since an over-aligned `malloc` is
/// several times slower.
fn heap_layout(memory: Memory, len: usize) -> Option<Layout> {
    if memory != Memory::host() {
        return Some(Layout::new::<Header>());
    }
    let size = len.checked_add(size_of::<Header>() + host::ALIGNMENT)?;
    Layout::from_size_align(size, align_of::<Header>()).ok()
}

fn allocate_on_heap(memory: Memory, request: &Request<'_>) -> Result<NonNull<Header>> {
    let unavailable = |cause| events::unavailable(request, memory, cause);
    let (len, device, is_host) = (request.bytes, memory.device(), memory == Memory::host());
    let mut data = Grant::empty(memory.alignment()).data;
    let mut block = None;
    if !is_host && len > 0 {
        let own = Block::new(memory, len, None).map_err(unavailable)?;
        data = own.at(0);
        block = Some(Arc::new(own));
    }
    let header = heap_layout(memory, len)
        // SAFETY: the layout holds a header, so it is not empty.
        .and_then(|layout| NonNull::new(unsafe { alloc::alloc(layout) }))
        .ok_or_else(|| unavailable(host::refusal()))?
        .cast::<Header>();
    if is_host {
        let padding = (header.addr().get() + size_of::<Header>()).wrapping_neg() % host::ALIGNMENT;
        // SAFETY: the layout has room for the header, the padding and the bytes.
        data = unsafe { header.add(1).cast::<u8>().add(padding) };
        host::ask_for_huge_pages(data, len);
    }
    let value = Header {
        count: AtomicUsize::new(1),
        data,
        len,
        memory,
        device,
        owner: Owner::Heap,
        block,
        ticket: Ticket::default(),
        poisons: false,
        is_borrowed: false,
        next: MaybeUninit::uninit(),
    };
    // SAFETY: the allocation is fresh and starts with room for a header.
    unsafe { header.write(value) };
    Ok(header)
}

/// # Safety
///
/// No handle to the header is left. If it is a scoped one, its cycle stays open during the call.
#[inline]
unsafe fn free(header: NonNull<Header>) {
    // SAFETY: the header is still intact.
    let fields = unsafe { header.as_ref() };
    if let Owner::Scope(arena) = fields.owner
        && fields.ticket.is_usual()
        && !fields.poisons
        // SAFETY: the open cycle's guard keeps the arena alive.
        && let arena = unsafe { arena.as_ref() }
        && arena.is_on_this_thread()
    {
        // SAFETY: the header is a record of the open cycle.
        unsafe { arena.park(header) }
    } else {
        // SAFETY: the caller says so.
        unsafe { free_in_general(header) }
    }
}

/// # Safety
///
/// As for `free`.
#[inline(never)]
unsafe fn free_in_general(header: NonNull<Header>) {
    // SAFETY: the header is still intact.
    let fields = unsafe { header.as_ref() };
    if fields.poisons {
        // SAFETY: such bytes are the host's, and stay the buffer's until it is given back below.
        unsafe { poison(fields) }
    }
    let Owner::Scope(arena) = fields.owner else {
        // SAFETY: no handle is left, and it is not a scoped one.
        return unsafe { free_unscoped(header) };
    };
    // SAFETY: the open cycle's guard keeps the arena alive.
    let arena = unsafe { arena.as_ref() };
    if arena.is_on_this_thread() {
        // SAFETY: the header is a record of the open cycle.
        unsafe { arena.release(header) }
    } else {
        // SAFETY: a scoped header owns nothing, and the arena holds the mailbox.
        unsafe { arena.mailbox.deliver(header) }
    }
}

/// # Safety
///
/// The caller may write to the header's bytes.
#[cold]
unsafe fn poison(header: &Header) {
    // SAFETY: the caller says so.
    unsafe { header.data.write_bytes(POISON, header.len) }
}

/// # Safety
///
/// No handle to the header is left, and it belongs to a ring or to the heap.
#[inline(never)]
unsafe fn free_unscoped(mut header: NonNull<Header>) {
    /// Gives the header up even if the block's source panics.
    struct Last(NonNull<Header>);

    impl Drop for Last {
        fn drop(&mut self) {
            // SAFETY: nothing else refers to the header. This borrow ends before it is given away.
            let fields = unsafe { self.0.as_mut() };
            if let Owner::Ring(mailbox) = mem::replace(&mut fields.owner, Owner::Heap) {
                // SAFETY: the header owns nothing now, and we hold the mailbox.
                unsafe { mailbox.deliver(self.0) }
            } else {
                let len = if fields.is_borrowed { 0 } else { fields.len };
                let layout = heap_layout(fields.memory, len).expect("it was allocated so");
                // SAFETY: `allocate_on_heap` used this layout.
                unsafe { alloc::dealloc(self.0.as_ptr().cast(), layout) }
            }
        }
    }

    // SAFETY: nothing else refers to the header.
    let block = unsafe { header.as_mut() }.block.take();
    let _last = Last(header);
    // The block goes first, so that a ring which has its buffer back has room under its limit too.
    drop(block);
}
