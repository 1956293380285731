//! The online placer: constant-time good fit over offsets, merging free neighbours.
//!
//! Ranges and holes tile `0..top`, linked to their neighbours, and everything past `top` is free.
//! No two holes touch, and the highest node is never a hole. Holes are also listed by size class,
//! 32 classes to a power of two, with two levels of bitmaps to find the next class in use.
//! The latest hole stays out of the lists, since the next call usually takes or extends it.
#![forbid(unsafe_code)]

use std::iter::successors;
use std::num::NonZeroU32;

use crate::table;

const STEP_BITS: u32 = 5;
const STEPS: usize = 1 << STEP_BITS;
const LEVELS: usize = 64;
/// How many holes a search examines, which keeps its time constant.
const PROBES: usize = 16;
/// Node 0 ends every list and closes the circle of neighbours, so that linking needs no branch.
const END: u32 = 0;

/// A placed range, valid until it is released or the placer is cleared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Range(NonZeroU32);

impl Range {
    #[inline(always)]
    fn new(id: u32) -> Self {
        Self(NonZeroU32::new(id).expect("the end node is never placed"))
    }

    /// A small number that no other live range has.
    #[inline]
    pub(crate) fn index(self) -> usize {
        self.0.get() as usize
    }
}

/// A range or a hole, as a node of the lists.
#[derive(Clone, Copy, Default)]
struct Segment {
    offset: usize,
    size: usize,
    below: u32,
    above: u32,
    /// Links among the holes of a class. `next` also links unused nodes.
    previous: u32,
    next: u32,
    class: u16,
    is_hole: bool,
}

pub(crate) struct Placer {
    nodes: Vec<Segment>,
    unused: u32,
    latest_hole: u32,
    top: usize,
    levels: u64,
    steps: [u32; LEVELS],
    heads: Box<[u32; LEVELS * STEPS]>,
}

/// The exponent and first fraction bits of the size as a float, which never fall as it rises.
/// Counting leading zeros instead is slow on x86 without `lzcnt`.
#[inline]
fn class_of(size: usize) -> usize {
    let float = ((size / 2) as i64 | 1) as f64;
    ((float.to_bits() - 1f64.to_bits()) >> (f64::MANTISSA_DIGITS - 1 - STEP_BITS)) as usize
        % (LEVELS * STEPS)
}

impl Placer {
    pub(crate) fn new() -> Self {
        Self {
            nodes: vec![Segment::default()],
            unused: END,
            latest_hole: END,
            top: 0,
            levels: 0,
            steps: [0; LEVELS],
            heads: Box::new([END; LEVELS * STEPS]),
        }
    }

    /// Releases every range.
    pub(crate) fn clear(&mut self) {
        if self.top > 0 {
            self.nodes.clear();
            self.nodes.push(Segment::default());
            (self.unused, self.latest_hole, self.top, self.levels) = (END, END, 0, 0);
            self.steps.fill(0);
            self.heads.fill(END);
        }
    }

    /// Makes room to track this many live ranges, and the holes between them.
    pub(crate) fn reserve(&mut self, ranges: usize) {
        let nodes = 2 * ranges + 4;
        self.nodes.reserve(nodes.saturating_sub(self.nodes.len()));
    }

    /// As [`reserve`](Self::reserve), in pages that are resident, unless the host is out of memory.
    pub(crate) fn reserve_resident(&mut self, ranges: usize) -> Option<()> {
        // Zeroed memory may be fresh from the system.
        (self.heads.iter_mut()).for_each(|head| *head = std::hint::black_box(*head));
        table::reserve_resident(&mut self.nodes, ranges.checked_mul(2)?.checked_add(4)?)
    }

    /// Makes room for the one node that a placement may need, unless the host is out of memory.
    #[inline(always)]
    pub(crate) fn reserve_one(&mut self) -> Option<()> {
        if self.unused == END {
            self.try_add_node()?;
        }
        Some(())
    }

    /// A number above the index of every range.
    pub(crate) fn indices(&self) -> usize {
        self.nodes.len()
    }

    /// The most that [`indices`](Self::indices) can be before the table grows.
    pub(crate) fn most_indices(&self) -> usize {
        self.nodes.capacity()
    }

    /// The memory of the nodes, apart from the one that every placer has.
    #[inline]
    pub(crate) fn table_bytes(&self) -> usize {
        table::bytes(&self.nodes) - size_of::<Segment>()
    }

    /// The live ranges, lowest first.
    pub(crate) fn ranges(&self) -> impl Iterator<Item = Range> {
        successors(Some(self.node(END).above), |&id| Some(self.node(id).above))
            .take_while(|&id| id != END)
            .filter(|&id| !self.node(id).is_hole)
            .map(Range::new)
    }

