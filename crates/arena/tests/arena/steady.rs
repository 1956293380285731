//! Steady cycles allocate nothing.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::Mutex;
use std::time::Duration;
use std::{mem, thread};

use allocator_api2::vec::Vec as RecordVec;
use ndspace_arena::raw::{Home, NodeAllocator, SharedBuffer};
use ndspace_arena::{Config, Routed, Scope, Spill, WorkspacePool};

use crate::support::*;

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

struct Counting;

// SAFETY: every call goes to the system allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's duties are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: the caller's duties are the same.
        unsafe { System.dealloc(start, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Routed<Counting> = Routed::new(Counting);

/// How often this thread allocates in `body`.
pub fn allocations(body: impl FnOnce()) -> usize {
    let before = ALLOCATIONS.get();
    body();
    ALLOCATIONS.get() - before
}

fn step(scope: &Scope) {
    let mut saved = RecordVec::new_in(NodeAllocator::of(scope));
    for index in 0..200 {
        saved.push(take(scope, index % 13 * 100));
        if index % 3 == 0 {
            saved.swap_remove(index / 5);
        }
    }
}

#[test]
fn a_heap_buffer_is_one_allocation() {
    assert_eq!(allocations(|| drop(try_take(Home::HEAP, 1000))), 1);
}

#[test]
fn only_the_first_cycle_allocates() {
    for config in [
        Config::learning(),
        Config::planned(),
        Config::strict(MIB),
        Config::circular(MIB),
    ] {
        let workspace = workspace(config);
        assert!(allocations(|| step(&workspace.enter())) > 0);
        assert_eq!(
            allocations(|| (0..20).for_each(|_| step(&workspace.enter()))),
            0
        );
    }
}

#[test]
fn a_long_scope_stays_flat() {
    let scope = workspace(Config::strict(MIB)).enter();
    step(&scope);
    assert_eq!(allocations(|| (0..200).for_each(|_| step(&scope))), 0);
}

#[test]
fn forgetting_in_every_cycle_stays_flat() {
    let workspace = workspace(Config::strict(MIB));
    let cycle = |_| {
        let scope = workspace.enter();
        (0..50).for_each(|_| mem::forget(take(&scope, 64)));
    };
    (0..5).for_each(cycle);
    assert_eq!(allocations(|| (0..200).for_each(cycle)), 0);
}

#[test]
fn a_waiting_ring_and_its_reader_allocate_nothing() {
    const STEPS: usize = 500;
    let ring = workspace(Config::circular(4 * (640 + 64)).spill(Spill::Wait(Duration::MAX)));
    let batch = |rows: usize| {
        let scope = ring.enter();
        [10, 1].map(|width| take(&scope, rows * width).lease().unwrap())
    };
    // The ring has never been more than a quarter full when the count begins.
    drop(batch(64));
    // A channel would allocate on its first wait.
    let queue = Mutex::new(Vec::<[SharedBuffer<'static>; 2]>::with_capacity(STEPS));
    let read = |_| {
        while queue.lock().unwrap().pop().is_none() {
            thread::yield_now();
        }
    };
    thread::scope(|threads| {
        let reader = threads.spawn(|| allocations(|| (0..STEPS).for_each(read)));
        let write = |step| {
            let batch = batch(if step % 7 == 0 { 5 } else { 64 });
            queue.lock().unwrap().push(batch);
        };
        let written = allocations(|| (0..STEPS).for_each(write));
        assert_eq!((written, reader.join().unwrap()), (0, 0));
    });
}

#[test]
fn a_request_that_gets_an_idle_workspace_allocates_nothing() {
    crate::callbacks::subscribe();
    let pool = WorkspacePool::new(MIB);
    let serve = |bytes| {
        let mut workspace = pool.acquire(bytes).unwrap();
        drop(take(&workspace.enter().unwrap(), bytes));
    };
    let requests = || [MIB / 2, 640, 576].into_iter().for_each(serve);
    assert!(allocations(requests) > 0);
    assert_eq!(allocations(|| (0..10).for_each(|_| requests())), 0);
}
