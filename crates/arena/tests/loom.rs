//! Interleavings of leases, the return queue and the wake-up, and of a pool. `.ci/loom` runs it.
//!
//! loom does not watch plain memory, so a `Bytes` stands in for the bytes at each address: it
//! fails a test in which a write is not ordered after all the reads before it.
#![cfg(ndspace_loom)]
#![allow(unsafe_code)]

use std::panic::Location;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Waker};
use std::time::Duration;

use loom::cell::UnsafeCell;
use loom::thread::{self, JoinHandle};
use ndspace_arena::raw::{Home, Request, SharedBuffer};
use ndspace_arena::{Config, Memory, Result, Scope, Spill, Workspace, WorkspacePool};

const SLOT: usize = 64;

#[derive(Clone, Default)]
struct Bytes {
    slots: Rc<[UnsafeCell<()>; 2]>,
    readers_go_first: bool,
}

// SAFETY: loom runs all its threads on one.
unsafe impl Send for Bytes {}

impl Bytes {
    fn of(&self, buffer: &SharedBuffer<'_>) -> &UnsafeCell<()> {
        &self.slots[buffer.as_ptr().addr().get() / SLOT % 2]
    }

    fn write(&self, buffer: &SharedBuffer<'_>) {
        self.of(buffer).with_mut(|_| ());
    }

    fn fill<'s>(&self, scope: &'s Scope) -> Result<SharedBuffer<'s>> {
        let request = Request {
            bytes: SLOT,
            op: "test",
            shape: &[],
            caller: Location::caller(),
            heap_is_asked_for: true,
        };
        SharedBuffer::allocate(Home::of(scope), Memory::host(), &request)
            .inspect(|new| self.write(new))
    }

    fn lease(&self, ring: &Workspace) -> Result<SharedBuffer<'static>> {
        self.fill(&ring.enter())?.lease()
    }

    fn read_and_drop(&self, buffer: SharedBuffer<'static>) -> JoinHandle<()> {
        let bytes = self.clone();
        let reader = spawn(move || bytes.of(&buffer).with(|_| ()));
        if self.readers_go_first {
            thread::yield_now();
        }
        reader
    }
}

fn spawn(body: impl FnOnce() + Send + 'static) -> JoinHandle<()> {
    thread::Builder::new()
        .stack_size(1 << 16)
        .spawn(body)
        .unwrap()
}

/// loom remembers only the last access to an atomic. A reader loads before it exchanges, which
/// hides the owner's earlier load, so loom would never move the reader ahead of it. Hence the
/// search starts from both orders.
fn model(test: fn(Bytes)) {
    for readers_go_first in [false, true] {
        let run = move || {
            let slots = Rc::default();
            test(Bytes {
                slots,
                readers_go_first,
            });
        };
        // The first thread's stack is too small for a workspace.
        loom::model(move || spawn(run).join().unwrap());
    }
}

fn ring(slots: usize, spill: Spill) -> Workspace {
    Workspace::new(&Config::circular(slots * SLOT).spill(spill)).unwrap()
}

fn join(readers: impl IntoIterator<Item = JoinHandle<()>>) {
    for reader in readers {
        reader.join().unwrap();
    }
}

#[test]
fn a_returned_lease_wakes_the_waiting_owner() {
    model(|bytes| {
        let ring = ring(1, Spill::Wait(Duration::MAX));
        let reader = bytes.read_and_drop(bytes.lease(&ring).unwrap());
        bytes.lease(&ring).unwrap();
        join([reader]);
    });
}

#[test]
fn a_slot_is_reused_only_after_both_its_readers() {
    model(|bytes| {
        let ring = ring(1, Spill::Fail);
        let lease = bytes.lease(&ring).unwrap();
        let readers = [lease.clone(), lease].map(|lease| bytes.read_and_drop(lease));
        drop(bytes.lease(&ring));
        join(readers);
        bytes.lease(&ring).unwrap();
    });
}

#[test]
fn two_returns_at_once_both_arrive() {
    model(|bytes| {
        let ring = ring(2, Spill::Fail);
        let leases = [(); 2].map(|()| bytes.lease(&ring).unwrap());
        let readers = leases.map(|lease| bytes.read_and_drop(lease));
        ring.stats();
        join(readers);
        assert_eq!(ring.stats().live_bytes, 0);
    });
}

