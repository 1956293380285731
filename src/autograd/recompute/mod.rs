//! Lets a workspace with a budget evict what the graph saved, and makes it again when it is read.
//!
//! [`recipe`] notes, as an op runs, how to run it again. [`remake`] does so in the backward pass.
//! The workspace decides what to evict. Without a budget or a recording, none of this runs.

mod evictable;
pub(super) mod recipe;
pub(super) mod remake;

pub(super) use evictable::Evictable;
