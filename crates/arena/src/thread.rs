//! What a thread knows about itself: its identity and its open cycles.
//!
//! None of these thread-locals has a destructor, so they work while the thread exits.

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::arena::Arena;
use crate::sync::per_thread;

/// The next older open cycle. The list of them runs through the arenas, so it never allocates.
pub(crate) type Older = RefCell<Option<Rc<Arena>>>;

per_thread! {
    static ID: Cell<u64> = Cell::new(0);
    static CYCLES_BEGUN: Cell<u64> = Cell::new(0);
    static NEWEST: ManuallyDrop<Older> = ManuallyDrop::new(RefCell::new(None));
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
    NEWEST.with(|newest| newest.borrow().clone())
}

/// The workspaces with an open cycle, newest first.
pub(crate) fn all_open() -> impl Iterator<Item = Rc<Arena>> {
    std::iter::successors(newest_open(), |arena| arena.older.borrow().clone())
}

/// Notes that a cycle began, and returns its rank, which is above zero and every earlier rank.
pub(crate) fn push_open(arena: &Rc<Arena>) -> u64 {
    let older = NEWEST.with(|newest| newest.replace(Some(Rc::clone(arena))));
    arena.older.replace(older);
    CYCLES_BEGUN.with(|begun| {
        begun.update(|cycles| cycles + 1);
        begun.get()
    })
}

/// Notes that a cycle ended, in any order.
pub(crate) fn remove_open(arena: &Rc<Arena>) {
    let bypass_arena = |link: &Older| {
        let next = link.borrow().clone()?;
        if !Rc::ptr_eq(&next, arena) {
            return Some(next);
        }
        link.replace(arena.older.take());
        None
    };
    let mut newer = NEWEST.with(|newest| bypass_arena(newest));
    while let Some(next) = newer {
        newer = bypass_arena(&next.older);
    }
}
