//! The runs of bytes that a workspace owns, and where they come from.

pub(crate) mod allocator;
pub(crate) mod block;
mod cache;
#[cfg_attr(not(feature = "mapped-files"), path = "no_file.rs")]
pub(crate) mod file;
#[cfg(all(feature = "mapped-files", target_os = "linux", not(miri)))]
mod fork;
pub(crate) mod host;
pub(crate) mod memory;
pub(crate) mod pages;
pub(crate) mod reservation;
