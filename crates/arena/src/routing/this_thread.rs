//! Where this thread's allocations go.
//!
//! These thread-locals have no destructors, so they allocate nothing and work while the thread exits.
#![forbid(unsafe_code)]

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::Arc;

use super::SMALLEST;
use super::router::Router;
use super::steady::Watch;

type Slot<T> = ManuallyDrop<Cell<Option<Arc<T>>>>;

thread_local! {
    /// Allocations below this size go straight to the inner allocator.
    static THRESHOLD: Cell<usize> = const { Cell::new(usize::MAX) };
    static ROUTER: Slot<Router> = const { ManuallyDrop::new(Cell::new(None)) };
    static WATCH: Slot<Watch> = const { ManuallyDrop::new(Cell::new(None)) };
}

/// Whether a route or a check wants to see an allocation of this size.
#[inline(always)]
pub(super) fn wants(bytes: usize) -> bool {
    bytes >= THRESHOLD.get()
}

pub(super) fn router() -> Option<Arc<Router>> {
    ROUTER.with(read)
}

pub(super) fn watch() -> Option<Arc<Watch>> {
    WATCH.with(read)
}

fn read<T>(slot: &Slot<T>) -> Option<Arc<T>> {
    let value = slot.take();
    slot.set(value.clone());
    value
}

fn update_threshold() {
    THRESHOLD.set(match (watch(), router()) {
        (Some(_), _) => 0,
        (None, Some(_)) => SMALLEST,
        (None, None) => usize::MAX,
    });
}

/// While it lives, this thread's allocations go unseen to the inner allocator. So the allocator
/// can allocate for itself without coming back to a lock that it holds.
pub(super) struct Pause(usize);

impl Pause {
    pub(super) fn begin() -> Self {
        Self(THRESHOLD.replace(usize::MAX))
    }
}

impl Drop for Pause {
    fn drop(&mut self) {
        THRESHOLD.set(self.0);
    }
}

/// While it lives, large allocations go to a router, or to none. It holds the one before.
pub(super) struct Route(Option<Arc<Router>>);

impl Route {
    pub(super) fn begin(router: Option<Arc<Router>>) -> Self {
        let outer = Self(ROUTER.with(|slot| slot.replace(router)));
        update_threshold();
        outer
    }
}

impl Drop for Route {
    fn drop(&mut self) {
        let _own = ROUTER.with(|slot| slot.replace(self.0.take()));
        update_threshold();
    }
}

/// While it lives, a watch is told of every allocation on the heap. It holds the one before.
pub(super) struct Watching(Option<Arc<Watch>>);

impl Watching {
    pub(super) fn begin(watch: &Arc<Watch>) -> Self {
        let outer = Self(WATCH.with(|slot| slot.replace(Some(Arc::clone(watch)))));
        update_threshold();
        outer
    }
}

impl Drop for Watching {
    fn drop(&mut self) {
        let _own = WATCH.with(|slot| slot.replace(self.0.take()));
        update_threshold();
    }
}