    /// The end of the highest live range.
    pub(crate) fn top(&self) -> usize {
        self.top
    }

    #[inline]
    pub(crate) fn offset(&self, range: Range) -> usize {
        self.nodes[range.index()].offset
    }

    pub(crate) fn size(&self, range: Range) -> usize {
        self.nodes[range.index()].size
    }

    /// Places `size` bytes, which is not zero. The choice does not depend on `limit`: if it would
    /// end past that, or the host is out of memory, nothing changes.
    #[inline(always)]
    pub(crate) fn place(&mut self, size: usize, limit: usize) -> Option<Range> {
        let Some(hole) = self.find_hole(size) else {
            if self.top.checked_add(size)? > limit {
                return None;
            }
            self.reserve_one()?;
            return Some(Range::new(self.append(size)));
        };
        if self.node(hole).offset + size > limit {
            return None;
        }
        if self.node(hole).size > size {
            self.reserve_one()?;
        }
        self.close_hole(hole);
        self.trim(hole, size);
        Some(Range::new(hole))
    }

    /// True only if releasing `range` and then placing as many bytes would change nothing.
    #[inline(always)]
    pub(crate) fn would_retake(&self, range: Range) -> bool {
        let lies_between_ranges = || {
            let Segment { below, above, .. } = *self.node(range.0.get());
            above != END && !self.node(below).is_hole && !self.node(above).is_hole
        };
        self.latest_hole == END && (self.levels == 0 || lies_between_ranges())
    }

    /// Places `size` bytes at a multiple of `size`, ending within `limit`.
    pub(crate) fn place_slot(&mut self, size: usize, limit: usize) -> Option<Range> {
        self.list_latest_hole();
        let padding_within = |start: usize, end: usize| {
            let offset = start.checked_next_multiple_of(size)?;
            (offset.checked_add(size)? <= end.min(limit)).then_some(offset - start)
        };
        let found = successors(Some(class_of(size)), |&class| self.class_above(class))
            .flat_map(|class| self.holes(class))
            .take(PROBES)
            .find_map(|(id, hole)| {
                Some((id, padding_within(hole.offset, hole.offset + hole.size)?))
            });
        let (mut id, padding) = match found {
            Some((hole, padding)) => {
                self.close_hole(hole);
                (hole, padding)
            }
            None => {
                let padding = padding_within(self.top, limit)?;
                (self.append(padding + size), padding)
            }
        };
        if padding > 0 {
            let front = id;
            id = self.cut(front, padding);
            self.open_hole(front);
        }
        self.trim(id, size);
        Some(Range::new(id))
    }

    /// Places `size` bytes at `offset`, above every other range, and leaves a hole below.
    pub(crate) fn place_above_all(&mut self, offset: usize, size: usize) -> Range {
        let gap = offset.checked_sub(self.top).expect("ranges do not overlap");
        if gap > 0 {
            let hole = self.append(gap);
            self.open_hole(hole);
        }
        Range::new(self.append(size))
    }

    /// Shortens `range` to `size` bytes, and makes the rest, if any, a range of its own.
    pub(crate) fn split(&mut self, range: Range, size: usize) -> Option<Range> {
        (self.size(range) > size).then(|| Range::new(self.cut(range.0.get(), size)))
    }

    #[inline(always)]
    pub(crate) fn release(&mut self, range: Range) {
        let mut id = range.0.get();
        let Segment { below, above, .. } = *self.node(id);
        if self.node(below).is_hole {
            self.close_hole(below);
            self.absorb(below, id);
            id = below;
        }
        if above == END {
            self.top = self.node(id).offset;
            self.remove(id);
            return;
        }
        if self.node(above).is_hole {
            self.close_hole(above);
            self.absorb(id, above);
        }
        self.open_hole(id);
    }

    #[inline(always)]
    fn find_hole(&self, size: usize) -> Option<u32> {
        let (latest, latest_size) = (self.latest_hole, self.node(self.latest_hole).size);
        if latest_size == size {
            return Some(latest);
        }
        match self.find_listed(size) {
            Some(listed) if latest_size < size || self.node(listed).size < latest_size => {
                Some(listed)
            }
            _ => (latest_size > size).then_some(latest),
        }
    }

    /// The tightest of the first holes in the class of `size`, or else one of the next class.
    #[inline(always)]
    fn find_listed(&self, size: usize) -> Option<u32> {
        if self.levels == 0 {
            return None;
        }
        let class = class_of(size);
        let (mut best, mut best_size) = (None, usize::MAX);
        for (id, hole) in self.holes(class).take(PROBES) {
            if hole.size == size {
                return Some(id);
            }
            if hole.size > size && hole.size < best_size {
                (best, best_size) = (Some(id), hole.size);
            }
        }
        best.or_else(|| Some(self.heads[self.class_above(class)?]))
    }

