//! The free offsets of a segment.
//!
//! The placer of scopes knows a range by a ticket. `dealloc` has only an address and a size,
//! `realloc` grows in place, and any alignment may be asked for, so this lists the holes instead.
#![forbid(unsafe_code)]

use std::ops::Range;

use crate::table;

pub(super) struct Holes {
    /// In order. None is empty, and no two touch.
    list: Vec<Range<usize>>,
    /// The number of live allocations. The list has room for one more hole than that, so giving
    /// back never allocates.
    allocations: usize,
    len: usize,
}

/// A place for an allocation. The least is the best: the tightest hole, and then the lowest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Fit {
    /// The size of the hole. The last counts as endless, so the segment's length changes no choice.
    pub(super) room: usize,
    pub(super) offset: usize,
}

impl Holes {
    pub(super) fn new(len: usize) -> Option<Self> {
        let mut list = Vec::new();
        table::reserve(&mut list, 2)?;
        list.push(0..len);
        Some(Self {
            list,
            allocations: 0,
            len,
        })
    }

    pub(super) fn list(&self) -> &[Range<usize>] {
        &self.list
    }

    pub(super) fn is_all_free(&self) -> bool {
        self.allocations == 0
    }

    pub(super) fn table_bytes(&self) -> usize {
        table::bytes(&self.list)
    }

    /// The best place for `size` bytes at which `base` plus the offset is aligned.
    pub(super) fn best_fit(&self, size: usize, base: usize, align: usize) -> Option<Fit> {
        let holes = self.list.iter().filter(|hole| hole.len() >= size);
        let fits = holes.filter_map(|hole| {
            let offset = (base + hole.start).checked_next_multiple_of(align)? - base;
            let room = if hole.end == self.len {
                usize::MAX
            } else {
                hole.len()
            };
            (offset <= hole.end - size).then_some(Fit { room, offset })
        });
        fits.min()
    }

    /// The hole that has `offset` in it.
    pub(super) fn around(&self, offset: usize) -> Option<Range<usize>> {
        let hole = self.list.get(self.first_past(offset))?;
        hole.contains(&offset).then(|| hole.clone())
    }

    /// Whether one more allocation needs a longer table.
    pub(super) fn is_table_full(&self) -> bool {
        self.list.capacity() < self.allocations + 2
    }

    /// Makes room for one more allocation, unless the host is out of memory.
    pub(super) fn reserve(&mut self) -> Option<()> {
        table::reserve(&mut self.list, self.allocations + 2)
    }

    pub(super) fn allocate(&mut self, range: Range<usize>) {
        self.allocations += 1;
        self.take(range);
    }

    pub(super) fn free(&mut self, range: Range<usize>) {
        self.give(range);
        self.allocations -= 1;
    }

    /// Takes `range` out of the hole that it lies in.
    pub(super) fn take(&mut self, range: Range<usize>) {
        let index = self.first_past(range.start);
        let hole = self.list[index].clone();
        assert!(hole.start <= range.start && range.end <= hole.end);
        let (below, above) = (hole.start..range.start, range.end..hole.end);
        match (below.is_empty(), above.is_empty()) {
            (true, true) => drop(self.list.remove(index)),
            (true, false) => self.list[index] = above,
            (false, true) => self.list[index] = below,
            (false, false) => {
                self.list[index] = below;
                self.list.insert(index + 1, above);
            }
        }
    }

    /// Makes a hole of `range`, which is in use and not empty.
    pub(super) fn give(&mut self, range: Range<usize>) {
        let index = self.first_past(range.start);
        let above = self.list.get(index).cloned();
        assert!(above.as_ref().is_none_or(|it| range.end <= it.start));
        let joins_below = index > 0 && self.list[index - 1].end == range.start;
        match (joins_below, above.filter(|it| it.start == range.end)) {
            (true, Some(_)) => self.list[index - 1].end = self.list.remove(index).end,
            (true, None) => self.list[index - 1].end = range.end,
            (false, Some(_)) => self.list[index].start = range.start,
            (false, None) => self.list.insert(index, range),
        }
    }

    /// The index of the first hole that ends past `offset`.
    fn first_past(&self, offset: usize) -> usize {
        self.list.partition_point(|hole| hole.end <= offset)
    }
}
