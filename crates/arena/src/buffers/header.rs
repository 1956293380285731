//! The host record behind a buffer, and the list on which other threads give it back.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;
use std::ptr::{self, NonNull};

use crate::Memory;
use crate::arena::Arena;
use crate::blocks::block::Block;
use crate::placement::ledger::Ticket;
use crate::sync::{Arc, AtomicPtr, AtomicUsize, CachePadded, Ordering, Unparker};

/// While a buffer refers to a header, only `count` changes.
pub(crate) struct Header {
    pub(crate) count: AtomicUsize,
    pub(crate) data: NonNull<u8>,
    pub(crate) len: usize,
    pub(crate) memory: Memory,
    pub(crate) device: Option<u32>,
    pub(crate) owner: Owner,
    /// The bytes, unless the header's own allocation or a scoped workspace holds them.
    pub(crate) block: Option<Arc<Block>>,
    pub(crate) ticket: Ticket,
    /// The bytes are host memory that the last handle overwrites.
    pub(crate) poisons: bool,
    /// The bytes belong to the caller of `Buffer::borrow`, and are only read.
    pub(crate) is_borrowed: bool,
    /// The link in a mailbox. It is written on delivery and means nothing before.
    pub(crate) next: MaybeUninit<*mut Header>,
}

pub(crate) enum Owner {
    /// The header starts an allocation of its own.
    Heap,
    /// The header is one of the arena's records, and the buffer's lifetime keeps the cycle open.
    Scope(NonNull<Arena>),
    /// The header is a `Box`, and may outlive the arena.
    Ring(Arc<Mailbox>),
}

/// The part of a workspace that every thread may use, and that leases keep alive.
pub(crate) struct Mailbox {
    pub(crate) id: Option<Box<str>>,
    returned: CachePadded<AtomicPtr<Header>>,
    owner: Unparker,
}

impl Mailbox {
    pub(crate) fn new(id: Option<&str>, owner: Unparker) -> Self {
        Self {
            id: id.map(Box::from),
            returned: CachePadded::new(AtomicPtr::new(ptr::null_mut())),
            owner,
        }
    }

    /// Gives a header back and wakes the owner.
    ///
    /// # Safety
    ///
    /// The header belongs to this workspace, owns nothing, and is not used again. The mailbox is
    /// kept alive by something else than the header.
    pub(crate) unsafe fn deliver(&self, header: NonNull<Header>) {
        let header = header.as_ptr();
        // Release: the reader's last use of the bytes comes before the owner's reuse of them.
        // The owner only ever takes the whole list, so a recycled head does no harm.
        let _ = self
            .returned
            .fetch_update(Ordering::Release, Ordering::Relaxed, |head| {
                // SAFETY: the header is ours alone until the exchange succeeds.
                unsafe { (*header).next.write(head) };
                Some(header)
            });
        self.owner.unpark();
    }

    #[inline]
    pub(crate) fn has_mail(&self) -> bool {
        !self.returned.load(Ordering::Relaxed).is_null()
    }

    /// Hands over every header delivered so far.
    pub(crate) fn take_all(&self, mut receive: impl FnMut(NonNull<Header>)) {
        let mut next = self.returned.swap(ptr::null_mut(), Ordering::Acquire);
        while let Some(header) = NonNull::new(next) {
            // SAFETY: the swap made the list ours, and `deliver` wrote each link.
            next = unsafe { header.as_ref().next.assume_init() };
            receive(header);
        }
    }
}

impl Drop for Mailbox {
    fn drop(&mut self) {
        // SAFETY: a scoped workspace empties its mailbox as the cycle ends and gets no mail after
        // that, so these are a ring's headers, which are boxes.
        self.take_all(|header| drop(unsafe { Box::from_raw(header.as_ptr()) }));
    }
}
