//! Errors that are made ahead, so that a frozen workspace refuses without using the heap.
//!
//! The workspace keeps a handle to each, so dropping one frees nothing either, on any thread.

use std::cell::RefCell;
use std::fmt::{self, Write};

use crate::messages::WorkspaceName;
use crate::{Error, ErrorKind};

/// How many errors with their facts a program can hold at once.
const DETAILED: usize = 8;
/// The room for a message, beside the workspace's name.
const MESSAGE_BYTES: usize = 1024;

pub(crate) struct Refusals {
    detailed: RefCell<[Error; DETAILED]>,
    /// These stand in while all of the others are lent.
    full: Error,
    heap_fallback: Error,
}

impl Refusals {
    pub(crate) fn new(name: &WorkspaceName<'_>) -> Self {
        let brief = format!(
            "{name} is frozen, and has refused a request; the {DETAILED} refusals before it have \
             the facts, and later ones will once those are dropped"
        );
        // Filled, so that its pages are resident.
        let blank = |_| Error::new(ErrorKind::Other, " ".repeat(MESSAGE_BYTES + brief.len()));
        Self {
            detailed: RefCell::new(std::array::from_fn(blank)),
            full: Error::new(ErrorKind::WorkspaceFull, &*brief),
            heap_fallback: Error::new(ErrorKind::HeapFallback, brief),
        }
    }

    pub(crate) fn lend(&self, kind: ErrorKind, message: fmt::Arguments<'_>) -> Error {
        for error in self.detailed.borrow_mut().iter_mut() {
            if let Some((its_kind, text)) = error.parts_mut() {
                *its_kind = kind;
                text.clear();
                // A message that is too long is cut short.
                let _ = WithinCapacity(text).write_fmt(message);
                return error.lend();
            }
        }
        match kind {
            ErrorKind::HeapFallback => self.heap_fallback.lend(),
            _ => self.full.lend(),
        }
    }
}

struct WithinCapacity<'a>(&'a mut String);

impl Write for WithinCapacity<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if text.len() > self.0.capacity() - self.0.len() {
            return Err(fmt::Error);
        }
        self.0.write_str(text)
    }
}
