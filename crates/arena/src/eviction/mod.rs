//! The values that a graph has saved, and which of them to give up when a budget runs short.
//!
//! | Module | Job |
//! |---|---|
//! | [`graph`] | Which value is made from which, and which are in memory. Integers only |
//! | [`regions`] | What it would cost to make the absent values again |
//! | [`choice`] | Which value to give up next |
//! | [`store`] | Holds the buffers |
//! | [`tracker`] | The handles that autograd uses |
//! | [`trace`], [`curve`] | Replay a recorded cycle under other budgets |
//!
//! No array is ever evicted. The store drops its own handle on a buffer, and only where that is the
//! last one. Making the value again is up to whoever saved it.

mod choice;
pub(crate) mod curve;
mod graph;
mod regions;
pub(crate) mod store;
pub(crate) mod trace;
pub(crate) mod tracker;

/// A cycle may spend this many times the work of its own ops on repeating them.
const MOST_REPEATS: u64 = 24;