/// loom fails a test that leaks an `Arc`, as of the block or the queue.
#[test]
fn a_lease_may_return_while_its_ring_is_dropped() {
    model(|bytes| {
        let ring = ring(1, Spill::Fail);
        let reader = bytes.read_and_drop(bytes.lease(&ring).unwrap());
        drop(ring);
        join([reader]);
    });
}

#[test]
fn a_lease_may_return_while_its_ring_grows() {
    model(|bytes| {
        let ring = ring(1, Spill::Reallocate);
        let reader = bytes.read_and_drop(bytes.lease(&ring).unwrap());
        // Other cells, since a spill's address says nothing about slots.
        Bytes::default().lease(&ring).unwrap();
        join([reader]);
        let stats = ring.stats();
        assert_eq!((stats.live_bytes, stats.held_bytes), (0, stats.capacity));
    });
}

#[test]
fn a_sole_handle_may_write_after_the_other_has_read() {
    model(|bytes| {
        let lease = bytes.lease(&ring(1, Spill::Fail)).unwrap();
        let reader = bytes.read_and_drop(lease.clone());
        if lease.is_unique() {
            bytes.write(&lease);
        }
        join([reader]);
    });
}

#[test]
fn a_scoped_buffer_returns_from_another_thread() {
    model(|bytes| {
        let workspace = Workspace::new(&Config::strict(SLOT).spill(Spill::Fail)).unwrap();
        // loom has no scoped threads.
        let scope = Box::into_raw(Box::new(workspace.enter()));
        // SAFETY: the guard is dropped once, after the reader and every buffer are gone.
        unsafe {
            let reader = bytes.read_and_drop(bytes.fill(&*scope).unwrap());
            drop(bytes.fill(&*scope));
            join([reader]);
            bytes.fill(&*scope).unwrap();
            drop(Box::from_raw(scope));
        }
    });
}

/// Runs `test` on a pool of two slots. A waiter that is never woken is a deadlock.
fn pool_model(test: fn(&WorkspacePool)) {
    let run = move || {
        let pool = WorkspacePool::new(2 * SLOT);
        test(&pool);
        let stats = pool.stats();
        assert_eq!((stats.lent_bytes, stats.waiting), (0, 0));
        assert!(stats.peak_held_bytes.max(stats.peak_lent_bytes) <= 2 * SLOT);
        pool.trim();
        assert_eq!(pool.stats().held_bytes, 0);
    };
    loom::model(move || spawn(run).join().unwrap());
}

fn acquire_and_drop(pool: &WorkspacePool, slots: usize) -> JoinHandle<()> {
    let pool = pool.clone();
    spawn(move || drop(pool.acquire(slots * SLOT).unwrap()))
}

fn is_waiting(request: Pin<&mut impl Future>) -> bool {
    let mut context = Context::from_waker(Waker::noop());
    request.poll(&mut context).is_pending()
}

#[test]
fn a_pool_wakes_every_waiter_that_gets_room() {
    fn with_sizes(pool: &WorkspacePool, slots: [usize; 2]) {
        let held = pool.acquire(2 * SLOT).unwrap();
        let others = slots.map(|slots| acquire_and_drop(pool, slots));
        drop(held);
        join(others);
    }
    pool_model(|pool| with_sizes(pool, [1, 2]));
    pool_model(|pool| with_sizes(pool, [1, 1]));
}

#[test]
fn a_withdrawn_request_passes_its_turn_on() {
    pool_model(|pool| {
        let held = pool.acquire(SLOT).unwrap();
        let mut request = Box::pin(pool.acquire_async(2 * SLOT));
        assert!(is_waiting(request.as_mut()));
        let others = [acquire_and_drop(pool, 1), spawn(move || drop(held))];
        drop(request);
        join(others);
    });
}

#[test]
fn nobody_passes_a_waiting_request() {
    pool_model(|pool| {
        let held = pool.acquire(SLOT).unwrap();
        let mut request = Box::pin(pool.acquire_async(2 * SLOT));
        assert!(is_waiting(request.as_mut()));
        let later = acquire_and_drop(pool, 1);
        drop(held);
        assert_eq!(pool.stats().loans, 1);
        assert!(!is_waiting(request.as_mut()));
        join([later]);
    });
}
