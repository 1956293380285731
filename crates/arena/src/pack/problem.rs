//! A problem in the form that the packers want, and its split into independent parts.

use std::{cmp::Reverse, ops::Range};

use super::{Buffer, meter::EffortMeter};

/// A buffer that lives over the sections `start..end`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Item {
    pub start: usize,
    pub end: usize,
    pub size: usize,
}

impl Item {
    pub fn span(&self) -> Range<usize> {
        self.start..self.end
    }

    /// Sorts by start, and then longest first, so an item comes before those that it encloses.
    pub fn key(&self) -> impl Ord + use<> {
        (self.start, Reverse(self.end), Reverse(self.size))
    }
}

/// Time is cut into *sections*, one for each set of live buffers that no other set includes.
pub(super) struct Problem {
    /// Sorted by [`Item::key`].
    pub items: Vec<Item>,
    /// Where each item stands in the caller's list.
    pub ids: Vec<usize>,
    /// The total size alive in each section.
    pub loads: Vec<usize>,
}

/// A problem that can be packed on its own, on top of `base` bytes.
pub(super) struct Subproblem {
    pub problem: Problem,
    pub base: usize,
}

impl Problem {
    /// Leaves out buffers that take no room. The sum of all sizes must not overflow.
    pub fn new(buffers: impl Iterator<Item = (usize, Buffer)>) -> Self {
        let buffers = buffers.filter(|(_, buffer)| buffer.size > 0 && buffer.lower < buffer.upper);
        let (mut items, mut events) = (Vec::new(), Vec::new());
        for (index, (id, Buffer { lower, upper, size })) in buffers.enumerate() {
            let (start, end) = (0, 0);
            items.push((Item { start, end, size }, id));
            events.extend([(lower, true, index), (upper, false, index)]);
        }
        events.sort_unstable();
        let (mut loads, mut load, mut rising) = (Vec::new(), 0, false);
        for (_, begins, index) in events {
            let item = &mut items[index].0;
            if begins {
                item.start = loads.len();
                load += item.size;
            } else {
                if rising {
                    loads.push(load);
                }
                item.end = loads.len();
                load -= item.size;
            }
            rising = begins;
        }
        items.sort_by_key(|(item, _)| item.key());
        let (items, ids) = items.into_iter().unzip();
        Self { items, ids, loads }
    }

    pub fn floor(&self) -> usize {
        self.loads.iter().copied().max().unwrap_or(0)
    }

    pub fn height(&self, offsets: &[usize]) -> usize {
        let tops = self
            .items
            .iter()
            .zip(offsets)
            .map(|(item, offset)| offset + item.size);
        tops.max().unwrap_or(0)
    }

    /// Writes the offsets that need no search, by id, and returns what is left.
    ///
    /// An item that outlives everything it meets can lie at the bottom at no cost, and without it
    /// the rest often falls apart at gaps in time. Stack-like lifetimes leave nothing.
    pub fn split(&self, offsets: &mut [usize]) -> Vec<Subproblem> {
        let groups = self.groups();
        let mut parts = Vec::new();
        // The end and the top of each item laid so far that encloses the next one.
        let mut below: Vec<(usize, usize)> = Vec::new();
        let mut index = 0;
        while let Some(item) = self.items.get(index) {
            while below.pop_if(|(end, _)| *end <= item.start).is_some() {}
            let base = below.last().map_or(0, |&(_, top)| top);
            let (reach, next) = groups[index];
            if reach == item.end {
                offsets[self.ids[index]] = base;
                below.push((item.end, base + item.size));
                index += 1;
            } else {
                let problem = Self::new((index..next).map(|index| {
                    let Item { start, end, size } = self.items[index];
                    (self.ids[index], Buffer::new(start as u64, end as u64, size))
                }));
                parts.push(Subproblem { problem, base });
                index = next;
            }
        }
        parts
    }

    /// For each item, the group that it forms with the later items linked to it by overlaps: the
    /// section and the index at which that group ends.
    fn groups(&self) -> Vec<(usize, usize)> {
        let mut groups = vec![(0, 0); self.items.len()];
        for (index, item) in self.items.iter().enumerate().rev() {
            let (mut reach, mut next) = (item.end, index + 1);
            while self
                .items
                .get(next)
                .is_some_and(|later| later.start < reach)
            {
                (reach, next) = (reach.max(groups[next].0), groups[next].1);
            }
            groups[index] = (reach, next);
        }
        groups
    }
}

/// Drops the items onto `ground` in `order`, and returns where they come to rest.
pub(super) fn settle(
    items: &[Item],
    order: impl Iterator<Item = usize>,
    ground: &[usize],
    meter: &mut EffortMeter,
) -> Vec<usize> {
    let (mut levels, mut offsets) = (ground.to_vec(), vec![0; items.len()]);
    for index in order {
        let levels = &mut levels[items[index].span()];
        offsets[index] = levels.iter().copied().fold(0, usize::max);
        levels.fill(offsets[index] + items[index].size);
        meter.spend(levels.len() + 4);
    }
    offsets
}
