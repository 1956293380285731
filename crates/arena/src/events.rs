//! What a workspace tells `tracing`, and its callers when it refuses them.
//!
//! A subscriber may use the very workspace that reports, so nothing here is called under a borrow.

use std::cell::Cell;
use std::fmt;

use tracing::span::EnteredSpan;

use crate::arena::Arena;
use crate::plan::Notice;
use crate::raw::Request;
use crate::{Config, Error, ErrorKind, Memory, Spill};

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

/// The error for a request that may not spill.
#[cold]
pub(crate) fn full(arena: &Arena, request: &Request<'_>, size: usize) -> Error {
    let stats = arena.stats();
    let (name, capacity, live) = (Name(arena.id()), stats.capacity, stats.live_bytes);
    let need = format!("{} needs {size} bytes", Subject(request));
    let remedy = "make the workspace larger, or allow Spill::External";
    let (kind, message) = match arena.config.spill {
        _ if size > capacity => (
            ErrorKind::WorkspaceFull,
            format!("{need}, but {name} has only {capacity} in all; {remedy}"),
        ),
        Spill::Wait(limit) => (
            ErrorKind::Timeout,
            format!(
                "{need}, but after {limit:?} readers still hold {live} of the {capacity} bytes of \
                 {name}; drop or detach arrays sooner, wait longer, {remedy}"
            ),
        ),
        _ => (
            ErrorKind::WorkspaceFull,
            format!(
                "{need} in one piece, but {name} has {} of its {capacity} bytes free; drop arrays \
                 sooner, {remedy}",
                capacity.saturating_sub(live)
            ),
        ),
    };
    Error::new(kind, message)
}

/// The error for a spill that the limit has no room for.
#[cold]
pub(crate) fn over_limit(arena: &Arena, request: &Request<'_>, size: usize) -> Error {
    let (stats, limit) = (arena.stats(), arena.config.limit.unwrap_or(usize::MAX));
    let message = format!(
        "{} needs {size} bytes outside the block, but {} already holds {} of its limit of {limit} \
         (a block of {}, with {} bytes alive in all); drop arrays sooner, or raise the limit",
        Subject(request),
        Name(arena.id()),
        stats.held_bytes,
        stats.capacity,
        stats.live_bytes,
    );
    Error::new(ErrorKind::WorkspaceFull, message)
}

/// The error for a heap fallback where the config forbids one.
#[cold]
pub(crate) fn forbidden_heap(arena: &Arena, request: &Request<'_>, warm_up: u64) -> Error {
    let message = format!(
        "{} would take {} bytes from the heap at {}, which {} forbids with \
         forbid_heap_after({warm_up}); use `within(&scope)` on an operand, or `assign` into an \
         array that is not shared: drop its views first, or start from a `copy`",
        Subject(request),
        request.bytes,
        request.caller,
        Name(arena.id()),
    );
    Error::new(ErrorKind::HeapFallback, message)
}

/// The error for a block that cannot be had.
#[cold]
pub(crate) fn no_block(id: Option<&str>, bytes: usize, config: &Config, cause: Error) -> Error {
    let (name, memory) = (Name(id), config.memory);
    if config.file.is_some() {
        let remedy = "choose another place, free some space or ask for fewer bytes";
        return Error::new(cause.kind(), format!("{name} {cause}; {remedy}"));
    }
    if cause.kind() == ErrorKind::Device {
        return Error::new(cause.kind(), format!("{name}: {cause}"));
    }
    let message =
        format!("{name} needs {bytes} bytes, which cannot be had on {memory}; ask for fewer");
    Error::new(cause.kind(), message).with_source(cause)
}

/// The error for a request that the memory itself cannot meet.
#[cold]
pub(crate) fn unavailable(request: &Request<'_>, memory: Memory, cause: Error) -> Error {
    // A device that has failed would refuse a smaller request too.
    if cause.kind() == ErrorKind::Device {
        return Error::new(cause.kind(), format!("{}: {cause}", request.op));
    }
    let message = format!(
        "{} needs {} bytes, which cannot be had on {memory}; use smaller arrays or keep fewer",
        Subject(request),
        request.bytes
    );
    Error::new(cause.kind(), message).with_source(cause)
}

struct Subject<'a>(&'a Request<'a>);

impl fmt::Display for Subject<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: an array of shape {:?}", self.0.op, self.0.shape)
    }
}

/// A workspace, as messages call it.
pub(crate) struct Name<'a>(pub(crate) Option<&'a str>);

impl fmt::Display for Name<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Some(id) => write!(f, "workspace {id:?}"),
            None => f.write_str("an unnamed workspace"),
        }
    }
}
