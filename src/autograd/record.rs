//! A counted record in a scope's recycled host memory, whose value can be taken out once.
//!
//! `Rc<Cell<Option<V>>>` would use the heap and make `Var<'s>` invariant in `'s`. A value that can
//! be taken but never replaced is covariant: nothing shorter-lived can be written in its place.
#![allow(unsafe_code)]

use std::{cell::Cell, marker::PhantomData, mem::MaybeUninit, ptr::NonNull};

use allocator_api2::boxed::Box;
use ndspace_arena::raw::Records;

pub(super) struct Record<'s, V> {
    /// A leaked box, alive while `handles` is positive.
    inner: NonNull<Inner<V>>,
    records: Records<'s>,
    value: PhantomData<V>,
}

struct Inner<V> {
    /// 64 bits, so that forgetting clones cannot overflow it.
    handles: Cell<u64>,
    taken: Cell<bool>,
    value: MaybeUninit<V>,
}

impl<'s, V> Record<'s, V> {
    pub(super) fn new(value: V, records: Records<'s>) -> Self {
        let inner = Inner {
            handles: Cell::new(1),
            taken: Cell::new(false),
            value: MaybeUninit::new(value),
        };
        Self {
            inner: NonNull::from(Box::leak(Box::new_in(inner, records))),
            records,
            value: PhantomData,
        }
    }

    fn inner(&self) -> &Inner<V> {
        // SAFETY: this handle keeps the box alive, and `records` keeps its scope open.
        unsafe { self.inner.as_ref() }
    }

    pub(super) fn is_unique(&self) -> bool {
        self.inner().handles.get() == 1
    }

    /// The value, unless some handle has taken it.
    pub(super) fn take(&self) -> Option<V> {
        let inner = self.inner();
        // SAFETY: the flag lets one caller read the value, and no reference to it is ever given out.
        (!inner.taken.replace(true)).then(|| unsafe { inner.value.assume_init_read() })
    }
}

impl<V> Clone for Record<'_, V> {
    fn clone(&self) -> Self {
        self.inner().handles.set(self.inner().handles.get() + 1);
        Self { ..*self }
    }
}

impl<V> Drop for Record<'_, V> {
    fn drop(&mut self) {
        let handles = &self.inner().handles;
        handles.set(handles.get() - 1);
        if handles.get() == 0 {
            let _value = self.take();
            // SAFETY: this was the last handle to the box that `new` leaked from this allocator.
            drop(unsafe { Box::from_raw_in(self.inner.as_ptr(), self.records) });
        }
    }
}
