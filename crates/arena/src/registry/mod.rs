//! Finding workspaces: this thread's by name, and those of all threads for a table of counters.

mod named;
pub(crate) mod report;
pub(crate) mod shared_counters;
