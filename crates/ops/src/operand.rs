//! Where a kernel reads and writes.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;

use crate::threads::take;

/// Memory that a kernel fills, or uses as scratch.
pub(crate) type Out<'a, T> = &'a mut [MaybeUninit<T>];

/// One input of an element-wise op.
#[derive(Clone, Copy, Debug)]
pub enum Src<'a, T> {
    /// One value per element of the destination.
    Slice(&'a [T]),
    /// The same value for every element.
    Scalar(T),
    /// The destination's current values, for an op in place. Needs [`Dst::Init`].
    Dst,
}

/// The output of a kernel, which writes all of it.
#[derive(Debug)]
pub enum Dst<'a, T> {
    /// Memory that the kernel may only write.
    Uninit(&'a mut [MaybeUninit<T>]),
    /// Values that the kernel may read before it overwrites them.
    Init(&'a mut [T]),
}

/// `memory`, as the values that it holds.
///
/// # Safety
/// Every element is initialised.
#[inline(always)]
pub(crate) unsafe fn assume_init<T>(memory: &mut [MaybeUninit<T>]) -> &mut [T] {
    // SAFETY: the caller vouches for the values, and `MaybeUninit<T>` has the layout of `T`.
    unsafe { &mut *(std::ptr::from_mut(memory) as *mut [T]) }
}

impl<'a, T> Dst<'a, T> {
    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        match self {
            Self::Uninit(slice) => slice.len(),
            Self::Init(slice) => slice.len(),
        }
    }

    /// Whether there are no elements.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The same elements, for a shorter time.
    #[inline(always)]
    pub(crate) fn reborrow(&mut self) -> Dst<'_, T> {
        match self {
            Self::Uninit(slice) => Dst::Uninit(slice),
            Self::Init(slice) => Dst::Init(slice),
        }
    }

    /// # Safety
    /// Every element is initialised.
    #[inline(always)]
    pub(crate) unsafe fn assume_init(self) -> &'a mut [T] {
        match self {
            // SAFETY: the caller vouches for the values.
            Self::Uninit(slice) => unsafe { assume_init(slice) },
            Self::Init(slice) => slice,
        }
    }

    /// Removes the first `len` elements, and returns them.
    #[inline]
    pub(crate) fn take(&mut self, len: usize) -> Self {
        match self {
            Self::Uninit(slice) => Self::Uninit(take(slice, len)),
            Self::Init(slice) => Self::Init(take(slice, len)),
        }
    }

    #[inline]
    pub(crate) fn is_init(&self) -> bool {
        matches!(self, Self::Init(_))
    }

    #[inline]
    pub(crate) fn as_mut_ptr(&mut self) -> *mut T {
        match self {
            Self::Uninit(slice) => slice.as_mut_ptr().cast(),
            Self::Init(slice) => slice.as_mut_ptr(),
        }
    }
}
