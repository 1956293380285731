//! Holds the buffers of the values that a graph has saved.
//!
//! Dropping a buffer can run a source's code, so the store only hands buffers back, and its user
//! drops them once the borrow has ended.
#![forbid(unsafe_code)]

use std::iter::successors;
use std::mem;

use super::graph::{Id, NONE, ValueGraph};
use super::trace::{Trace, ValueChange};
use crate::raw::SharedBuffer;
use crate::table;

/// How many of the latest heap constants are watched for their user to let go.
const WATCHED: usize = 32;

/// One buffer of a value.
pub(super) struct StoredBuffer {
    /// It lies in this workspace or needs no scope. The tracker shortens the lifetime.
    pub(super) buffer: Option<SharedBuffer<'static>>,
    pub(super) len: usize,
    /// The value's next part, or the next unused one.
    next: Id,
}

/// Who needs a value.
#[derive(Clone, Copy)]
pub(super) struct Holders {
    pub(super) handles: u32,
    /// How many ops that may run again read it.
    pub(super) readers: u32,
    pub(super) first_part: Id,
    /// It is a heap constant that only the store keeps alive.
    is_adopted: bool,
}

#[derive(Default)]
pub(crate) struct Store {
    pub(super) graph: ValueGraph,
    /// For each value of the graph.
    pub(super) holders: Vec<Holders>,
    pub(super) parts: Vec<StoredBuffer>,
    unused_part: Option<Id>,
    heap_constants: [Option<Id>; WATCHED],
    /// The bytes of the adopted constants, and the most that they ever were.
    adopted_bytes: usize,
    most_adopted_bytes: usize,
    /// The work of the cycle's own ops, and of repeating them.
    pub(super) work: u64,
    pub(super) repeated_work: u64,
    /// An op is running again.
    pub(crate) is_repeating: bool,
    pub(crate) trace: Option<Trace>,
}

impl Store {
    /// No handle may be used again. What is left was forgotten, and the workspace reclaims it.
    pub(crate) fn end_cycle(&mut self) {
        self.parts.drain(..).for_each(mem::forget);
        self.holders.clear();
        self.graph.clear();
        (self.unused_part, self.heap_constants, self.adopted_bytes) = Default::default();
        (self.work, self.repeated_work, self.is_repeating) = (0, 0, false);
    }

    pub(super) fn reserve(&mut self, values: usize, edges: usize) -> Option<()> {
        self.graph.reserve(values, edges)?;
        let (holders, parts) = (self.holders.len() + values, self.parts.len() + values);
        table::reserve(&mut self.holders, holders)?;
        table::reserve(&mut self.parts, parts)
    }

    /// The memory of the tables, and of the heap constants that would be gone without them.
    pub(crate) fn table_bytes(&self) -> usize {
        let tables = table::bytes(&self.holders) + table::bytes(&self.parts);
        self.graph.table_bytes() + tables + self.most_adopted_bytes
    }

    /// Adds an absent value with no handle yet, whose parts have these lengths.
    pub(super) fn add(
        &mut self,
        (lens, is_local): (impl Iterator<Item = usize>, bool),
        cost: Option<u64>,
        inputs: impl IntoIterator<Item = Id>,
    ) -> Id {
        let (mut first_part, mut last, mut bytes) = (NONE, NONE, 0);
        for len in lens {
            let part = self.add_part(len);
            match self.parts.get_mut(last as usize) {
                Some(last) => last.next = part,
                None => first_part = part,
            }
            (last, bytes) = (part, bytes + len);
        }
        let id = self.graph.add((bytes, is_local), cost, inputs);
        let holders = Holders {
            handles: 0,
            readers: 0,
            first_part,
            is_adopted: false,
        };
        match self.holders.get_mut(id as usize) {
            Some(unused) => *unused = holders,
            None => self.holders.push(holders),
        }
        if !is_local {
            self.heap_constants.rotate_right(1);
            self.heap_constants[0] = Some(id);
        }
        if let Some(trace) = &mut self.trace {
            trace.add(id, &self.graph);
        }
        id
    }

