//! The part of a workspace that the global allocator uses, on any thread.
//!
//! The workspace holds one count of it and each live allocation another, so it outlasts both.
#![allow(unsafe_code)]

use std::alloc::Layout;
use std::mem;
use std::panic::Location;
use std::ptr::NonNull;
use std::sync::{Arc, Mutex, PoisonError};

use super::log::Log;
use super::memory::{Bounds, RoutedGrant, RoutedMemory};
use super::this_thread::Pause;
use crate::Stats;
use crate::debug::POISON;
use crate::registry::shared_counters::SharedCounters;

pub(crate) struct Router {
    memory: Mutex<RoutedMemory>,
    poisons: bool,
}

impl Router {
    pub(crate) fn new(counters: &Arc<SharedCounters>, poisons: bool) -> Arc<Self> {
        let _pause = Pause::begin();
        let memory = Mutex::new(RoutedMemory::new(Arc::clone(counters)));
        Arc::new(Self { memory, poisons })
    }

    /// The only way to the memory. What `work` allocates is not routed, so neither that nor freeing
    /// it comes back to this lock.
    fn with<R>(&self, work: impl FnOnce(&mut RoutedMemory) -> R) -> R {
        let _pause = Pause::begin();
        work(&mut self.memory.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub(super) fn allocate(
        self: Arc<Self>,
        layout: Layout,
        is_zeroed: bool,
    ) -> Option<RoutedGrant> {
        let grant = self.with(|memory| memory.allocate(layout, Arc::as_ptr(&self)))?;
        // SAFETY: the bytes have just been granted, and nobody else has them.
        unsafe {
            if is_zeroed {
                grant.start.write_bytes(0, grant.used_before);
            } else if self.poisons {
                grant.start.write_bytes(POISON, layout.size());
            }
        }
        // This is the allocation's count, which `free` takes up.
        mem::forget(self);
        Some(grant)
    }

    /// Changes an allocation's size, if that needs no move.
    ///
    /// # Safety
    ///
    /// `address` is that of a live allocation of this router with `old` bytes. After a success, it
    /// is used as one of `new` bytes.
    pub(super) unsafe fn resize(
        &self,
        address: usize,
        old: usize,
        new: usize,
    ) -> Option<RoutedGrant> {
        self.with(|memory| memory.resize(address, old, new))
    }

    /// # Safety
    ///
    /// `address` is that of a live allocation of `router` with these `bytes`, which is not used again.
    pub(super) unsafe fn free(router: NonNull<Self>, address: usize, bytes: usize) {
        // SAFETY: the pointer is an `Arc`'s, of which `allocate` left a count for this allocation.
        let router = unsafe { Arc::from_raw(router.as_ptr()) };
        router.with(|memory| {
            if router.poisons {
                // SAFETY: the bytes are the allocation's until the next line.
                unsafe { memory.pointer_to(address).write_bytes(POISON, bytes) };
            }
            memory.free(address, bytes);
        });
    }

    /// Readies it for a call of `route` from `caller`, which may be the first of its cycle.
    pub(crate) fn begin(
        &self,
        bounds: Bounds,
        is_first: bool,
        caller: Option<&'static Location<'static>>,
    ) {
        self.with(|memory| {
            memory.bounds = bounds;
            if is_first {
                memory.stats.spilled_bytes = 0;
            }
            if let Some(caller) = caller {
                let new = || Log::new(caller, memory.stats.live_bytes);
                memory.log.get_or_insert_with(new).caller = caller;
            }
        });
    }

    /// Gives the most bytes that were alive in the cycle, and its log. It frees no allocation.
    pub(crate) fn end_cycle(&self, has_routed: bool) -> (usize, Option<Log>) {
        self.with(|memory| (memory.end_cycle(has_routed), memory.log.take()))
    }

    /// Holds the first `bytes`, as far as the bounds allow.
    pub(crate) fn reserve(self: &Arc<Self>, bytes: usize) {
        self.with(|memory| memory.reserve(bytes, Arc::as_ptr(self)));
    }

    pub(crate) fn prefault_free_pages(&self) {
        self.with(RoutedMemory::prefault_free_pages);
    }

    /// Returns to the system the pages that no allocation uses, but for the first `kept` bytes.
    pub(crate) fn trim(&self, kept: usize) {
        self.with(|memory| memory.trim(kept));
    }

    pub(crate) fn stats(&self) -> Stats {
        self.with(|memory| Stats {
            bookkeeping_bytes: memory.table_bytes(),
            ..memory.stats
        })
    }

    pub(crate) fn reset_peaks(&self) {
        self.with(|RoutedMemory { stats, .. }| {
            stats.peak_live_bytes = stats.live_bytes;
            (stats.required_bytes, stats.cycle_bytes) = (0, 0);
        });
    }

    /// Parts it from its workspace. What is still alive then counts nowhere, like the heap: the
    /// last hold on the counters can wake a pool's tasks, which `dealloc` must not do.
    pub(crate) fn close(&self) {
        let (counters, held) = self.with(|memory| {
            memory.bounds = Bounds::default();
            memory.trim(0);
            (memory.counters.take(), memory.stats.capacity)
        });
        if let Some(counters) = counters {
            drop(counters.resume_charge(held));
        }
    }
}
