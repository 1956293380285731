//! What a workspace hands out: counted buffers, typed slices, and memory for collections.

mod allocator;
pub(crate) mod buffer;
pub(crate) mod header;
mod heap;
pub(crate) mod home;
pub(crate) mod mailbox;
mod release;
pub(crate) mod request;
pub(crate) mod ring_headers;
pub(crate) mod scratch;