    #[inline(always)]
    fn holes(&self, class: usize) -> impl Iterator<Item = (u32, &Segment)> {
        let mut next = self.heads[class];
        std::iter::from_fn(move || {
            let id = next;
            let hole = (id != END).then(|| self.node(id))?;
            next = hole.next;
            Some((id, hole))
        })
    }

    #[inline(always)]
    fn class_above(&self, class: usize) -> Option<usize> {
        let mut level = class / STEPS;
        let mut steps = self.steps[level] & (!1 << (class % STEPS));
        if steps == 0 {
            level = (self.levels & (!1 << level)).trailing_zeros() as usize;
            steps = *self.steps.get(level)?;
        }
        Some(level * STEPS + steps.trailing_zeros() as usize)
    }

    #[inline(always)]
    fn open_hole(&mut self, id: u32) {
        self.list_latest_hole();
        self.latest_hole = id;
        self.node_mut(id).is_hole = true;
    }

    #[inline(always)]
    fn list_latest_hole(&mut self) {
        let id = std::mem::replace(&mut self.latest_hole, END);
        if id == END {
            return;
        }
        let class = class_of(self.node(id).size);
        let next = std::mem::replace(&mut self.heads[class], id);
        self.node_mut(next).previous = id;
        let node = self.node_mut(id);
        (node.previous, node.next) = (END, next);
        node.class = class as u16;
        self.steps[class / STEPS] |= 1 << (class % STEPS);
        self.levels |= 1 << (class / STEPS);
    }

    #[inline(always)]
    fn close_hole(&mut self, id: u32) {
        let node = &mut self.nodes[id as usize];
        node.is_hole = false;
        if id == self.latest_hole {
            self.latest_hole = END;
            return;
        }
        let (previous, next, class) = (node.previous, node.next, usize::from(node.class));
        self.node_mut(next).previous = previous;
        if previous != END {
            self.node_mut(previous).next = next;
            return;
        }
        self.heads[class] = next;
        if next == END {
            let level = class / STEPS;
            self.steps[level] &= !(1 << (class % STEPS));
            if self.steps[level] == 0 {
                self.levels &= !(1 << level);
            }
        }
    }

    #[inline(always)]
    fn append(&mut self, size: usize) -> u32 {
        let offset = self.top;
        self.top += size;
        self.insert(self.node(END).below, END, offset, size)
    }

    /// Makes a hole of what a node has beyond `size` bytes.
    #[inline(always)]
    fn trim(&mut self, id: u32, size: usize) {
        if self.node(id).size > size {
            let rest = self.cut(id, size);
            self.open_hole(rest);
        }
    }

    /// Cuts a node after `size` bytes, and returns the upper part.
    #[inline(always)]
    fn cut(&mut self, id: u32, size: usize) -> u32 {
        let whole = *self.node(id);
        self.node_mut(id).size = size;
        self.insert(id, whole.above, whole.offset + size, whole.size - size)
    }

    #[inline(always)]
    fn absorb(&mut self, lower: u32, upper: u32) {
        self.node_mut(lower).size += self.node(upper).size;
        self.remove(upper);
    }

    #[inline(always)]
    fn insert(&mut self, below: u32, above: u32, offset: usize, size: usize) -> u32 {
        self.reserve_one().expect("the host has memory for a node");
        let id = self.unused;
        let node = &mut self.nodes[id as usize];
        self.unused = node.next;
        (node.offset, node.size, node.below, node.above) = (offset, size, below, above);
        self.node_mut(below).above = id;
        self.node_mut(above).below = id;
        id
    }

    #[cold]
    fn try_add_node(&mut self) -> Option<()> {
        let id = u32::try_from(self.nodes.len()).ok()?;
        table::reserve(&mut self.nodes, id as usize + 1)?;
        self.nodes.push(Segment::default());
        self.unused = id;
        Some(())
    }

    #[inline(always)]
    fn remove(&mut self, id: u32) {
        let node = &mut self.nodes[id as usize];
        node.next = std::mem::replace(&mut self.unused, id);
        let (below, above) = (node.below, node.above);
        self.node_mut(below).above = above;
        self.node_mut(above).below = below;
    }

    #[inline(always)]
    fn node(&self, id: u32) -> &Segment {
        &self.nodes[id as usize]
    }

    #[inline(always)]
    fn node_mut(&mut self, id: u32) -> &mut Segment {
        &mut self.nodes[id as usize]
    }
}

#[cfg(test)]
mod tests;
