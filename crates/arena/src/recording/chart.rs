//! The colours and scales that the page and the picture share.

use std::collections::BTreeMap;

use super::{Placed, Recording};

/// Light enough for dark labels, and dark enough to show on white. Red is kept for spills.
const PALETTE: [&str; 8] = [
    "#6ea8f0", "#5cc8a8", "#f0c050", "#b49af0", "#a2cc62", "#5cc4e0", "#e2a0d0", "#c9a884",
];
const OTHER: &str = "#a6afba";
pub(super) const SPILL: &str = "#f0564e";
pub(super) const FALLBACK: &str = "#e8820c";
pub(super) const BUDGET: &str = "#b04fd0";
/// Stands for the stripes of a recomputed buffer, which the page and the picture each draw their own way.
pub(super) const STRIPES: &str = "url(#stripes)";

pub(super) struct Chart {
    /// The ops that have a colour, those that cover most of the picture first.
    ops: Vec<&'static str>,
    has_other_ops: bool,
    has_spills: bool,
    has_fallbacks: bool,
    has_recomputed: bool,
    /// The top of the plot of live bytes. It leaves out a budget that would flatten them.
    pub(super) live_top: usize,
    /// The highest offset shown. It leaves out a capacity that would flatten the buffers.
    pub(super) top: usize,
}

impl Chart {
    pub(super) fn new(recording: &Recording) -> Self {
        let mut areas = BTreeMap::new();
        for buffer in recording.buffers.iter().filter(|buffer| !buffer.is_spill) {
            let area = buffer.size as u128 * (recording.end_of(buffer) - buffer.born) as u128;
            *areas.entry(recording.sites[buffer.site].op).or_insert(0) += area;
        }
        let mut ops: Vec<_> = areas.keys().copied().collect();
        ops.sort_by_key(|op| std::cmp::Reverse(areas[op]));
        ops.truncate(PALETTE.len());
        let ends = recording.buffers.iter().map(|one| one.offset + one.size);
        let (highest, capacity) = (ends.fold(64, usize::max), recording.stats.capacity);
        let need = capacity.max(recording.peak().1).max(64);
        let budget = recording.workspace.budget.filter(|bytes| bytes / 2 <= need);
        Self {
            has_recomputed: recording.buffers.iter().any(|buffer| buffer.is_recomputed),
            live_top: need.max(budget.unwrap_or(0)),
            has_other_ops: areas.len() > ops.len(),
            has_spills: recording.buffers.iter().any(|buffer| buffer.is_spill),
            has_fallbacks: !recording.fallbacks.is_empty(),
            ops,
            top: highest.max(if capacity / 2 <= highest { capacity } else { 0 }),
        }
    }

    pub(super) fn colour_of_op(&self, op: &str) -> &'static str {
        let rank = self.ops.iter().position(|&own| own == op);
        rank.map_or(OTHER, |rank| PALETTE[rank])
    }

    pub(super) fn colour(&self, recording: &Recording, buffer: &Placed) -> &'static str {
        if buffer.is_spill {
            return SPILL;
        }
        self.colour_of_op(recording.sites[buffer.site].op)
    }

    /// Each colour in use, with its meaning.
    pub(super) fn legend(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let rest = [
            self.has_other_ops.then_some((OTHER, "other ops")),
            self.has_spills.then_some((SPILL, "spill")),
            self.has_fallbacks.then_some((FALLBACK, "heap fallback")),
            self.has_recomputed.then_some((STRIPES, "recomputed")),
        ];
        let ops = PALETTE.into_iter().zip(self.ops.iter().copied());
        ops.chain(rest.into_iter().flatten())
    }
}
