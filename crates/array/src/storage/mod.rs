//! Access to a buffer's bytes.
//!
//! Invariants:
//! 1. The buffer of a `Storage<T>` holds `len / size_of::<T>()` initialised values of `T`, and
//!    is aligned for `T`. Unless it is borrowed, it is aligned for every element type.
//! 2. It is written only through a `Writer`, which borrows the buffer's only handle mutably.
//! 3. A new buffer is a `Fresh`, which becomes a `Storage` only when all of it has been written.

mod elements;

use std::marker::PhantomData;

use ndspace_arena::{
    Error, ErrorKind, Memory, Result, Scratch,
    raw::{Home, SharedBuffer, scratch_buffer},
};
use ndspace_ops::{DType, Element};

use elements::try_fill;
pub(crate) use elements::{Elements, ElementsMut, Tile, TileRoom, fill_vec};

/// A shared buffer of initialised elements.
#[derive(Clone)]
pub(crate) struct Storage<'s, T> {
    buffer: SharedBuffer<'s>,
    element: PhantomData<T>,
}

impl<'s, T: Element> Storage<'s, T> {
    #[inline]
    fn of(buffer: SharedBuffer<'s>) -> Self {
        Self {
            buffer,
            element: PhantomData,
        }
    }

    /// Storage over somebody else's elements. It is never unique, so it has no `Writer`.
    #[track_caller]
    pub(crate) fn borrow(values: &'s [T], home: Home<'s>, op: &'static str) -> Result<Self> {
        SharedBuffer::borrow(values, home, op).map(Self::of)
    }

    /// No element is aligned to over 64 bytes, so the buffer is the scratch's values and no more.
    pub(crate) fn from_scratch(scratch: Scratch<'s, T>) -> Self {
        const { assert!(align_of::<T>() <= 64) };
        Self::of(scratch_buffer(scratch))
    }

    #[inline]
    pub(crate) fn buffer(&self) -> &SharedBuffer<'s> {
        &self.buffer
    }

    /// The whole buffer, on any device.
    #[inline(always)]
    pub(crate) fn elements(&self) -> Elements<'_> {
        self.buffer.note_use();
        Elements::in_buffer(&self.buffer, T::DTYPE)
    }

    #[inline]
    pub(crate) fn host(&self) -> Result<&[T]> {
        require_host(&self.buffer)?;
        Ok(self.elements().values())
    }

    /// Write access, unless another handle shares the buffer.
    #[inline]
    pub(crate) fn writer(&mut self) -> Option<Writer<'_, T>> {
        self.buffer.is_unique().then_some(Writer {
            buffer: &self.buffer,
            element: PhantomData,
        })
    }

    pub(crate) fn share_in<'t>(&self, home: Home<'t>) -> Option<Storage<'t, T>> {
        self.buffer.share_in(home).map(Storage::of)
    }

    pub(crate) fn lease(&self) -> Result<Storage<'static, T>> {
        self.buffer.lease().map(Storage::of)
    }

    pub(crate) fn erase(self) -> AnyStorage<'s> {
        AnyStorage {
            buffer: self.buffer,
            dtype: T::DTYPE,
        }
    }
}

/// A `Storage` whose element type is known at run time.
#[derive(Clone, Debug)]
pub struct AnyStorage<'s> {
    buffer: SharedBuffer<'s>,
    dtype: DType,
}

impl<'s> AnyStorage<'s> {
    /// # Safety
    /// `buffer` is that of an `AnyStorage` of `dtype`.
    #[allow(unsafe_code)]
    pub unsafe fn from_buffer(buffer: SharedBuffer<'s>, dtype: DType) -> Self {
        Self { buffer, dtype }
    }

    /// The type of the elements.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The buffer that holds them.
    #[inline]
    pub fn buffer(&self) -> &SharedBuffer<'s> {
        &self.buffer
    }

    /// Whether both are handles to one buffer.
    #[inline]
    pub fn is_same(&self, other: &AnyStorage<'_>) -> bool {
        self.buffer.key() == other.buffer.key()
    }

    /// Whether there are at least `len` elements.
    #[inline]
    pub(crate) fn holds(&self, len: usize) -> bool {
        len.saturating_mul(self.dtype.size()) <= self.buffer.len()
    }

    pub(crate) fn typed<T: Element>(self) -> Option<Storage<'s, T>> {
        (self.dtype == T::DTYPE).then(|| Storage::of(self.buffer))
    }
}

/// A buffer that has just been allocated, so that this is its only handle.
pub(crate) struct Fresh<'s>(SharedBuffer<'s>);

impl<'s> Fresh<'s> {
    #[inline(always)]
    pub(crate) fn new(buffer: SharedBuffer<'s>) -> Self {
        debug_assert!(buffer.is_unique());
        Self(buffer)
    }

    /// The storage that `kernel` fills, and the kernel's second result.
    #[inline(always)]
    pub(crate) fn fill<T: Element, R>(
        self,
        kernel: impl FnOnce(ElementsMut<'_>) -> Result<R>,
    ) -> Result<(Storage<'s, T>, R)> {
        let (result, is_full) = try_fill(Elements::in_buffer(&self.0, T::DTYPE), kernel);
        let second = result?;
        assert!(is_full, "a kernel left its output unwritten");
        self.0.note_filled();
        Ok((Storage::of(self.0), second))
    }

    /// Lends the memory as working space, and drops it unread.
    #[inline(always)]
    pub(crate) fn lend<R>(self, dtype: DType, kernel: impl FnOnce(ElementsMut<'_>) -> R) -> R {
        try_fill(Elements::in_buffer(&self.0, dtype), kernel).0
    }
}

/// Sole access to the whole buffer of a `Storage`.
pub(crate) struct Writer<'a, T> {
    buffer: &'a SharedBuffer<'a>,
    element: PhantomData<&'a mut [T]>,
}

impl<'a, T: Element> Writer<'a, T> {
    #[inline]
    pub(crate) fn buffer(&self) -> &'a SharedBuffer<'a> {
        self.buffer
    }

    #[inline]
    pub(crate) fn reborrow(&mut self) -> Writer<'_, T> {
        Writer { ..*self }
    }

    /// The whole buffer, on any device.
    #[inline(always)]
    pub(crate) fn elements_mut(self) -> ElementsMut<'a> {
        self.buffer.note_use();
        ElementsMut::in_buffer(self.buffer, T::DTYPE)
    }

    #[inline]
    pub(crate) fn host(self) -> Result<&'a mut [T]> {
        require_host(self.buffer)?;
        Ok(self.elements_mut().values())
    }
}

#[inline]
fn require_host(buffer: &SharedBuffer<'_>) -> Result<()> {
    match buffer.device() {
        None => Ok(()),
        Some(_) => Err(unreadable(buffer.memory())),
    }
}

/// The error for work that only the CPU can do, on memory that it cannot read.
#[cold]
pub(crate) fn unreadable(memory: Memory) -> Error {
    let message = format!(
        "the array is on {memory}, which the host cannot read; call `to_device` or `to_vec` first"
    );
    Error::new(ErrorKind::Device, message)
}
