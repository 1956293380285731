//! The arena through its public and raw interfaces.

mod bookkeeping;
mod buffers;
mod callbacks;
mod canaries;
mod counts;
mod debug;
mod foreign;
mod frozen;
mod limits;
mod mapped;
mod model;
mod mutations;
mod overlap;
mod plans;
mod policies;
mod pool;
#[cfg(target_os = "linux")]
mod prefault;
mod program;
mod recordings;
mod registry;
#[cfg(target_os = "linux")]
mod resident;
mod resizing;
mod rings;
mod routing;
mod routing_model;
mod scopes;
mod shortcuts;
mod source;
mod steady;
mod steady_check;
mod support;
