//! The large runs of bytes that a workspace owns, and where they come from.

pub(crate) mod block;
pub(crate) mod host;
pub(crate) mod mapped;
pub(crate) mod memory;
