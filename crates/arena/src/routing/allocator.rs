//! The global allocator.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::hint::black_box;
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::router::Router;
use super::steady::Watch;
use super::this_thread::{self, Pause, Watching};
use super::{SMALLEST, owners};

/// A global allocator that lets [`Workspace::route`](crate::Workspace::route) serve any code from
/// a workspace, and lets [`check_steady`](crate::check_steady) see the heap.
///
/// All other allocations go to the allocator that it wraps, such as `Routed<MiMalloc>`.
///
/// ```
/// # use ndspace_arena as ndspace;
/// #[global_allocator]
/// static HEAP: ndspace::Routed = ndspace::Routed::new(std::alloc::System);
///
/// assert!(ndspace::Routed::is_installed());
/// ```
#[derive(Debug)]
pub struct Routed<A = System>(A);

impl<A: GlobalAlloc> Routed<A> {
    /// Wraps `inner`.
    pub const fn new(inner: A) -> Self {
        Self(inner)
    }
}

impl Routed {
    /// Whether the program's global allocator is a `Routed`, round any allocator. A library can ask
    /// before it calls [`route`](crate::Workspace::route).
    ///
    /// ```
    /// # use ndspace_arena::*;
    /// assert!(!Routed::is_installed());
    ///
    /// let error = check_steady(1, 1, || Ok(())).unwrap_err();
    /// assert!(error.to_string().contains("#[global_allocator]"));
    /// let routing = std::panic::catch_unwind(|| {
    ///     Workspace::new(&Config::learning()).unwrap().route(|| ());
    /// });
    /// let message = routing.unwrap_err().downcast::<String>().unwrap();
    /// assert!(message.contains("#[global_allocator]"));
    /// ```
    pub fn is_installed() -> bool {
        static WAS_SEEN: AtomicBool = AtomicBool::new(false);
        if !WAS_SEEN.load(Relaxed) {
            let watch = Arc::new(Watch::default());
            let watching = Watching::begin(&watch);
            drop(black_box(Box::new(0u8)));
            drop(watching);
            WAS_SEEN.fetch_or(watch.count() > 0, Relaxed);
        }
        WAS_SEEN.load(Relaxed)
    }
}

// SAFETY: a router's allocations are valid, aligned and apart until they are freed. They have at
// least `SMALLEST` bytes and an owner, and those of the inner allocator have no owner, so each goes
// back to where it came from. Nothing unwinds: see `guarded`.
unsafe impl<A: GlobalAlloc> GlobalAlloc for Routed<A> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if this_thread::wants(layout.size())
            && let Some(start) = allocate(layout, false)
        {
            return start.as_ptr();
        }
        // SAFETY: the caller's duties are the same.
        unsafe { self.0.alloc(layout) }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        if this_thread::wants(layout.size())
            && let Some(start) = allocate(layout, true)
        {
            return start.as_ptr();
        }
        // SAFETY: the caller's duties are the same.
        unsafe { self.0.alloc_zeroed(layout) }
    }

    #[inline]
    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        match owner(start, layout) {
            // SAFETY: the allocation is that router's, and the caller is done with it.
            Some(router) => unsafe { free(router, start, layout) },
            // SAFETY: it has no owner, so it is the inner allocator's.
            None => unsafe { self.0.dealloc(start, layout) },
        }
    }

    #[inline]
    unsafe fn realloc(&self, start: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        let owner = owner(start, layout);
        // SAFETY: the caller's duties are the same, and one without an owner is the inner allocator's.
        unsafe {
            match owner.is_some() || this_thread::wants(bytes) {
                true => self.reallocate(owner, start, layout, bytes),
                false => self.0.realloc(start, layout, bytes),
            }
        }
    }
}

impl<A: GlobalAlloc> Routed<A> {
    /// The result lies where a new allocation of its size would.
    ///
    /// # Safety
    ///
    /// As for [`GlobalAlloc::realloc`], and `owner` is that of `start`.
    #[inline(never)]
    unsafe fn reallocate(
        &self,
        owner: Option<NonNull<Router>>,
        start: *mut u8,
        old: Layout,
        bytes: usize,
    ) -> *mut u8 {
        // SAFETY: the caller vouches that the size suits the alignment.
        let new = unsafe { Layout::from_size_align_unchecked(bytes, old.align()) };
        let is_wanted = this_thread::wants(bytes);
        if is_wanted
            && let Some(owner) = owner
            // SAFETY: the caller's duties are the same.
            && let Some(resized) = unsafe { resize(owner, start, old, bytes) }
        {
            return resized.as_ptr();
        }
        let moved = match (is_wanted.then(|| allocate(new, false)).flatten(), owner) {
            (Some(routed), _) => routed.as_ptr(),
            // SAFETY: the size is not zero.
            (None, Some(_)) => unsafe { self.0.alloc(new) },
            // SAFETY: the allocation is the inner allocator's.
            (None, None) => return unsafe { self.0.realloc(start, old, bytes) },
        };
        if !moved.is_null() {
            // SAFETY: both allocations are alive, so they are apart, and the old one ends here.
            unsafe {
                ptr::copy_nonoverlapping(start, moved, old.size().min(bytes));
                self.dealloc(start, old);
            }
        }
        moved
    }
}

#[inline(always)]
fn owner(start: *mut u8, layout: Layout) -> Option<NonNull<Router>> {
    (layout.size() >= SMALLEST).then(|| owners::find(start.addr()))?
}

/// A routed allocation, or `None` if the inner allocator is to make it.
#[inline(never)]
fn allocate(layout: Layout, is_zeroed: bool) -> Option<NonNull<u8>> {
    guarded(|| {
        let router = this_thread::router().filter(|_| layout.size() >= SMALLEST);
        let grant = router.and_then(|router| router.allocate(layout, is_zeroed));
        if grant.as_ref().is_none_or(|grant| grant.took_pages) {
            tell_watch(layout.size());
        }
        Some(grant?.start)
    })
}

/// Changes the size in place, if `owner` is where this thread routes and has the room.
///
/// # Safety
///
/// As for [`GlobalAlloc::realloc`], and `owner` is that of `start`.
unsafe fn resize(
    owner: NonNull<Router>,
    start: *mut u8,
    old: Layout,
    bytes: usize,
) -> Option<NonNull<u8>> {
    guarded(|| {
        let router = this_thread::router().filter(|it| Arc::as_ptr(it) == owner.as_ptr());
        let router = router.filter(|_| bytes >= SMALLEST)?;
        // SAFETY: the allocation is this router's, and the caller gives up its old size.
        let grant = unsafe { router.resize(start.addr(), old.size(), bytes) }?;
        if grant.took_pages {
            tell_watch(bytes);
        }
        Some(grant.start)
    })
}

/// # Safety
///
/// `start` is a live allocation of `router` with this layout, and is not used again.
#[inline(never)]
unsafe fn free(router: NonNull<Router>, start: *mut u8, layout: Layout) {
    // SAFETY: the caller says so.
    guarded(|| unsafe { Router::free(router, start.addr(), layout.size()) });
}

fn tell_watch(bytes: usize) {
    if let Some(watch) = this_thread::watch() {
        watch.note(bytes);
    }
}

/// Runs the allocator's own work, whose allocations are not routed. An allocator must not unwind,
/// and a panic cannot leave a C function.
#[allow(improper_ctypes_definitions, reason = "only Rust calls it")]
extern "C" fn guarded<R>(work: impl FnOnce() -> R) -> R {
    let _pause = Pause::begin();
    work()
}
