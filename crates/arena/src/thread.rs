//! What a thread knows about itself: its identity and its open cycles.
//!
//! None of these thread-locals has a destructor, so they work while the thread exits.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::arena::Arena;
use crate::sync::per_thread;

type Link = Cell<Option<Rc<Arena>>>;

/// A workspace's place among its thread's open cycles. The list runs through the arenas, so it
/// never allocates, and both ways, so cycles end in constant time in any order.
#[derive(Default)]
pub(crate) struct OpenCycle {
    rank: Cell<u64>,
    older: Link,
    newer: Link,
}

impl OpenCycle {
    /// When the cycle began: above zero, and above the rank of every earlier one on this thread.
    #[inline]
    pub(crate) fn rank(&self) -> u64 {
        self.rank.get()
    }
}

fn follow(link: &Link) -> Option<Rc<Arena>> {
    let arena = link.take();
    link.set(arena.clone());
    arena
}

per_thread! {
    static ID: Cell<u64> = Cell::new(0);
    static CYCLES_BEGUN: Cell<u64> = Cell::new(0);
    static NEWEST: ManuallyDrop<Link> = ManuallyDrop::new(Cell::new(None));
}

/// This thread's number, which is not zero and which no other thread ever gets.
pub(crate) fn id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    ID.with(|id| {
        if id.get() == 0 {
            id.set(NEXT.fetch_add(1, Ordering::Relaxed));
        }
        id.get()
    })
}

#[inline]
pub(crate) fn is_current(id: u64) -> bool {
    ID.with(Cell::get) == id
}

/// The workspace whose open cycle began last.
pub(crate) fn newest_open() -> Option<Rc<Arena>> {
    NEWEST.with(|newest| follow(newest))
}

/// The workspaces with an open cycle, newest first.
pub(crate) fn all_open() -> impl Iterator<Item = Rc<Arena>> {
    std::iter::successors(newest_open(), |arena| follow(&arena.open_cycle.older))
}

/// Notes that a cycle began.
#[inline]
pub(crate) fn push_open(arena: &Rc<Arena>) {
    let older = NEWEST.with(|newest| newest.replace(Some(Rc::clone(arena))));
    if let Some(older) = older {
        older.open_cycle.newer.set(Some(Rc::clone(arena)));
        arena.open_cycle.older.set(Some(older));
    }
    CYCLES_BEGUN.with(|begun| {
        begun.update(|cycles| cycles + 1);
        arena.open_cycle.rank.set(begun.get());
    });
}

/// Notes that a cycle ended.
#[inline]
pub(crate) fn remove_open(arena: &Arena) {
    let (older, newer) = (arena.open_cycle.older.take(), arena.open_cycle.newer.take());
    if let Some(older) = &older {
        older.open_cycle.newer.set(newer.clone());
    }
    match newer {
        Some(newer) => newer.open_cycle.older.set(older),
        None => NEWEST.with(|newest| newest.set(older)),
    }
}
