//! The arena through its public and raw interfaces.

mod buffers;
mod callbacks;
mod canaries;
mod debug;
mod foreign;
mod limits;
mod mapped;
mod model;
mod mutations;
mod plans;
mod policies;
mod program;
mod recordings;
mod registry;
mod resizing;
mod rings;
mod scopes;
mod shortcuts;
mod source;
mod steady;
mod support;
