//! The worker threads, and the lending of a job on the caller's stack to them.
//!
//! Each worker has a slot, which is empty, holds an offer, or is marked as taken. Only the holder
//! of the [`Crew`] fills an empty slot. A worker touches a job only between swapping its offer for
//! the mark and emptying the slot. Before the job ends, by a panic too, the caller has withdrawn
//! each offer or seen its slot empty. So no worker outlasts the job, and the caller never waits
//! for one that has not begun. Offering and emptying release, and taking and waiting acquire.
#![allow(unsafe_code)]

use std::any::Any;
use std::cell::UnsafeCell;
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, TryLockError};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};
use std::{hint, ptr, slice};

use crate::Element;

/// How long a thread polls before it sleeps: enough to bridge the small ops of a step.
const SPIN: Duration = Duration::from_micros(200);
const STACK_BYTES: usize = 2 << 20;
const EMPTY: *mut () = ptr::null_mut();
/// No job lies here, since jobs are aligned.
const TAKEN: *mut () = ptr::without_provenance_mut(1);

static CREW: Mutex<Crew> = Mutex::new(Crew {
    workers: Vec::new(),
    can_grow: true,
});
static HELPED_PARTS: AtomicUsize = AtomicUsize::new(0);

/// How many parts the workers have taken so far, for tests to see that a kernel was shared.
#[doc(hidden)]
pub fn helped_parts() -> usize {
    HELPED_PARTS.load(Relaxed)
}

#[derive(Clone, Copy, Debug)]
#[repr(C, align(64))]
struct Line([u8; 64]);

type Job<'a> = &'a (dyn Fn(&mut [MaybeUninit<Line>]) + Sync);

#[derive(Debug)]
pub(super) struct Crew {
    workers: Vec<(Thread, Arc<Worker>)>,
    can_grow: bool,
}

#[derive(Debug, Default)]
#[repr(align(64))]
struct Worker {
    /// [`EMPTY`], [`TAKEN`] or a pointer to a [`Job`].
    slot: AtomicPtr<()>,
    desk: Mutex<Desk>,
    /// Whether the caller sleeps on `emptied`.
    awaited: AtomicBool,
    emptied: Condvar,
}

#[derive(Debug, Default)]
struct Desk {
    /// Only its capacity is used.
    scratch: Vec<Line>,
    panic: Option<Box<dyn Any + Send>>,
}

impl Crew {
    /// The crew, unless somebody has it.
    pub(super) fn take() -> Option<MutexGuard<'static, Self>> {
        match CREW.try_lock() {
            Ok(crew) => Some(crew),
            Err(TryLockError::Poisoned(crew)) => Some(crew.into_inner()),
            Err(TryLockError::WouldBlock) => None,
        }
    }

    /// Readies up to `count` workers with `bytes` of scratch each, and says how many there are.
    /// The caller does it, so that allocations do not depend on which worker is the quickest.
    pub(super) fn prepare(&mut self, count: usize, bytes: usize) -> usize {
        while self.can_grow && self.workers.len() < count {
            self.hire();
        }
        let lines = bytes.div_ceil(size_of::<Line>());
        let workers = self.workers.iter().take(count);
        workers
            .take_while(|(_, worker)| lock(&worker.desk).scratch.try_reserve_exact(lines).is_ok())
            .count()
    }

    #[cold]
    fn hire(&mut self) {
        let worker = Arc::new(Worker {
            slot: AtomicPtr::new(TAKEN),
            ..Worker::default()
        });
        let (own, number) = (Arc::clone(&worker), self.workers.len() + 1);
        let builder = thread::Builder::new().name(format!("ndspace-{number}"));
        match builder.stack_size(STACK_BYTES).spawn(move || own.serve()) {
            Ok(handle) => {
                worker.wait_until_empty();
                self.workers.push((handle.thread().clone(), worker));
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
        mut parts: impl Iterator<Item = P> + Send,
        scratch: &mut [MaybeUninit<T>],
        work: impl Fn(P, &mut [MaybeUninit<T>]) + Sync,
    ) {
        let first = parts.next();
        let queue = Queue(UnsafeCell::new(parts.fuse()));
        let mut own = first.into_iter().chain(std::iter::from_fn(|| queue.next()));
        let job = |lines: &mut [MaybeUninit<Line>]| {
            let len = size_of_val(lines) / size_of::<T>();
            // SAFETY: the same bytes, which need no values, and no element is aligned as strictly.
            let scratch = unsafe { slice::from_raw_parts_mut(lines.as_mut_ptr().cast(), len) };
            while let Some(part) = queue.next() {
                HELPED_PARTS.fetch_add(1, Relaxed);
                work(part, scratch);
            }
        };
        self.lend(count, &job, &mut || {
            own.by_ref().for_each(|part| work(part, scratch));
        });
    }

    /// Offers `job` to `count` workers for as long as `own` runs.
    fn lend(&mut self, count: usize, job: Job<'_>, own: &mut dyn FnMut()) {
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
            panic = panic.or(lock(&worker.desk).panic.take());
        }
        if let Some(panic) = panic {
            resume_unwind(panic);
        }
    }
}

impl Worker {
    fn serve(&self) {
        super::IN_TEAM.set(true);
        loop {
            // With `wait_until_empty`, each side writes and then reads, so one sees the other.
            self.slot.store(EMPTY, SeqCst);
            if self.awaited.load(SeqCst) {
                drop(lock(&self.desk));
                self.emptied.notify_one();
            }
            let offer = self.take_offer();
            let desk = &mut *lock(&self.desk);
            let run = || {
                // SAFETY: the slot is marked as taken, so the caller keeps the job alive.
                let job = unsafe { *offer.cast::<Job<'_>>() };
                job(desk.scratch.spare_capacity_mut());
            };
            let panic = catch_unwind(AssertUnwindSafe(run)).err();
            // An older payload may be left if another one's destructor panicked.
            std::mem::forget(std::mem::replace(&mut desk.panic, panic));
        }
    }

    fn take_offer(&self) -> *mut () {
        loop {
            if !spin_until(|| self.slot.load(Relaxed) != EMPTY) {
                thread::park();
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
        let is_empty = || self.slot.load(SeqCst) == EMPTY;
        if !spin_until(is_empty) {
            self.awaited.store(true, SeqCst);
            drop(self.emptied.wait_while(lock(&self.desk), |_| !is_empty()));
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
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = lock(&TURN);
        // SAFETY: the lock is held.
        unsafe { (*self.0.get()).next() }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Polls for up to [`SPIN`], and gives way to any thread that wants the core.
fn spin_until(done: impl Fn() -> bool) -> bool {
    let start = Instant::now();
    while start.elapsed() < SPIN {
        for _ in 0..64 {
            if done() {
                return true;
            }
            hint::spin_loop();
        }
        thread::yield_now();
    }
    false
}
