//! Typed access to a buffer's bytes.
//!
//! Invariants:
//! 1. The buffer of a `Storage<T>` holds `len / size_of::<T>()` initialised values of `T`, and
//!    is aligned for `T`. Unless it is borrowed, it is aligned for every element type.
//! 2. It is written only through a `Writer`, which borrows the buffer's only handle mutably.
//! 3. A slice is made only of memory that the host can read.
#![allow(unsafe_code)]

use std::{marker::PhantomData, mem::MaybeUninit, slice};

use ndspace_arena::{
    Error, ErrorKind, Memory, Result,
    raw::{Buffer, Home},
};
use ndspace_ops::{DType, Dst, Element};

/// A shared buffer of initialised elements.
#[derive(Clone)]
pub(crate) struct Storage<'s, T> {
    buffer: Buffer<'s>,
    element: PhantomData<T>,
}

impl<'s, T: Element> Storage<'s, T> {
    #[inline]
    fn of(buffer: Buffer<'s>) -> Self {
        Self {
            buffer,
            element: PhantomData,
        }
    }

    /// Storage over somebody else's elements. It is never unique, so it has no `Writer`.
    #[cfg(feature = "ndarray")]
    #[track_caller]
    pub(crate) fn borrow(values: &'s [T], home: Home<'s>, op: &'static str) -> Result<Self> {
        Buffer::borrow(values, home, op).map(Self::of)
    }

    #[inline]
    pub(crate) fn buffer(&self) -> &Buffer<'s> {
        &self.buffer
    }

    #[inline]
    pub(crate) fn host(&self) -> Result<&[T]> {
        let (start, len) = host_parts(&self.buffer)?;
        // SAFETY: initialised by invariant 1 and readable by 3. No `Writer` exists while `self` is
        // borrowed (2), and the handle keeps the memory alive.
        Ok(unsafe { slice::from_raw_parts(start, len) })
    }

    /// Write access, unless another handle shares the buffer.
    #[inline]
    pub(crate) fn writer(&mut self) -> Option<Writer<'_, T>> {
        self.buffer.is_unique().then_some(Writer {
            buffer: &self.buffer,
            written: None,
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
    buffer: Buffer<'s>,
    dtype: DType,
}

impl<'s> AnyStorage<'s> {
    pub(crate) fn dtype(&self) -> DType {
        self.dtype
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

/// A new buffer, which becomes a `Storage` once a kernel has filled it.
pub(crate) struct Fresh<'s, T> {
    buffer: Buffer<'s>,
    written: bool,
    element: PhantomData<T>,
}

impl<'s, T: Element> Fresh<'s, T> {
    #[inline]
    pub(crate) fn new(buffer: Buffer<'s>) -> Self {
        assert!(buffer.is_unique());
        Self {
            written: buffer.is_empty(),
            buffer,
            element: PhantomData,
        }
    }

    #[inline]
    pub(crate) fn writer(&mut self) -> Writer<'_, T> {
        Writer {
            buffer: &self.buffer,
            written: Some(&mut self.written),
            element: PhantomData,
        }
    }

    /// The memory as working space for a host kernel.
    pub(crate) fn host_scratch(&mut self) -> Result<&mut [MaybeUninit<T>]> {
        let (start, len) = host_parts::<T>(&self.buffer)?;
        self.written = false;
        // SAFETY: this is the only handle, and `finish` refuses whatever is left in the memory.
        Ok(unsafe { slice::from_raw_parts_mut(start.cast(), len) })
    }

    #[inline]
    pub(crate) fn finish(self) -> Storage<'s, T> {
        assert!(self.written, "a kernel left its output unwritten");
        Storage::of(self.buffer)
    }
}

/// Sole access to a whole buffer.
pub(crate) struct Writer<'a, T> {
    buffer: &'a Buffer<'a>,
    /// The flag of a `Fresh`, whose memory is not initialised yet.
    written: Option<&'a mut bool>,
    element: PhantomData<&'a mut [T]>,
}

impl<'a, T: Element> Writer<'a, T> {
    #[inline]
    pub(crate) fn buffer(&self) -> &'a Buffer<'a> {
        self.buffer
    }

    pub(crate) fn reborrow(&mut self) -> Writer<'_, T> {
        Writer {
            buffer: self.buffer,
            written: self.written.as_deref_mut(),
            element: PhantomData,
        }
    }

    /// The elements of an existing array.
    #[inline]
    pub(crate) fn host(self) -> Result<&'a mut [T]> {
        assert!(
            self.written.is_none(),
            "a new buffer has no elements to read"
        );
        let (start, len) = host_parts(self.buffer)?;
        // SAFETY: the writer came from a `Storage`, so invariants 1 to 3 hold, and it is consumed.
        Ok(unsafe { slice::from_raw_parts_mut(start, len) })
    }

    /// The elements of a new or an existing array.
    ///
    /// # Safety
    /// The caller initialises all of a `Dst::Uninit`, or fails the op that the buffer is for.
    #[inline]
    pub(crate) unsafe fn host_dst(mut self) -> Result<Dst<'a, T>> {
        let Some(written) = self.written.take() else {
            return self.host().map(Dst::Init);
        };
        let (start, len) = host_parts::<T>(self.buffer)?;
        *written = true;
        // SAFETY: the writer came from a `Fresh`, which holds the only handle, and it is consumed.
        Ok(Dst::Uninit(unsafe {
            slice::from_raw_parts_mut(start.cast(), len)
        }))
    }

    /// The buffer, for a device to write.
    ///
    /// # Safety
    /// As for `host_uninit`. Work that is queued counts as done, since every read comes after it.
    #[cfg(feature = "cuda")]
    pub(crate) unsafe fn device_dst(self) -> &'a Buffer<'a> {
        if let Some(written) = self.written {
            *written = true;
        }
        self.buffer
    }

    /// The elements, to be overwritten.
    ///
    /// # Safety
    /// As for `host_dst`, and the caller writes only initialised values.
    #[inline]
    pub(crate) unsafe fn host_uninit(self) -> Result<&'a mut [MaybeUninit<T>]> {
        let (start, len) = host_parts::<T>(self.buffer)?;
        if let Some(written) = self.written {
            *written = true;
        }
        // SAFETY: the writer has sole access and is consumed; the caller upholds invariant 1.
        Ok(unsafe { slice::from_raw_parts_mut(start.cast(), len) })
    }
}

#[cold]
fn unreadable(memory: Memory) -> Error {
    let message = format!(
        "the array is on {memory}, which the host cannot read; call `to_device` or `to_vec` first"
    );
    Error::new(ErrorKind::Device, message)
}

/// The start and element count of a buffer that the host can read.
#[inline]
fn host_parts<T>(buffer: &Buffer<'_>) -> Result<(*mut T, usize)> {
    if buffer.device().is_some() {
        return Err(unreadable(buffer.memory()));
    }
    Ok((
        buffer.as_ptr().as_ptr().cast(),
        buffer.len() / size_of::<T>(),
    ))
}
