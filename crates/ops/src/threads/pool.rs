//! The worker threads, and the lending of a job on the caller's stack to them.
//!
//! Each worker has a slot, which is empty, holds an offer, or is marked as taken. Only the holder
//! of the [`Pool`] fills an empty slot. A worker touches a job only between swapping its offer for
//! the mark and emptying the slot. Before the job ends, by a panic too, the caller has withdrawn
//! each offer or seen its slot empty. So no worker outlasts the job, and the caller never waits
//! for one that has not begun. Offering and emptying release, and taking and waiting acquire.
#![allow(unsafe_code)]

use std::any::Any;
use std::cell::UnsafeCell;
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::{Arc, PoisonError};
use std::{ptr, slice};

use super::sync::{
    self, AtomicBool, AtomicPtr, Condvar, Mutex, MutexGuard, Thread, fence, spin_until,
};
use crate::Element;

const EMPTY: *mut () = ptr::null_mut();
/// No job lies here, since jobs are aligned.
const TAKEN: *mut () = ptr::without_provenance_mut(1);

static HELPED_PARTS: AtomicUsize = AtomicUsize::new(0);

/// How many parts the workers have taken so far, for tests to see that a kernel was shared.
#[doc(hidden)]
pub fn helped_parts() -> usize {
    HELPED_PARTS.load(Relaxed)
}

#[derive(Clone, Copy, Debug)]
#[repr(C, align(64))]
struct CacheLine([u8; 64]);

type LentJob<'a> = &'a (dyn Fn(&mut [MaybeUninit<CacheLine>]) + Sync);

pub(super) type Parts<'a, P> = dyn Iterator<Item = P> + Send + 'a;
pub(super) type Work<'a, T, P> = dyn Fn(P, &mut [MaybeUninit<T>]) + Sync + 'a;

/// Computes parts for as long as `next` gives some.
#[inline(never)]
pub(super) fn compute<T, P>(
    next: &mut dyn FnMut() -> Option<P>,
    scratch: &mut [MaybeUninit<T>],
    work: &Work<'_, T, P>,
) {
    while let Some(part) = next() {
        work(part, scratch);
    }
}

#[derive(Debug)]
pub(super) struct Pool {
    workers: Vec<(Thread, Arc<PoolWorker>)>,
    can_grow: bool,
}

#[derive(Debug)]
#[repr(align(64))]
struct PoolWorker {
    /// [`EMPTY`], [`TAKEN`] or a pointer to a [`LentJob`].
    slot: AtomicPtr<()>,
    state: Mutex<WorkerState>,
    /// Whether the caller sleeps on `emptied`.
    awaited: AtomicBool,
    emptied: Condvar,
}

#[derive(Debug, Default)]
struct WorkerState {
    /// Only its capacity is used.
    scratch: Vec<CacheLine>,
    panic: Option<Box<dyn Any + Send>>,
}

impl Pool {
    pub(super) const fn new() -> Self {
        Self {
            workers: Vec::new(),
            can_grow: true,
        }
    }

    /// Readies up to `count` workers with `bytes` of scratch each, and says how many there are.
    /// The caller does it, so that allocations do not depend on which worker is the quickest.
    pub(super) fn prepare(&mut self, count: usize, bytes: usize) -> usize {
        while self.can_grow && self.workers.len() < count {
            self.spawn();
        }
        let lines = bytes.div_ceil(size_of::<CacheLine>());
        let workers = self.workers.iter().take(count);
        workers
            .take_while(|(_, worker)| lock(&worker.state).scratch.try_reserve_exact(lines).is_ok())
            .count()
    }

    #[cold]
    fn spawn(&mut self) {
        let worker = Arc::new(PoolWorker {
            slot: AtomicPtr::new(TAKEN),
            state: Mutex::default(),
            awaited: AtomicBool::new(false),
            emptied: Condvar::new(),
        });
        let (own, number) = (Arc::clone(&worker), self.workers.len() + 1);
        match sync::spawn(format!("ndspace-{number}"), move || own.serve()) {
            Ok(thread) => {
                worker.wait_until_empty();
                self.workers.push((thread, worker));
            }
            Err(error) => {
                self.can_grow = false;
                tracing::warn!("no more threads can start, so kernels use {number}: {error}");
            }
        }
    }

