//! The errors with which a workspace refuses a request. None is made under a borrow.

use std::{fmt, io};

use crate::arena::Arena;
use crate::blocks::pages;
use crate::raw::Request;
use crate::{Error, ErrorKind, Memory, Spill, out_of_memory};

/// The error for a request that may not spill.
#[cold]
pub(crate) fn full(arena: &Arena, request: &Request<'_>, size: usize) -> Error {
    let stats = arena.stats();
    let (name, capacity, live) = (WorkspaceName(arena.id()), stats.capacity, stats.live_bytes);
    let need = format!("{} needs {size} bytes", Subject(request));
    let remedy = match arena.is_pooled() {
        true => "ask the pool for more bytes",
        false => "make the workspace larger, or allow Spill::External",
    };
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
    let remedy = if stats.live_bytes.saturating_add(size) <= limit {
        "it would fit, but live arrays keep the block in place; drop them first"
    } else if size <= limit {
        "drop arrays sooner"
    } else {
        "use smaller arrays"
    };
    let message = format!(
        "{} needs {size} bytes outside the block, but {} already holds {} of its limit of {limit} \
         (a block of {}, with {} bytes alive in all); {remedy}, or raise the limit",
        Subject(request),
        WorkspaceName(arena.id()),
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
        WorkspaceName(arena.id()),
    );
    Error::new(ErrorKind::HeapFallback, message)
}

/// The error for a block that cannot be had.
#[cold]
pub(crate) fn no_block(arena: &Arena, bytes: usize, cause: Error) -> Error {
    let (name, memory) = (WorkspaceName(arena.id()), arena.config.memory);
    if arena.config.file.is_some() {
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

/// The error for a spill that the memory cannot supply.
#[cold]
pub(crate) fn no_spill(arena: &Arena, request: &Request<'_>, cause: Error) -> Error {
    if cause.kind() != ErrorKind::OutOfMemory {
        return unavailable(request, arena.config.memory, cause);
    }
    let message = format!(
        "{} needs {} bytes, which cannot be had on {}, where {}; use smaller arrays or keep fewer",
        Subject(request),
        request.bytes,
        arena.config.memory,
        Holdings(arena),
    );
    Error::new(cause.kind(), message).with_source(cause)
}

/// The error for a header, a graph node or a table entry that the host has no memory for.
#[cold]
pub(crate) fn no_bookkeeping(arena: &Arena, op: &str, bytes: usize) -> Error {
    if arena.is_frozen() {
        return frozen_bookkeeping(arena, op);
    }
    let cause = out_of_memory::error();
    let message = format!(
        "{op}: the host has no memory for {bytes} more bytes of bookkeeping, and {}; keep fewer \
         arrays alive, or shorten the graph by calling `backward` or `detach` sooner",
        Holdings(arena),
    );
    Error::new(ErrorKind::OutOfMemory, message).with_source(cause)
}

/// The error for a request that a frozen workspace has no room for.
#[cold]
pub(crate) fn frozen_full(arena: &Arena, request: &Request<'_>) -> Error {
    let (name, stats) = (WorkspaceName(arena.id()), arena.stats());
    let message = format_args!(
        "{} needs {} bytes in one piece at {}, but {name} is frozen, and has {} of its {} bytes \
         free; warm it up with the largest cycle, or make it larger",
        Subject(request),
        request.bytes,
        request.caller,
        stats.capacity.saturating_sub(stats.live_bytes),
        stats.capacity,
    );
    arena.refuse_frozen(ErrorKind::WorkspaceFull, message)
}

/// The error for a heap fallback in a frozen workspace's cycle.
#[cold]
pub(crate) fn frozen_heap(arena: &Arena, request: &Request<'_>) -> Error {
    let name = WorkspaceName(arena.id());
    let message = format_args!(
        "{} would take {} bytes from the heap at {}, but {name} is frozen; use `within(&scope)` on \
         an operand, or `assign` into an array that is not shared",
        Subject(request),
        request.bytes,
        request.caller,
    );
    arena.refuse_frozen(ErrorKind::HeapFallback, message)
}

fn frozen_bookkeeping(arena: &Arena, op: &str) -> Error {
    let (name, bytes) = (WorkspaceName(arena.id()), arena.stats().bookkeeping_bytes);
    let message = format_args!(
        "{op}: {name} is frozen, and its {bytes} bytes of bookkeeping have no room for more; warm \
         it up with the longest cycle, or raise Config::reserve_buffers"
    );
    arena.refuse_frozen(ErrorKind::WorkspaceFull, message)
}

/// The error for a block that the system will not lock.
#[cold]
pub(crate) fn no_lock(arena: &Arena, bytes: usize, cause: io::Error) -> Error {
    let limit =
        pages::lock_limit().map_or_else(String::new, |limit| format!(", now {limit} bytes"));
    let message = format!(
        "the system refused to lock the {bytes} bytes of {} in memory; raise RLIMIT_MEMLOCK{limit} \
         (`ulimit -l`), which all that the process locks must fit, or use Config::prefault alone",
        WorkspaceName(arena.id()),
    );
    Error::new(ErrorKind::OutOfMemory, message).with_source(cause)
}

struct Holdings<'a>(&'a Arena);

impl fmt::Display for Holdings<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, stats) = (WorkspaceName(self.0.id()), self.0.stats());
        let (held, bookkeeping) = (stats.held_bytes, stats.bookkeeping_bytes);
        write!(
            f,
            "{name} holds {held} bytes for arrays and {bookkeeping} for bookkeeping"
        )
    }
}

struct Subject<'a>(&'a Request<'a>);

impl fmt::Display for Subject<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: an array of shape {:?}", self.0.op, self.0.shape)
    }
}

/// A workspace, as messages call it.
pub(crate) struct WorkspaceName<'a>(pub(crate) Option<&'a str>);

impl fmt::Display for WorkspaceName<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Some(id) => write!(f, "workspace {id:?}"),
            None => f.write_str("an unnamed workspace"),
        }
    }
}
