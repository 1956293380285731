//! The one error type of every ndspace crate.

use std::{error, fmt};

/// A result whose error is an ndspace [`Error`] unless stated.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, for code that reacts to an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A configuration contradicts itself or an earlier one of the same name.
    Config,
    /// A request does not fit a workspace that may not spill.
    WorkspaceFull,
    /// The memory cannot be had, or its size overflows.
    OutOfMemory,
    /// A wait ran out of time.
    Timeout,
    /// A result reached the heap where that is forbidden.
    HeapFallback,
    /// Shapes do not fit each other or the operation.
    Shape,
    /// An index, axis or label is out of range.
    Index,
    /// An argument is invalid in another way.
    Argument,
    /// A device is missing, failed, or differs between operands.
    Device,
    /// Gradients are missing or cannot be computed.
    Gradient,
    /// Reading or writing failed.
    Io,
    /// A file's content is malformed.
    Format,
    /// Another replica failed, or the replicas disagree.
    Replica,
}

/// A failure, with its facts and its remedy in the message.
///
/// `Debug` prints the message and its causes on one line, so `main` can return it.
pub struct Error(Box<Details>);

struct Details {
    kind: ErrorKind,
    message: String,
    source: Option<Box<dyn error::Error + Send + Sync>>,
}

impl Error {
    /// An error of this kind with this message.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details {
            kind,
            message: message.into(),
            source: None,
        }))
    }

    /// Records the error that caused this one.
    #[must_use]
    pub fn with_source(mut self, source: impl Into<Box<dyn error::Error + Send + Sync>>) -> Self {
        self.0.source = Some(source.into());
        self
    }

    /// Puts `context` and a colon before the message. The kind and the source stay.
    #[must_use]
    pub fn context(mut self, context: impl fmt::Display) -> Self {
        self.0.message = format!("{context}: {}", self.0.message);
        self
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)?;
        std::iter::successors(error::Error::source(self), |cause| cause.source())
            .try_for_each(|cause| write!(f, ": {cause}"))
    }
}

impl error::Error for Error {
    fn source(&self) -> Option<&(dyn error::Error + 'static)> {
        Some(self.0.source.as_deref()?)
    }
}
