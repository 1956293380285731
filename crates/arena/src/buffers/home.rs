//! Where results go.
#![allow(unsafe_code)]

use std::{fmt, ptr};

use crate::arena::Arena;
use crate::config::WorkspaceKind;
use crate::raw::Request;
use crate::{Memory, Scope, thread};

/// An open scope or the heap. On any thread but its own, a scope counts as the heap.
#[derive(Clone, Copy)]
pub struct Home<'s>(Option<&'s Arena>);

// SAFETY: the arena is reached only through `local`, which reads its constant owner and gives
// other threads nothing.
unsafe impl Send for Home<'_> {}
// SAFETY: as above.
unsafe impl Sync for Home<'_> {}

impl<'s> Home<'s> {
    /// The plain allocator.
    pub const HEAP: Self = Self(None);

    /// The home that `scope` keeps open.
    #[inline]
    pub fn of(scope: &'s Scope) -> Self {
        Self(Some(scope.arena()))
    }

    /// The home whose cycle began last. The heap is older than any scope.
    #[inline]
    #[must_use]
    pub fn newest(self, other: Self) -> Self {
        if self.0.map(ptr::from_ref) == other.0.map(ptr::from_ref) {
            return self;
        }
        let rank = |home: Self| home.local().map_or(0, |arena| arena.open_cycle.rank());
        if rank(other) > rank(self) {
            other
        } else {
            self
        }
    }

    /// The memory of the workspace, or `None` for what counts as the heap.
    #[inline]
    pub fn memory(self) -> Option<Memory> {
        Some(self.local()?.config.memory)
    }

    /// Whether it is a circular workspace.
    pub fn is_ring(self) -> bool {
        (self.local()).is_some_and(|arena| arena.kind == WorkspaceKind::Ring)
    }

    /// Reports that a write has copied its array to this home. If that is an outer scope, the
    /// newest one counts the copy, as it does a heap fallback.
    pub fn note_copy_on_write(self, request: &Request<'_>) {
        if let Some(home) = self.local()
            && let Some(newest) = thread::newest_open()
            && !ptr::eq(home, &*newest)
        {
            newest.note_outer_copy(home, request);
        }
    }

    #[inline]
    pub(crate) fn local(self) -> Option<&'s Arena> {
        self.0.filter(|arena| arena.is_on_this_thread())
    }
}

impl fmt::Debug for Home<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.local() {
            Some(arena) => f.debug_tuple("Home").field(&arena.id()).finish(),
            None => f.write_str("Home::HEAP"),
        }
    }
}
