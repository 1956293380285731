//! The arrays of a cycle, summed by where they came from.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::panic::Location;

use super::{CallSite, Placed, Recording};

/// An idle group below this share of the peak is not worth an edit.
const LEAST_IDLE_SHARE: usize = 100;

/// Arrays that one op made in one shape, at one line and in one layer.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ArrayGroup {
    /// The op that made them.
    pub op: &'static str,
    /// The shape of each.
    pub shape: Vec<usize>,
    /// The line that called the op.
    pub line: &'static Location<'static>,
    /// The path of the layer, such as `blocks.3.attend.1`, if the recording knows the model.
    pub layer: Option<String>,
    /// Whether the backward pass made them.
    pub is_backward: bool,
    /// Whether they were made a second time, to meet a [budget](crate::Config::budget).
    pub is_recomputed: bool,
    /// How many there are.
    pub count: usize,
    /// Their bytes together.
    pub bytes: usize,
}

/// The arrays of sites that read alike, and the first of those sites.
pub(super) struct SiteRow {
    pub(super) site: usize,
    pub(super) count: usize,
    pub(super) bytes: usize,
}

impl Recording {
    /// The arrays that are alive when the most bytes are, the largest group first.
    pub fn alive_at_peak(&self) -> Vec<ArrayGroup> {
        self.groups(self.alive_rows())
    }

    /// Those arrays [at the peak](Self::alive_at_peak) that an earlier op has used for the last
    /// time. Chain with the `into_` methods or `then`, or `drop` them, and they no longer add to it.
    ///
    /// What the graph holds or the backward pass makes is left out, and so is a group under 1% of
    /// the peak. A use on another thread is not seen, and a slice from `as_slice`
    /// counts as used when it is taken.
    pub fn idle_at_peak(&self) -> Vec<ArrayGroup> {
        self.groups(self.idle_rows())
    }

    pub(super) fn alive_rows(&self) -> Vec<SiteRow> {
        self.rows(self.at_peak().map(|one| (one.site, one.size)))
    }

    pub(super) fn idle_rows(&self) -> Vec<SiteRow> {
        let (time, peak) = self.peak();
        let held_by_the_graph = self.trace.held_at(time);
        let idle = self.at_peak().filter(|one| {
            // One that outlived the record may have been used since.
            one.freed.is_some()
                && one.used_until.is_some_and(|until| until <= time)
                && !self.sites[one.site].label.is_backward
                && !held_by_the_graph.contains(&one.key)
        });
        let mut rows = self.rows(idle.map(|one| (one.site, one.size)));
        rows.retain(|row| row.bytes >= peak / LEAST_IDLE_SHARE);
        rows
    }

    fn at_peak(&self) -> impl Iterator<Item = &Placed> {
        let time = self.peak().0;
        (self.buffers.iter()).filter(move |one| (one.born..self.end_of(one)).contains(&time))
    }

    /// Groups sizes by their site, the largest sum first.
    pub(super) fn rows(&self, sizes: impl Iterator<Item = (usize, usize)>) -> Vec<SiteRow> {
        let mut rows = HashMap::new();
        for (site, size) in sizes {
            let it = &self.sites[site];
            let origin = (self.layer_of(it), it.label.is_backward, it.is_recomputed);
            let (count, bytes) = (0, 0);
            let key = (it.op, &it.shape, it.bytes, it.caller, origin);
            let row = rows.entry(key).or_insert(SiteRow { site, count, bytes });
            (row.count, row.bytes) = (row.count + 1, row.bytes.saturating_add(size));
        }
        let mut rows = Vec::from_iter(rows.into_values());
        rows.sort_by_key(|row| (Reverse(row.bytes), row.site));
        rows
    }

    fn groups(&self, rows: Vec<SiteRow>) -> Vec<ArrayGroup> {
        let group = |SiteRow { site, count, bytes }| {
            let site: &CallSite = &self.sites[site];
            ArrayGroup {
                op: site.op,
                shape: site.shape.clone(),
                line: site.caller,
                layer: self.layer_of(site).map(str::to_owned),
                is_backward: site.label.is_backward,
                is_recomputed: site.is_recomputed,
                count,
                bytes,
            }
        };
        rows.into_iter().map(group).collect()
    }
}

pub(super) fn total(rows: &[SiteRow]) -> usize {
    let bytes = rows.iter().map(|row| row.bytes);
    bytes.fold(0, usize::saturating_add)
}
