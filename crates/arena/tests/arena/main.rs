//! The arena through its public and raw interfaces.

mod buffers;
mod callbacks;
mod model;
mod policies;
mod rings;
mod scopes;
mod source;
mod steady;
mod support;