    /// Computes `parts` on this thread and the first `count` workers. This thread takes the first
    /// part, so that it meets the same data in one kernel after another.
    pub(super) fn share<T: Element, P>(
        &mut self,
        count: usize,
        parts: &mut Parts<'_, P>,
        scratch: &mut [MaybeUninit<T>],
        work: &Work<'_, T, P>,
    ) {
        let mut first = parts.next();
        let queue = Queue(UnsafeCell::new(parts.fuse()));
        let job = |lines: &mut [MaybeUninit<CacheLine>]| {
            let len = size_of_val(lines) / size_of::<T>();
            // SAFETY: the same bytes, which need no values, and no element is aligned as strictly.
            let scratch = unsafe { slice::from_raw_parts_mut(lines.as_mut_ptr().cast(), len) };
            let count = |_: &P| _ = HELPED_PARTS.fetch_add(1, Relaxed);
            compute(&mut || queue.next().inspect(count), scratch, work);
        };
        self.lend(count, &job, &mut || {
            compute(&mut || first.take().or_else(|| queue.next()), scratch, work);
        });
    }

    /// Offers `job` to `count` workers for as long as `own` runs.
    fn lend(&mut self, count: usize, job: LentJob<'_>, own: &mut dyn FnMut()) {
        let (workers, offer) = (&self.workers[..count], (&raw const job).cast_mut().cast());
        // Nothing unwinds from here until every slot is empty again.
        for (thread, worker) in workers {
            worker.slot.store(offer, Release);
            thread.unpark();
        }
        let mut panic = catch_unwind(AssertUnwindSafe(own)).err();
        for (_, worker) in workers {
            if (worker.slot.compare_exchange(offer, EMPTY, Relaxed, Relaxed)).is_err() {
                worker.wait_until_empty();
            }
        }
        for (_, worker) in workers {
            panic = panic.or(lock(&worker.state).panic.take());
        }
        if let Some(panic) = panic {
            resume_unwind(panic);
        }
    }
}

impl PoolWorker {
    fn serve(&self) {
        loop {
            // With `wait_until_empty`, each side writes, fences and reads, so one sees the other.
            self.slot.store(EMPTY, Release);
            fence(SeqCst);
            if self.awaited.load(Relaxed) {
                drop(lock(&self.state));
                self.emptied.notify_one();
            }
            let offer = self.take_offer();
            let state = &mut *lock(&self.state);
            let run = || {
                // SAFETY: the slot is marked as taken, so the caller keeps the job alive.
                let job = unsafe { *offer.cast::<LentJob<'_>>() };
                job(state.scratch.spare_capacity_mut());
            };
            let panic = catch_unwind(AssertUnwindSafe(run)).err();
            // An older payload may be left if another one's destructor panicked.
            std::mem::forget(std::mem::replace(&mut state.panic, panic));
        }
    }

    fn take_offer(&self) -> *mut () {
        loop {
            if !spin_until(|| self.slot.load(Relaxed) != EMPTY) {
                sync::park();
            }
            let offer = self.slot.load(Relaxed);
            // The swap's value is used, since a later job may lie at the address that was loaded.
            if offer != EMPTY
                && let Ok(offer) = self.slot.compare_exchange(offer, TAKEN, Acquire, Relaxed)
            {
                return offer;
            }
        }
    }

    fn wait_until_empty(&self) {
        let is_empty = || self.slot.load(Acquire) == EMPTY;
        if !spin_until(is_empty) {
            self.awaited.store(true, Relaxed);
            fence(SeqCst);
            let mut state = lock(&self.state);
            while !is_empty() {
                state = (self.emptied.wait(state)).unwrap_or_else(PoisonError::into_inner);
            }
            self.awaited.store(false, Relaxed);
        }
    }
}

/// Parts that any thread may take. It has no `Mutex` of its own, which on some systems allocates.
struct Queue<I>(UnsafeCell<I>);

// SAFETY: the iterator is reached only under a lock.
unsafe impl<I: Send> Sync for Queue<I> {}

impl<I: Iterator> Queue<I> {
    fn next(&self) -> Option<I::Item> {
        static TURN: std::sync::Mutex<()> = std::sync::Mutex::new(());
        let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: the lock is held.
        unsafe { (*self.0.get()).next() }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
