//! What a caller asks a workspace for.

use std::panic::Location;

/// A request for bytes, with the facts that errors and events report.
#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    /// How many bytes.
    pub bytes: usize,
    /// The operation that needs them.
    pub op: &'static str,
    /// The shape of the array that they will hold.
    pub shape: &'a [usize],
    /// The user's line.
    pub caller: &'static Location<'static>,
    /// If false, reaching the heap while a scope is open on this thread is a heap fallback.
    pub heap_is_asked_for: bool,
}

impl<'a> Request<'a> {
    /// A request whose destination the user named.
    #[inline]
    #[track_caller]
    pub(crate) fn asked(op: &'static str, bytes: usize, shape: &'a [usize]) -> Self {
        Self {
            bytes,
            op,
            shape,
            caller: Location::caller(),
            heap_is_asked_for: true,
        }
    }
}
