//! The list on which other threads give buffers back.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;
use std::ptr::{self, NonNull};

use crate::buffers::header::{Header, Standalone};
use crate::sync::{AtomicPtr, CachePadded, Ordering, Unparker};

/// The part of a workspace that every thread may use, and that leases keep alive.
pub(crate) struct Mailbox {
    pub(crate) id: Option<Box<str>>,
    /// Headers are linked through `data`, and the last links to itself.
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
        // Release: the reader's last use of the bytes comes before the owner's reuse of them.
        // The owner only ever takes the whole list, so a recycled head does no harm.
        let _ = self
            .returned
            .fetch_update(Ordering::Release, Ordering::Relaxed, |head| {
                let next = NonNull::new(head).unwrap_or(header);
                // SAFETY: the header is ours alone until the exchange succeeds.
                unsafe { (*header.as_ptr()).data = next.cast() };
                Some(header.as_ptr())
            });
        self.owner.unpark();
    }

    #[inline]
    pub(crate) fn has_mail(&self) -> bool {
        !self.returned.load(Ordering::Relaxed).is_null()
    }

    /// Hands over every header delivered so far.
    pub(crate) fn take_all(&self, mut receive: impl FnMut(NonNull<Header>)) {
        let mut next = NonNull::new(self.returned.swap(ptr::null_mut(), Ordering::Acquire));
        while let Some(header) = next {
            // SAFETY: the swap made the list ours, and `deliver` wrote each link.
            let link = unsafe { header.as_ref().data.cast() };
            next = (link != header).then_some(link);
            receive(header);
        }
    }
}

impl Drop for Mailbox {
    fn drop(&mut self) {
        self.take_all(|header| {
            // SAFETY: a scoped workspace empties its mailbox as the cycle ends and gets no mail
            // after that, so these are a ring's headers, which are boxes.
            drop(unsafe { Box::from_raw(header.cast::<MaybeUninit<Standalone>>().as_ptr()) });
        });
    }
}
