//! Device and pinned memory, as sources of blocks for workspaces.
#![allow(unsafe_code)]

use std::{
    fmt,
    ptr::{self, NonNull},
};

use ndspace_arena::{BlockSource, Memory, Result};

use crate::gpu::{Card, CurrentContext, Gpu, call};

/// A place in a device's memory. A kernel receives it as a pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Address(pub(crate) u64);

impl Address {
    /// A null pointer, for an operand that is absent or empty.
    pub const NULL: Self = Self(0);

    /// The address of a buffer that a [`Gpu`] supplied.
    pub fn of(start: *const u8) -> Self {
        Self(start.addr() as u64)
    }

    /// The address that many bytes further on.
    #[must_use]
    pub fn offset(self, bytes: usize) -> Self {
        Self(self.0 + bytes as u64)
    }

    pub(crate) fn pointer<T>(self) -> *mut T {
        ptr::without_provenance_mut(self.0 as usize)
    }
}

impl From<Address> for u64 {
    fn from(address: Address) -> Self {
        address.0
    }
}

/// These need the card's context to be current.
impl Card {
    pub(crate) fn allocate(self, bytes: usize) -> Result<Address> {
        let mut start = 0;
        // SAFETY: the pointer is to a live integer.
        unsafe { call!(self, cuMemAlloc_v2(&mut start, bytes)) }?;
        Ok(Address(start))
    }

    pub(crate) fn allocate_pinned(self, bytes: usize) -> Result<NonNull<u8>> {
        // Not write-combined, which would make the host's reads slow.
        const PORTABLE: u32 = 1;
        let mut start = ptr::null_mut();
        // SAFETY: the pointer is to a live pointer.
        unsafe { call!(self, cuMemHostAlloc(&mut start, bytes, PORTABLE)) }?;
        Ok(block(start.cast(), PINNED_ALIGNMENT))
    }
}

const DEVICE_ALIGNMENT: usize = 256;
const PINNED_ALIGNMENT: usize = 64;

fn block(start: *mut u8, alignment: usize) -> NonNull<u8> {
    NonNull::new(start)
        .filter(|start| start.addr().get() % alignment == 0)
        .expect("the driver's allocations are aligned")
}

fn report(released: Result<()>) {
    if let Err(error) = released {
        tracing::warn!(%error, "a block could not be given back");
    }
}

impl Gpu {
    /// The device's memory.
    pub fn memory(&'static self) -> Memory {
        Memory::new(self)
    }

    /// Page-locked host memory, which the device can copy to and from directly.
    pub fn pinned(&'static self) -> Memory {
        Memory::new(&self.pinned)
    }
}

// SAFETY: the driver's blocks are distinct, and `block` checks their alignment.
unsafe impl BlockSource for Gpu {
    fn device(&self) -> Option<u32> {
        Some(self.ordinal)
    }

    fn alignment(&self) -> usize {
        DEVICE_ALIGNMENT
    }

    fn allocate(&self, bytes: usize) -> Result<NonNull<u8>> {
        let _current = self.bind()?;
        Ok(block(
            self.card().allocate(bytes)?.pointer(),
            DEVICE_ALIGNMENT,
        ))
    }

    unsafe fn release(&self, start: NonNull<u8>, _: usize) {
        // SAFETY: the block is ours, and the wait ends its last use, which `cuMemFree` may not.
        report(self.bind().and_then(|_current| unsafe {
            call!(self, cuStreamSynchronize(self.stream))?;
            call!(self, cuMemFree_v2(Address::of(start.as_ptr()).0))
        }));
    }

    fn ring_buffer_dropped(&self, start: NonNull<u8>, bytes: usize) {
        self.note_release(Address::of(start.as_ptr()), bytes);
    }
}

/// The pinned memory of an open device.
pub(crate) struct Pinned(pub(crate) Card);

impl Pinned {
    fn bind(&self) -> Result<CurrentContext> {
        Gpu::opened(self.0.ordinal)
            .expect("it is part of an open device")
            .bind()
    }
}

// SAFETY: as for `Gpu`; and pinned memory is ordinary memory to every host thread.
unsafe impl BlockSource for Pinned {
    fn device(&self) -> Option<u32> {
        None
    }

    fn alignment(&self) -> usize {
        PINNED_ALIGNMENT
    }

    fn allocate(&self, bytes: usize) -> Result<NonNull<u8>> {
        let _current = self.bind()?;
        self.0.allocate_pinned(bytes)
    }

    unsafe fn release(&self, start: NonNull<u8>, _: usize) {
        // SAFETY: the block is ours, and no copy outlasts the call that borrowed it.
        report(
            self.bind().and_then(|_current| unsafe {
                call!(self.0, cuMemFreeHost(start.as_ptr().cast()))
            }),
        );
    }
}

impl fmt::Display for Pinned {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cpu (pinned for cuda:{})", self.0.ordinal)
    }
}
