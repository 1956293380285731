//! Where a buffer goes when its last handle drops.
#![allow(unsafe_code)]

use std::ptr::NonNull;

use crate::buffers::header::{Header, Standalone};
use crate::buffers::heap;
use crate::buffers::mailbox::Mailbox;
use crate::debug::POISON;

/// # Safety
///
/// No handle to the header is left. If it is a scoped one, its cycle stays open during the call.
#[inline]
pub(super) unsafe fn release(header: NonNull<Header>) {
    // SAFETY: the header is still intact.
    let fields = unsafe { header.as_ref() };
    if fields.flags.may_park
        // SAFETY: only a scoped header may park, and the open cycle's guard keeps its arena alive.
        && let arena = unsafe { fields.arena.unwrap_unchecked().as_ref() }
        && arena.is_on_this_thread()
    {
        // SAFETY: the header is a record of the open cycle.
        unsafe { arena.park(header) }
    } else {
        // SAFETY: the caller says so.
        unsafe { release_slow(header) }
    }
}

/// # Safety
///
/// As for [`release`].
#[inline(never)]
unsafe fn release_slow(header: NonNull<Header>) {
    // SAFETY: the header is still intact.
    let Some(arena) = (unsafe { header.as_ref().arena }) else {
        // SAFETY: a header without an arena begins a `Standalone`, and no handle is left.
        return unsafe { release_standalone(header.cast()) };
    };
    // SAFETY: the open cycle's guard keeps the arena alive.
    let arena = unsafe { arena.as_ref() };
    if arena.debug.poisons {
        // SAFETY: such bytes are the host's, and stay the buffer's until it is given back below.
        unsafe { poison(header) }
    }
    if arena.is_on_this_thread() {
        // SAFETY: the header is a record of the open cycle.
        unsafe { arena.release_slow(header) }
    } else {
        // SAFETY: a scoped header owns nothing, and the arena holds the mailbox.
        unsafe { arena.mailbox.deliver(header) }
    }
}

/// # Safety
///
/// No handle to the header is left.
#[inline]
unsafe fn release_standalone(mut header: NonNull<Standalone>) {
    /// Gives the header back even if the block's source panics.
    struct Delivery<'a>(&'a Mailbox, NonNull<Header>);

    impl Drop for Delivery<'_> {
        fn drop(&mut self) {
            // SAFETY: the header owns nothing now, and we hold the mailbox.
            unsafe { self.0.deliver(self.1) }
        }
    }

    // SAFETY: nothing else refers to the header.
    let Some(ring) = unsafe { header.as_mut() }.ring.take() else {
        // SAFETY: it is not a ring's, so it is the heap's.
        return unsafe { heap::release(header) };
    };
    if ring.poisons {
        // SAFETY: such bytes are the host's, and stay the buffer's until it is given back below.
        unsafe { poison(header.cast()) }
    }
    let _delivery = Delivery(&ring.mailbox, header.cast());
    // SAFETY: the header is ours until it is delivered.
    let Standalone {
        header: fields,
        memory,
        ..
    } = unsafe { header.as_ref() };
    if fields.flags.device().is_some() && fields.len > 0 {
        memory.source().ring_buffer_dropped(fields.data, fields.len);
    }
    // The block goes first, so that a ring which has its buffer back has room under its limit too.
    drop(ring.block);
}

/// # Safety
///
/// The header is intact, and the caller may write to its bytes unless they are borrowed.
#[cold]
unsafe fn poison(header: NonNull<Header>) {
    // SAFETY: the caller says so.
    unsafe {
        let header = header.as_ref();
        if !header.flags.is_borrowed {
            header.data.write_bytes(POISON, header.len);
        }
    }
}
