//! What a workspace tells `tracing`.
//!
//! A subscriber may use the very workspace that reports, so nothing here is called under a borrow.
#![cfg_attr(not(feature = "tracing"), allow(unused_variables))]

use std::cell::Cell;

#[cfg(feature = "tracing")]
pub(crate) use tracing::span::EnteredSpan;

use crate::Error;
use crate::arena::Arena;
use crate::plan::Notice;
use crate::raw::Request;

#[cfg(not(feature = "tracing"))]
pub(crate) type EnteredSpan = std::convert::Infallible;

/// Without the feature, events go nowhere.
#[cfg(not(feature = "tracing"))]
mod tracing {
    macro_rules! discard {
        ($($token:tt)*) => {{}};
    }
    pub(super) use {discard as debug, discard as info, discard as warn};
}

/// Reports unless a report is under way: a subscriber that spills must not recurse without end.
fn report(event: impl FnOnce()) {
    thread_local!(static REPORTING: Cell<bool> = const { Cell::new(false) });
    struct Done;
    impl Drop for Done {
        fn drop(&mut self) {
            REPORTING.set(false);
        }
    }
    if !REPORTING.replace(true) {
        let _done = Done;
        event();
    }
}

#[cfg(not(feature = "tracing"))]
pub(crate) fn cycle(_: &Arena, _: u64) -> Option<EnteredSpan> {
    None
}

#[cfg(feature = "tracing")]
pub(crate) fn cycle(arena: &Arena, cycle: u64) -> Option<EnteredSpan> {
    let span = tracing::debug_span!("cycle", workspace = arena.id(), cycle);
    (!span.is_disabled()).then(|| span.entered())
}

pub(crate) fn spill(arena: &Arena, request: &Request<'_>) {
    let (workspace, Request { op, bytes, .. }) = (arena.id(), request);
    let (shape, at) = (request.shape, request.caller);
    report(|| tracing::debug!(workspace, op, ?shape, bytes, %at, "spill"));
}

pub(crate) fn resize(arena: &Arena, from: usize, to: usize) {
    arena.note_resize();
    let change = if to > from { "growth" } else { "shrinkage" };
    report(|| tracing::info!(workspace = arena.id(), from, to, "{change}"));
}

pub(crate) fn failed_resize(arena: &Arena, error: &Error) {
    let workspace = arena.id();
    report(|| tracing::warn!(workspace, ?error, "resizing failed; keeping the old size"));
}

#[cold]
pub(crate) fn planning(arena: &Arena, notice: Notice) {
    let (workspace, stats) = (arena.id(), arena.plans().unwrap_or_default());
    let (plans, height) = (stats.plans, stats.height);
    report(|| match notice {
        Notice::Planned { buffers, floor } => {
            tracing::info!(workspace, buffers, floor, plans, height, "plan");
        }
        Notice::Overlong { buffers, cap } => tracing::warn!(
            workspace,
            buffers,
            cap,
            "a cycle is too long to plan, and stays online; enter the scope inside the loop"
        ),
        Notice::TooVaried => tracing::warn!(
            workspace,
            plans,
            "cycles vary too much to plan more of them; the others stay online"
        ),
    });
}

pub(crate) fn heap_fallback(arena: &Arena, request: &Request<'_>) {
    let (workspace, Request { op, bytes, .. }) = (arena.id(), request);
    let (shape, at) = (request.shape, request.caller);
    report(|| {
        tracing::warn!(
            workspace, op, ?shape, bytes, %at,
            "heap fallback: no operand lives in a scope; use `within(&scope)` on one"
        );
    });
}

pub(crate) fn outer_copy(arena: &Arena, outer: &Arena, request: &Request<'_>) {
    let (workspace, outer, Request { op, bytes, .. }) = (arena.id(), outer.id(), request);
    let (shape, at) = (request.shape, request.caller);
    report(|| {
        tracing::warn!(
            workspace, outer, op, ?shape, bytes, %at,
            "a write copied a whole array in an outer scope; drop its views and clones first"
        );
    });
}
