//! A counted record in a scope's recycled host memory, whose value can be taken out once.
//!
//! `Rc<Cell<Option<V>>>` would use the heap and make `Var<'s>` invariant in `'s`. A value that can
//! be taken but never replaced is covariant: nothing shorter-lived can be written in its place.
#![allow(unsafe_code)]

use std::{cell::Cell, marker::PhantomData, mem::MaybeUninit, ops::Deref, ptr::NonNull};

use allocator_api2::{alloc::AllocError, boxed::Box};
use ndspace_arena::raw::NodeAllocator;

use crate::Scope;

/// `H` stays readable after `V` is taken.
pub(super) struct Record<'s, H, V> {
    /// A leaked box, alive while `handles` is positive.
    inner: NonNull<Inner<'s, H, V>>,
    contents: PhantomData<(H, V)>,
}

struct Inner<'s, H, V> {
    /// 64 bits, so that forgetting clones cannot overflow it.
    handles: Cell<u64>,
    scope: &'s Scope,
    head: H,
    is_taken: Cell<bool>,
    borrows: Cell<u16>,
    value: MaybeUninit<V>,
}

impl<'s, H, V> Record<'s, H, V> {
    #[inline(always)]
    pub(super) fn new(head: H, value: Option<V>, scope: &'s Scope) -> Result<Self, AllocError> {
        let memory = Box::try_new_uninit_in(NodeAllocator::of(scope))?;
        let inner = Inner {
            handles: Cell::new(1),
            scope,
            head,
            is_taken: Cell::new(value.is_none()),
            borrows: Cell::new(0),
            value: value.map_or(MaybeUninit::uninit(), MaybeUninit::new),
        };
        Ok(Self {
            inner: NonNull::from(Box::leak(Box::write(memory, inner))),
            contents: PhantomData,
        })
    }

    #[inline]
    fn inner(&self) -> &Inner<'s, H, V> {
        // SAFETY: this handle keeps the box alive, and `'s` keeps its scope open.
        unsafe { self.inner.as_ref() }
    }

    #[inline]
    pub(super) fn head(&self) -> &H {
        &self.inner().head
    }

    #[inline]
    pub(super) fn scope(&self) -> &'s Scope {
        self.inner().scope
    }

    #[inline]
    pub(super) fn is_unique(&self) -> bool {
        self.inner().handles.get() == 1
    }

    /// The value, unless some handle has taken it or is borrowing it.
    #[inline]
    pub(super) fn take(&self) -> Option<V> {
        let inner = self.inner();
        let is_ours = inner.borrows.get() == 0 && !inner.is_taken.replace(true);
        // SAFETY: the flag lets one caller move the value out, and nothing refers to it.
        is_ours.then(|| unsafe { inner.value.assume_init_read() })
    }

    /// A view of the value, unless some handle has taken it.
    pub(super) fn borrow(&self) -> Option<impl Deref<Target = V>> {
        let inner = self.inner();
        if inner.is_taken.get() {
            return None;
        }
        inner.borrows.set(inner.borrows.get().checked_add(1)?);
        // SAFETY: the value is there, and `take` leaves it there until the borrow has ended.
        Some(Borrowed(
            unsafe { inner.value.assume_init_ref() },
            &inner.borrows,
        ))
    }
}

struct Borrowed<'a, V>(&'a V, &'a Cell<u16>);

impl<V> Deref for Borrowed<'_, V> {
    type Target = V;

    fn deref(&self) -> &V {
        self.0
    }
}

impl<V> Drop for Borrowed<'_, V> {
    fn drop(&mut self) {
        self.1.set(self.1.get() - 1);
    }
}

impl<H, V> Clone for Record<'_, H, V> {
    #[inline]
    fn clone(&self) -> Self {
        self.inner().handles.set(self.inner().handles.get() + 1);
        Self { ..*self }
    }
}

impl<H, V> Drop for Record<'_, H, V> {
    #[inline]
    fn drop(&mut self) {
        let handles = &self.inner().handles;
        handles.set(handles.get() - 1);
        if handles.get() == 0 {
            let (_value, records) = (self.take(), NodeAllocator::of(self.scope()));
            // SAFETY: this was the last handle to the box that `new` leaked from this allocator.
            drop(unsafe { Box::from_raw_in(self.inner.as_ptr(), records) });
        }
    }
}
