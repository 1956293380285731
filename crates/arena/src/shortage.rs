//! The error for a step that its budget cannot hold.

use std::fmt::Write;
use std::panic::Location;

use crate::arena::Arena;
use crate::messages::WorkspaceName;
use crate::raw::Request;
use crate::stats::Bytes;
use crate::{Error, ErrorKind, budget};

/// How many of the largest live arrays the message lists.
const LISTED: usize = 4;

/// What did not fit.
#[derive(Clone, Copy)]
pub(crate) enum Shortage<'a> {
    Request(&'a Request<'a>),
    /// The node of the op at this line.
    Graph(&'static Location<'static>),
    /// The backward pass at this line has repeated its ops this many times, and would not with this
    /// many bytes more.
    Thrashing(&'static Location<'static>, u64, usize),
}

/// What a buffer was taken for.
#[derive(Clone, Copy)]
pub(crate) struct LiveArray {
    op: &'static str,
    caller: &'static Location<'static>,
    bytes: usize,
}

impl LiveArray {
    pub(crate) fn of(request: &Request<'_>) -> Self {
        Self {
            op: request.op,
            caller: request.caller,
            bytes: request.bytes,
        }
    }
}

/// The ops and lines that hold the most bytes, each with its number of arrays.
pub(crate) fn largest(live: impl Iterator<Item = LiveArray>) -> Vec<(LiveArray, usize)> {
    let mut groups: Vec<(LiveArray, usize)> = Vec::new();
    for array in live {
        let is_alike = |group: &LiveArray| (group.op, group.caller) == (array.op, array.caller);
        match groups.iter_mut().find(|(group, _)| is_alike(group)) {
            Some((group, count)) => (group.bytes, *count) = (group.bytes + array.bytes, *count + 1),
            None => groups.push((array, 1)),
        }
    }
    groups.sort_by_key(|(group, _)| std::cmp::Reverse(group.bytes));
    groups.truncate(LISTED);
    groups
}

#[cold]
pub(crate) fn error(
    arena: &Arena,
    shortage: Shortage<'_>,
    largest: &[(LiveArray, usize)],
    bookkeeping: usize,
) -> Error {
    let (budget, live) = (arena.config.budget.unwrap_or(0), arena.stats().live_bytes);
    let (subject, more) = match shortage {
        Shortage::Request(request) => {
            let Request {
                op, shape, caller, ..
            } = request;
            let size = Bytes(request.bytes);
            (
                format!("{op} at {caller}: an array of shape {shape:?} ({size}) does not fit"),
                request.bytes,
            )
        }
        Shortage::Graph(caller) => (format!("the graph of the op at {caller} does not fit"), 0),
        Shortage::Thrashing(caller, repeats, more) => (
            format!(
                "backward at {caller} would repeat the forward pass over {repeats} times to fit"
            ),
            more,
        ),
    };
    let needed = (live + bookkeeping).saturating_add(more).max(budget);
    let mut message = format!(
        "{subject} the budget of {} of {}. The step needs about {} up to here, and later ops may \
         need more. Bookkeeping takes {} and live arrays {}",
        Bytes(budget),
        WorkspaceName(arena.id()),
        Bytes(needed.saturating_add(budget::headroom(needed))),
        Bytes(bookkeeping),
        Bytes(live),
    );
    for (at, (LiveArray { op, caller, bytes }, count)) in largest.iter().enumerate() {
        let (lead, bytes) = (
            if at == 0 { ", the largest being" } else { "," },
            Bytes(*bytes),
        );
        let plural = if *count == 1 { "" } else { "s" };
        let _ = write!(
            message,
            "{lead} {bytes} in {count} array{plural} of {op} at {caller}"
        );
    }
    message += ". Raise the budget, use smaller batches, or drop those arrays sooner; the curve of \
                a recorded cycle estimates the least budget that works";
    Error::new(ErrorKind::WorkspaceFull, message)
}
