//! The pool's own source under the loom model checker. Run it with `.ci/loom`.
//!
//! Loom reports an access to a cell that is not ordered with the others, and a lost wake-up as a
//! deadlock.
#![cfg(ndspace_loom)]
#![allow(unsafe_code)]

#[allow(dead_code)]
#[path = "../src/threads/pool.rs"]
mod pool;

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use loom::cell::UnsafeCell;
use ndspace_ops::Element;

use pool::Pool;

/// Loom's forms of `src/threads/sync.rs`.
mod sync {
    use std::cell::{Cell, RefCell};
    use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

    pub use loom::sync::atomic::{AtomicBool, AtomicPtr, fence};
    pub use loom::sync::{Condvar, Mutex, MutexGuard};

    // Loom runs all the threads of a model on one real thread.
    thread_local! {
        static WORKERS: RefCell<Vec<(Thread, loom::thread::JoinHandle<()>)>> = RefCell::default();
        static STOPPING: Cell<bool> = Cell::default();
    }
    loom::thread_local!(static CURRENT: RefCell<Option<Thread>> = RefCell::default());

    /// A wake-up token. Loom's own `unpark` also wakes a thread that waits for a lock.
    #[derive(Clone, Debug, Default)]
    pub struct Thread(std::sync::Arc<(Mutex<bool>, Condvar)>);

    impl Thread {
        pub fn unpark(&self) {
            *self.0.0.lock().unwrap() = true;
            self.0.1.notify_one();
        }
    }

    pub fn park() {
        let Thread(shared) = CURRENT.with(|current| current.borrow().clone().unwrap());
        let mut token = shared.0.lock().unwrap();
        while !std::mem::take(&mut *token) {
            token = shared.1.wait(token).unwrap();
        }
        drop(token);
        if STOPPING.get() {
            resume_unwind(Box::new(Stopped));
        }
    }

    /// Real workers serve for ever, but a model must end.
    struct Stopped;

    pub fn spawn(_: String, body: impl FnOnce() + Send + 'static) -> std::io::Result<Thread> {
        let thread = Thread::default();
        let own = thread.clone();
        let handle = loom::thread::spawn(move || {
            CURRENT.with(|current| current.replace(Some(own)));
            let end = catch_unwind(AssertUnwindSafe(body)).unwrap_err();
            if !end.is::<Stopped>() {
                resume_unwind(end);
            }
        });
        WORKERS.with_borrow_mut(|workers| workers.push((thread.clone(), handle)));
        Ok(thread)
    }

    pub fn stop_workers() {
        STOPPING.set(true);
        for (thread, handle) in WORKERS.take() {
            thread.unpark();
            handle.join().unwrap();
        }
        STOPPING.set(false);
    }

    pub fn spin_until(done: impl Fn() -> bool) -> bool {
        done()
    }
}

fn with_workers(count: usize, body: fn(&mut Pool)) {
    loom::model(move || {
        let mut pool = Pool::new();
        assert_eq!(pool.prepare(count, 0), count);
        body(&mut pool);
        sync::stop_workers();
    });
}

/// A count that the parts of a job and its caller take turns with.
struct Counter(UnsafeCell<u32>);

// SAFETY: loom checks every access.
unsafe impl Sync for Counter {}

impl Counter {
    fn increment(&self) -> u32 {
        // SAFETY: as above.
        self.0.with_mut(|count| unsafe {
            *count += 1;
            *count
        })
    }
}

/// Shares parts, of which `failing` panics, and checks that none runs twice or outlasts the job.
fn share(pool: &mut Pool, workers: usize, failing: Option<usize>) {
    let counters = Vec::from_iter((0..=workers).map(|_| Counter(UnsafeCell::new(0))));
    let turn = loom::sync::atomic::AtomicBool::new(false);
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        pool.share::<u8, _>(workers, &mut (0..=workers), &mut [], &|part, _| {
            // Lets loom switch threads within a part, and orders nothing.
            turn.store(true, std::sync::atomic::Ordering::Relaxed);
            counters[part].increment();
            if failing == Some(part) {
                resume_unwind(Box::new(part));
            }
        });
    }));
    let failed = outcome.err().map(|part| *part.downcast().unwrap());
    assert_eq!(failed, failing);
    for counter in &counters {
        let runs = counter.increment() - 1;
        assert!(runs == 1 || (runs == 0 && failing.is_some()));
    }
}

#[test]
fn one_job_follows_another() {
    with_workers(1, |pool| (0..2).for_each(|_| share(pool, 1, None)));
}

#[test]
fn two_workers_share_a_job() {
    with_workers(2, |pool| share(pool, 2, None));
}

#[test]
fn a_panic_in_either_part_reaches_the_caller() {
    with_workers(1, |pool| {
        [1, 0]
            .into_iter()
            .for_each(|part| share(pool, 1, Some(part)))
    });
}