    fn add_part(&mut self, len: usize) -> Id {
        let part = StoredBuffer {
            buffer: None,
            len,
            next: NONE,
        };
        let Some(id) = self.unused_part else {
            self.parts.push(part);
            return self.parts.len() as Id - 1;
        };
        let next = mem::replace(&mut self.parts[id as usize], part).next;
        self.unused_part = (next != NONE).then_some(next);
        id
    }

    /// Forgets a value that has no handle and no buffer left.
    pub(super) fn remove(&mut self, id: Id) {
        let mut part = self.holders[id as usize].first_part;
        while let Some(unused) = self.parts.get_mut(part as usize) {
            let next_unused = self.unused_part.replace(part).unwrap_or(NONE);
            part = mem::replace(&mut unused.next, next_unused);
        }
        for watched in &mut self.heap_constants {
            watched.take_if(|watched| *watched == id);
        }
        self.graph.remove(id);
        self.note(id, ValueChange::Removed);
    }

    pub(super) fn next_part(&self, part: Id) -> Option<Id> {
        Some(self.parts[part as usize].next).filter(|&next| next != NONE)
    }

    /// Puts the buffer of an empty part in. Parts are filled in order, and the last completes the
    /// value.
    pub(super) fn fill(&mut self, id: Id, part: Id, buffer: SharedBuffer<'static>) {
        self.note(id, ValueChange::Took(buffer.key()));
        self.parts[part as usize].buffer = Some(buffer);
        if self.next_part(part).is_none() {
            self.graph.set_present(id, true);
        }
    }

    /// Hands back the buffer of one part, and marks its value absent.
    pub(super) fn empty(&mut self, id: Id, part: Id) -> Option<SharedBuffer<'static>> {
        let buffer = self.parts[part as usize].buffer.take()?;
        self.graph.set_present(id, false);
        if mem::take(&mut self.holders[id as usize].is_adopted) {
            self.adopted_bytes -= buffer.len();
        }
        self.note(id, ValueChange::Gave(buffer.key()));
        Some(buffer)
    }

    /// Whether the store must keep the value, or be able to have it made again.
    pub(super) fn is_needed(&self, id: Id) -> bool {
        let value = self.graph.value(id);
        value.saves > 0 || (!value.can_remake && self.holders[id as usize].readers > 0)
    }

    /// The value to evict next.
    pub(super) fn choose(&mut self) -> Option<Id> {
        let (holders, parts) = (&self.holders, &self.parts);
        let id = self.graph.choose(|id| is_unshared(holders, parts, id))?;
        self.graph.prepare_to_drop(id).then_some(id)
    }

    /// A heap constant that its user has let go of, and that is best dropped. One that is worth
    /// keeping counts as bookkeeping from now on, so that the budget covers it.
    pub(super) fn abandoned_constant(&mut self) -> Option<Id> {
        for at in 0..WATCHED {
            let is_abandoned = |id: &mut Id| is_unshared(&self.holders, &self.parts, *id);
            let Some(id) = self.heap_constants[at].take_if(is_abandoned) else {
                continue;
            };
            if self.graph.is_free_to_drop(id) && self.graph.prepare_to_drop(id) {
                return Some(id);
            }
            self.holders[id as usize].is_adopted = true;
            self.adopted_bytes += self.graph.value(id).bytes;
            self.most_adopted_bytes = self.most_adopted_bytes.max(self.adopted_bytes);
        }
        None
    }

    pub(super) fn note(&mut self, id: Id, change: ValueChange) {
        if let Some(trace) = &mut self.trace {
            trace.note(id, change);
        }
    }

    /// The size of the block that keeping every `√n`th of the saved values would take.
    pub(super) fn bytes_for_square_root_schedule(&self) -> usize {
        let saved = || self.graph.values.iter().filter(|value| value.saves > 0);
        let bytes = saved().fold(0, |sum: usize, value| sum.saturating_add(value.bytes));
        2 * (bytes / saved().count().isqrt().max(1))
    }
}

/// Whether dropping the value would free some memory.
fn is_unshared(holders: &[Holders], parts: &[StoredBuffer], id: Id) -> bool {
    let at = |part: Id| parts.get(part as usize);
    let mut own = successors(at(holders[id as usize].first_part), |part| at(part.next));
    own.any(|part| part.buffer.as_ref().is_some_and(SharedBuffer::is_unique))
}
