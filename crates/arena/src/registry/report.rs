//! The workspaces of all threads at a glance.

use std::{fmt, iter};

use super::shared_counters::SharedCounters;
use crate::stats::Bytes;
use crate::{Stats, Workspace, thread};

/// Every workspace in the process, from [`Workspace::report`]. `Display` gives a table.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Report {
    /// The workspaces, oldest first.
    pub workspaces: Vec<ReportEntry>,
}

/// One workspace in a [`Report`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct ReportEntry {
    /// The name of the thread that made it, or else that thread's id.
    pub thread: String,
    /// Its name, if it has one.
    pub id: Option<String>,
    /// Where its block is: `cpu`, `file`, or the name of other memory.
    pub memory: String,
    /// Its counters.
    pub stats: Stats,
}

impl Workspace {
    /// Lists the workspaces of all threads, named or not, without stopping any.
    ///
    /// `held_bytes` is current. Another thread's other counters date from its latest spill or
    /// cycle's end, and may mix two such moments. A dropped ring is listed while leases hold memory.
    pub fn report() -> Report {
        thread::all_open().for_each(|arena| arena.publish());
        let workspaces = SharedCounters::all()
            .iter()
            .map(|counters| counters.entry())
            .collect();
        Report { workspaces }
    }
}

impl Report {
    /// The memory that all the workspaces hold, of every kind.
    pub fn held_bytes(&self) -> usize {
        let held = self.workspaces.iter().map(|entry| entry.stats.held_bytes);
        held.fold(0, usize::saturating_add)
    }
}

const HEADINGS: [&str; 11] = [
    "thread",
    "workspace",
    "memory",
    "held",
    "capacity",
    "required",
    "peak live",
    "bookkeeping",
    "cycles",
    "spills",
    "heap fallbacks",
];
/// These come first, and align to the left.
const NAME_COLUMNS: usize = 3;

impl ReportEntry {
    fn cells(&self) -> [String; HEADINGS.len()] {
        let stats = &self.stats;
        let name = |text: &str| text.escape_debug().to_string();
        [
            name(&self.thread),
            name(self.id.as_deref().unwrap_or("(unnamed)")),
            name(&self.memory),
            Bytes(stats.held_bytes).to_string(),
            Bytes(stats.capacity).to_string(),
            Bytes(stats.required_bytes).to_string(),
            Bytes(stats.peak_live_bytes).to_string(),
            Bytes(stats.bookkeeping_bytes).to_string(),
            stats.cycles.to_string(),
            stats.spills.to_string(),
            stats.heap_fallbacks.to_string(),
        ]
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let entries = self.workspaces.iter().map(ReportEntry::cells);
        let rows: Vec<_> = iter::once(HEADINGS.map(String::from))
            .chain(entries)
            .collect();
        let widths: [usize; HEADINGS.len()] = std::array::from_fn(|column| {
            let lengths = rows.iter().map(|row| row[column].chars().count());
            lengths.fold(0, usize::max)
        });
        for row in &rows {
            for (column, (cell, width)) in row.iter().zip(widths).enumerate() {
                match column {
                    0 => write!(f, "{cell:<width$}")?,
                    1..NAME_COLUMNS => write!(f, "  {cell:<width$}")?,
                    _ => write!(f, "  {cell:>width$}")?,
                }
            }
            writeln!(f)?;
        }
        write!(f, "held in all: {}", Bytes(self.held_bytes()))
    }
}
