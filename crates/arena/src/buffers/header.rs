//! The host record behind a buffer.

use std::ptr::NonNull;

use crate::Memory;
use crate::arena::Arena;
use crate::blocks::block::Block;
use crate::buffers::mailbox::Mailbox;
use crate::strategy::Ticket;
use crate::sync::{Arc, AtomicUsize};

/// While a buffer refers to a header, only `count` changes. It is six words, since a graph has one
/// for each value that it saves.
pub(crate) struct Header {
    pub(crate) count: AtomicUsize,
    /// The first byte. In a mailbox it is the link to the next header.
    pub(crate) data: NonNull<u8>,
    pub(crate) len: usize,
    /// The arena of which the header is a record, and whose cycle the buffer's lifetime keeps
    /// open. Without one, the header begins a [`Standalone`].
    pub(crate) arena: Option<NonNull<Arena>>,
    pub(crate) ticket: Ticket,
    pub(crate) flags: HeaderFlags,
}

#[cfg(not(ndspace_loom))]
const _: () = assert!(size_of::<Header>() <= 48);

#[derive(Clone, Copy)]
pub(crate) struct HeaderFlags {
    /// An `Option<u32>` would leave no room for the rest.
    device: u32,
    place: BufferPlace,
    /// The bytes belong to the caller of `SharedBuffer::borrow`, and are only read.
    pub(crate) is_borrowed: bool,
    /// The buffer is a scope's, and its drop on the owning thread may take the fast path.
    pub(crate) may_park: bool,
    /// It was made in a recorded cycle, which wants to know when it is used.
    pub(crate) is_recorded: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum BufferPlace {
    /// [`Memory::host`], which saves asking the owner.
    Host,
    /// Other memory that the host can read.
    HostReadable,
    Device,
}

impl HeaderFlags {
    #[inline]
    pub(crate) fn new(memory: Memory) -> Self {
        let device = memory.device();
        Self {
            device: device.unwrap_or(0),
            place: match device {
                Some(_) => BufferPlace::Device,
                None if memory == Memory::host() => BufferPlace::Host,
                None => BufferPlace::HostReadable,
            },
            is_borrowed: false,
            may_park: false,
            is_recorded: false,
        }
    }

    #[inline]
    pub(crate) fn is_host(self) -> bool {
        self.place == BufferPlace::Host
    }

    #[inline]
    pub(crate) fn device(self) -> Option<u32> {
        (self.place == BufferPlace::Device).then_some(self.device)
    }
}

/// The header of a buffer that needs no scope, with all that it must keep alive. A ring's is a
/// `Box`, and one of the heap begins an allocation of its own.
#[repr(C)]
pub(crate) struct Standalone {
    pub(crate) header: Header,
    pub(crate) memory: Memory,
    pub(crate) ring: Option<RingOwner>,
}

pub(crate) struct RingOwner {
    pub(crate) mailbox: Arc<Mailbox>,
    pub(crate) block: Option<Arc<Block>>,
    /// The bytes are host memory that the last handle overwrites.
    pub(crate) poisons: bool,
}
