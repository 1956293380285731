//! The one error type of every ndspace crate.

use std::sync::Arc;
use std::{error, fmt, io};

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
    /// A failure of your own code, wrapped by [`Error::other`].
    Other,
    /// A [`WorkspacePool`](crate::WorkspacePool) has no room for a request that may not wait.
    PoolFull,
}

/// A failure, with its facts and its remedy in the message.
///
/// `Debug` prints the message and its causes on one line, so `main` can return it.
///
/// Your own code can fail with it too, in a [`scoped`](crate::Workspace::scoped) closure, a layer or
/// a dataset: `?` converts an [`io::Error`], and [`Error::other`] wraps anything else.
///
/// ```
/// # use ndspace_arena::*;
/// let workspace = Workspace::new(&Config::strict(64).spill(Spill::Fail))?;
/// let error = workspace.enter().scratch(100, 0u8).unwrap_err();
/// assert_eq!(error.kind(), ErrorKind::WorkspaceFull);
///
/// let error = workspace.scoped(|_| "ten".parse::<u32>().map_err(Error::other)).unwrap_err();
/// assert!(error.downcast_ref::<std::num::ParseIntError>().is_some());
/// # Ok::<(), Error>(())
/// ```
// Shared, so that a frozen workspace can lend an error, and use it again once it has been dropped.
pub struct Error(Arc<Details>);

struct Details {
    kind: ErrorKind,
    message: String,
    source: Option<Box<dyn error::Error + Send + Sync>>,
    /// The message is the source's own, so a report of the causes must not repeat it.
    quotes_source: bool,
}

impl Error {
    /// An error of this kind with this message.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Arc::new(Details {
            kind,
            message: message.into(),
            source: None,
            quotes_source: false,
        }))
    }

    /// An error of another type, with its own message and causes, as [`ErrorKind::Other`].
    pub fn other(error: impl Into<Box<dyn error::Error + Send + Sync>>) -> Self {
        Self::wrapping(ErrorKind::Other, error.into())
    }

    fn wrapping(kind: ErrorKind, error: Box<dyn error::Error + Send + Sync>) -> Self {
        Self(Arc::new(Details {
            kind,
            message: error.to_string(),
            source: Some(error),
            quotes_source: true,
        }))
    }

    /// Records the error that caused this one.
    #[must_use]
    pub fn with_source(mut self, source: impl Into<Box<dyn error::Error + Send + Sync>>) -> Self {
        let details = self.details_mut();
        (details.source, details.quotes_source) = (Some(source.into()), false);
        self
    }

    /// Puts `context` and a colon before the message. The kind and the source stay.
    #[must_use]
    pub fn context(mut self, context: impl fmt::Display) -> Self {
        self.details_mut().message = format!("{context}: {}", self.0.message);
        self
    }

    fn details_mut(&mut self) -> &mut Details {
        if Arc::get_mut(&mut self.0).is_none() {
            // A lent error has no source.
            *self = Self::new(self.0.kind, self.0.message.clone());
        }
        Arc::get_mut(&mut self.0).expect("it has just been made")
    }

    /// Another handle to an error that has no source.
    pub(crate) fn lend(&self) -> Self {
        Self(Arc::clone(&self.0))
    }

    /// Its kind and message, unless it is [lent](Self::lend).
    pub(crate) fn parts_mut(&mut self) -> Option<(&mut ErrorKind, &mut String)> {
        Arc::get_mut(&mut self.0).map(|details| (&mut details.kind, &mut details.message))
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The error that this one wraps or was caused by, if that is an `E`.
    pub fn downcast_ref<E: error::Error + 'static>(&self) -> Option<&E> {
        self.0.source.as_deref()?.downcast_ref()
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::wrapping(ErrorKind::Io, error.into())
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
        let source = self.0.source.as_deref()?;
        if self.0.quotes_source {
            source.source()
        } else {
            Some(source)
        }
    }
}
