//! The arena through its public and raw interfaces.

mod policies;
mod support;
