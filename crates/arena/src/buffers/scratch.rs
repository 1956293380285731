//! Typed slices in a scope, for code that has no use for arrays.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::{fmt, slice};

use crate::blocks::host;
use crate::messages::WorkspaceName;
use crate::raw::{Home, Request, SharedBuffer};
use crate::{Error, ErrorKind, Memory, Result, Scope};

/// A slice in a scope, aligned to at least 64 bytes, whose bytes are reused once it is dropped.
///
/// Its elements are `Copy`, since a workspace runs no destructors.
///
/// ```
/// # use ndspace_arena::{Config, Workspace};
/// let scope = Workspace::new(&Config::learning())?.enter();
/// let mut order = scope.scratch_with(4, |i| 10 - i)?;
/// order.sort_unstable();
/// assert_eq!(*order, [7, 8, 9, 10]);
/// # Ok::<(), ndspace_arena::Error>(())
/// ```
pub struct Scratch<'s, T> {
    /// The only handle, to host memory that has `len` values of `T` from `start()` on.
    buffer: SharedBuffer<'s>,
    len: usize,
    elements: PhantomData<T>,
}

impl Scope {
    /// `len` copies of `value`. With `MaybeUninit::uninit()` nothing is written.
    #[inline]
    #[track_caller]
    pub fn scratch<T: Copy>(&self, len: usize, value: T) -> Result<Scratch<'_, T>> {
        self.scratch_with(len, |_| value)
    }

    /// `value(i)` for each `i` below `len`, in order.
    #[inline]
    #[track_caller]
    pub fn scratch_with<T: Copy>(
        &self,
        len: usize,
        mut value: impl FnMut(usize) -> T,
    ) -> Result<Scratch<'_, T>> {
        let padding = align_of::<T>().saturating_sub(host::ALIGNMENT);
        let bytes = len.checked_mul(size_of::<T>());
        let bytes = bytes.and_then(|bytes| bytes.checked_add(padding));
        let Some(bytes) = bytes.filter(|_| self.arena().flags.device().is_none()) else {
            return Err(self.refuse_scratch(len, size_of::<T>()));
        };
        let shape = [len];
        let request = Request::asked("scratch", bytes, &shape);
        // Nobody sees it before it is filled, and dropping it reads no element.
        let scratch = Scratch::<T> {
            buffer: SharedBuffer::allocate(Home::of(self), Memory::host(), &request)?,
            len,
            elements: PhantomData,
        };
        let start = scratch.start();
        for index in 0..len {
            // SAFETY: the buffer is new, the host's, and has room for the padding and `len` values.
            unsafe { start.add(index).write(value(index)) };
        }
        Ok(scratch)
    }

    #[cold]
    fn refuse_scratch(&self, len: usize, size: usize) -> Error {
        let (name, memory) = (WorkspaceName(self.arena().id()), self.arena().config.memory);
        if self.arena().flags.device().is_some() {
            let message = format!(
                "scratch: {name} is on {memory}, which the host cannot read; use a CPU workspace"
            );
            return Error::new(ErrorKind::Device, message);
        }
        let message = format!(
            "scratch: {len} elements of {size} bytes are more than can be addressed; use fewer"
        );
        Error::new(ErrorKind::OutOfMemory, message)
    }
}

/// The buffer of `scratch`. Unless `T` is aligned to over 64 bytes, it is the elements and no more.
#[inline]
pub fn scratch_buffer<T>(scratch: Scratch<'_, T>) -> SharedBuffer<'_> {
    scratch.buffer
}

impl<T> Scratch<'_, T> {
    #[inline]
    fn start(&self) -> *mut T {
        let bytes = self.buffer.as_ptr().as_ptr();
        bytes
            .map_addr(|address| address.next_multiple_of(align_of::<T>()))
            .cast()
    }
}

impl<T> Deref for Scratch<'_, T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        // SAFETY: `scratch_with` filled the elements, and only `deref_mut` writes to them.
        unsafe { slice::from_raw_parts(self.start(), self.len) }
    }
}

impl<T> DerefMut for Scratch<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as in `deref`, and the only handle is borrowed mutably.
        unsafe { slice::from_raw_parts_mut(self.start(), self.len) }
    }
}

impl<T> AsRef<[T]> for Scratch<'_, T> {
    fn as_ref(&self) -> &[T] {
        self
    }
}

impl<T> AsMut<[T]> for Scratch<'_, T> {
    fn as_mut(&mut self) -> &mut [T] {
        self
    }
}

impl<'a, T> IntoIterator for &'a Scratch<'_, T> {
    type Item = &'a T;
    type IntoIter = slice::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<'a, T> IntoIterator for &'a mut Scratch<'_, T> {
    type Item = &'a mut T;
    type IntoIter = slice::IterMut<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter_mut()
    }
}

impl<T: fmt::Debug> fmt::Debug for Scratch<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}
