//! What a workspace hands out: buffers, typed slices, and records for its callers' own use.

mod allocator;
pub(crate) mod buffer;
pub(crate) mod header;
pub(crate) mod home;
pub(crate) mod records;
pub(crate) mod scratch;
