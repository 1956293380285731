//! A counted handle to bytes in a workspace or on the heap.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ptr::{self, NonNull};
use std::{fmt, process};

use crate::arena::Arena;
use crate::buffers::header::{Header, HeaderFlags, Standalone};
use crate::buffers::heap;
use crate::buffers::mailbox::Mailbox;
use crate::buffers::release::release;
use crate::config::WorkspaceKind;
use crate::messages::WorkspaceName;
use crate::raw::{Home, Request};
use crate::sync::Ordering;
use crate::{Error, ErrorKind, Memory, Result, thread};

/// A counted handle to aligned bytes, uninitialised at first, that stay valid while it lives.
///
/// It implements `Drop` and carries `'s`, so its scope cannot close first.
pub struct SharedBuffer<'s> {
    header: NonNull<Header>,
    scope: PhantomData<&'s ()>,
}

// SAFETY: a shared header is constant but for its atomic count, and a last drop on another thread
// touches only the mailbox. The bytes are lent as a raw pointer.
unsafe impl Send for SharedBuffer<'_> {}
// SAFETY: as above.
unsafe impl Sync for SharedBuffer<'_> {}

impl<'s> SharedBuffer<'s> {
    /// Takes bytes from `home`, or from the plain allocator of `heap` if it counts as the heap.
    #[inline(always)]
    pub fn allocate(home: Home<'s>, heap: Memory, request: &Request<'_>) -> Result<Self> {
        match Self::allocate_fast(home, request.bytes) {
            Some(buffer) => Ok(buffer),
            // A copy, so that the fast path need not build the request.
            None => Self::allocate_slow(home, heap, &{ *request }),
        }
    }

    /// The fast path of [`allocate`](Self::allocate), which needs no request. It serves most
    /// buffers in the block of a scope, and gives `None` for the rest.
    #[inline(always)]
    pub fn allocate_fast(home: Home<'s>, bytes: usize) -> Option<Self> {
        let (header, scope) = (home.local()?.allocate_fast(bytes)?, PhantomData);
        Some(Self { header, scope })
    }

    #[inline(never)]
    fn allocate_slow(home: Home<'s>, heap: Memory, request: &Request<'_>) -> Result<Self> {
        let header = match home.local() {
            Some(arena) if arena.kind == WorkspaceKind::Bypass => {
                heap::allocate(arena.config.memory, request)
            }
            Some(arena) => (arena.allocate_slow(request)).inspect_err(|it| arena.note_failure(it)),
            None => {
                if !request.heap_is_asked_for
                    && let Some(arena) = thread::newest_open()
                {
                    arena.admit_heap_fallback(request)?;
                }
                heap::allocate(heap, request)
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
            Some(arena) if arena.kind != WorkspaceKind::Bypass => arena.allocate_slow(&request),
            _ => heap::allocate(Memory::host(), &request),
        }?;
        // SAFETY: the header is new, and no handle refers to it yet.
        let fields = unsafe { header.as_mut() };
        (fields.data, fields.len) = (NonNull::from(values).cast(), size_of_val(values));
        fields.flags = HeaderFlags::new(Memory::host());
        fields.flags.is_borrowed = true;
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
        match self.header().arena {
            _ if self.header().flags.is_host() => Memory::host(),
            // SAFETY: a guard keeps the arena alive for `'s`, and any thread may read this field.
            Some(arena) => unsafe { arena.as_ref().config.memory },
            // SAFETY: it has no arena.
            None => unsafe { self.standalone().memory },
        }
    }

    /// The device that holds the bytes, or `None` if the host can read them.
    #[inline]
    pub fn device(&self) -> Option<u32> {
        self.header().flags.device()
    }

    /// Whether the bytes may be written: this is the only handle, all use through the others is
    /// over, and the bytes are not [borrowed](Self::borrow).
    #[inline]
    pub fn is_unique(&self) -> bool {
        self.is_last_handle() && !self.header().flags.is_borrowed
    }

    #[inline]
    fn is_last_handle(&self) -> bool {
        self.header().count.load(Ordering::Acquire) == 1
    }

    /// A number that only the handles of this buffer have, while it lives.
    #[inline]
    pub fn key(&self) -> usize {
        self.header.addr().get()
    }

    /// Tells a recording that the op at work reads or writes the bytes.
    #[inline(always)]
    pub fn note_use(&self) {
        if self.header().flags.is_recorded {
            Arena::record_use(self.key(), false);
        }
    }

    /// Tells a recording that an op has filled the bytes, and so is done with its operands.
    #[inline(always)]
    pub fn note_filled(&self) {
        if self.header().flags.is_recorded {
            Arena::record_use(self.key(), true);
        }
    }

    /// Whether it could be [leased](Self::lease).
    pub(crate) fn needs_no_scope(&self) -> bool {
        self.header().arena.is_none() && !self.header().flags.is_borrowed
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
            _ if self.header().flags.is_borrowed => false,
            (None, None) => true,
            (None, Some(arena)) => {
                arena.kind == WorkspaceKind::Bypass && arena.config.memory == self.memory()
            }
            // A lease keeps its mailbox alive, so no later workspace can have that address.
            (Some(mailbox), Some(arena)) => ptr::eq(mailbox, &*arena.mailbox),
            (Some(_), None) => false,
        }
    }

