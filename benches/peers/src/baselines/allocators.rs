//! General allocators, called through their plainest entry points.

use std::{ffi::c_void, marker::PhantomData, ptr::NonNull};

use crate::job::{Job, Outcome, boxed};
use crate::patterns::churn;

pub trait Allocator: 'static {
    const MALLOC: unsafe extern "C" fn(usize) -> *mut c_void;
    const FREE: unsafe extern "C" fn(*mut c_void);
}

pub struct Libc;

impl Allocator for Libc {
    const MALLOC: unsafe extern "C" fn(usize) -> *mut c_void = libc::malloc;
    const FREE: unsafe extern "C" fn(*mut c_void) = libc::free;
}

pub struct Mimalloc;

impl Allocator for Mimalloc {
    const MALLOC: unsafe extern "C" fn(usize) -> *mut c_void = libmimalloc_sys::mi_malloc;
    const FREE: unsafe extern "C" fn(*mut c_void) = libmimalloc_sys::mi_free;
}

struct Allocation<A: Allocator>(NonNull<c_void>, PhantomData<A>);

impl<A: Allocator> Drop for Allocation<A> {
    fn drop(&mut self) {
        // SAFETY: this allocator gave the pointer.
        unsafe { A::FREE(self.0.as_ptr()) }
    }
}

pub fn allocate<A: Allocator>(bytes: usize, live: usize) -> Outcome<Box<dyn Job>> {
    let allocate = move || {
        // SAFETY: any size may be asked for.
        let start = NonNull::new(unsafe { A::MALLOC(bytes) }).ok_or("out of memory");
        start.map(|start| Allocation::<A>(start, PhantomData))
    };
    boxed(move |steps| Ok((churn(steps, live, allocate)?, 0.0)))
}
