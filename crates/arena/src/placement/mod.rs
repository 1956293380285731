//! Which offset each buffer gets, and how large the block should be. It is all integer code.
#![forbid(unsafe_code)]

pub(crate) mod ledger;
pub(crate) mod placer;
pub(crate) mod ring;
pub(crate) mod sizing;