    /// Another handle with the lifetime of `home`, if the buffer [lies in](Self::lies_in) it.
    #[inline]
    pub fn share_in<'t>(&self, home: Home<'t>) -> Option<SharedBuffer<'t>> {
        // SAFETY: heap and ring buffers need no scope. A live scoped buffer is of its workspace's
        // open cycle, which `home` keeps open for `'t`.
        self.lies_in(home).then(|| unsafe { self.share() })
    }

    /// Another handle that needs no scope, for a buffer of a ring or of the heap.
    pub fn lease(&self) -> Result<SharedBuffer<'static>> {
        if self.header().flags.is_borrowed {
            let message = "lease: the array borrows its elements; copy it with `detach`";
            return Err(Error::new(ErrorKind::Argument, message));
        }
        if self.header().arena.is_some() {
            let message = format!(
                "lease: the array lies in {}, which reclaims it when the cycle ends; copy it with \
                 `detach`, or make it in a `Config::circular` workspace",
                WorkspaceName(self.workspace_id())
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
    unsafe fn share<'t>(&self) -> SharedBuffer<'t> {
        // As in `Arc`: only forgetting clones without end gets here, and wrapping would be unsound.
        if self.header().count.fetch_add(1, Ordering::Relaxed) > isize::MAX as usize {
            process::abort();
        }
        SharedBuffer {
            header: self.header,
            scope: PhantomData,
        }
    }

    #[inline]
    fn header(&self) -> &Header {
        // SAFETY: this handle's count keeps the header from being freed, and `'s` from being reset.
        unsafe { self.header.as_ref() }
    }

    /// The rest of a header that is no scope's.
    ///
    /// # Safety
    ///
    /// The header has no arena.
    #[inline]
    unsafe fn standalone(&self) -> &Standalone {
        // SAFETY: such a header begins a `Standalone`, which lives as long as it does.
        unsafe { self.header.cast().as_ref() }
    }

    #[inline]
    fn mailbox(&self) -> Option<&Mailbox> {
        match self.header().arena {
            _ if self.header().flags.is_borrowed => None,
            // SAFETY: a guard keeps the arena alive for `'s`, and any thread may read this field.
            Some(arena) => Some(unsafe { &arena.as_ref().mailbox }),
            // SAFETY: it has no arena.
            None => Some(&unsafe { self.standalone() }.ring.as_ref()?.mailbox),
        }
    }
}

impl Clone for SharedBuffer<'_> {
    #[inline]
    fn clone(&self) -> Self {
        // SAFETY: the lifetime is the same.
        unsafe { self.share() }
    }
}

impl Drop for SharedBuffer<'_> {
    #[inline]
    fn drop(&mut self) {
        // Nobody can clone the only handle while it is dropped, so it needs no exchange.
        if self.is_last_handle() || self.header().count.fetch_sub(1, Ordering::AcqRel) == 1 {
            // SAFETY: this was the last handle, and `'s` has not ended.
            unsafe { release(self.header) }
        }
    }
}

impl fmt::Debug for SharedBuffer<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SharedBuffer")
            .field("len", &self.len())
            .field("memory", &self.memory())
            .field("attached", &self.is_attached())
            .finish()
    }
}
