//! Which value is made from which, and which are in memory.
#![forbid(unsafe_code)]

use std::iter::successors;

use super::regions::Regions;
use crate::table;

/// The index of a value or of an edge.
pub(super) type Id = u32;
pub(super) const NONE: Id = Id::MAX;

/// Giving up a smaller value would save less than its bookkeeping takes.
const SMALLEST_CANDIDATE: usize = 256;

/// An op's result, or all the by-products that one op saved, or a constant.
pub(super) struct Value {
    pub(super) bytes: usize,
    /// The work of the op that makes it.
    pub(super) cost: u64,
    /// The [`ValueGraph::clock`] when an op last read or made it.
    pub(super) last_use: u64,
    /// How many backward rules will read it.
    pub(super) saves: u32,
    /// Its op can run again, and all of that op's inputs can be had.
    pub(super) can_remake: bool,
    pub(super) is_present: bool,
    /// It lies in the workspace, so dropping it makes room there.
    pub(super) is_local: bool,
    /// While it is absent, the region that its cost counts in.
    pub(super) region: Id,
    /// Its place in [`ValueGraph::candidates`].
    listed: Id,
    /// For an unused entry, the next unused one.
    first_input: Id,
    first_use: Id,
}

#[derive(Clone, Copy)]
struct Dependency {
    input: Id,
    result: Id,
    /// For an unused edge, the next unused one.
    next_input: Id,
    previous_use: Id,
    next_use: Id,
}

pub(super) struct ValueGraph {
    pub(super) values: Vec<Value>,
    edges: Vec<Dependency>,
    unused_value: Id,
    unused_edge: Id,
    /// The present values that might be given up.
    pub(super) candidates: Vec<Id>,
    pub(super) regions: Regions,
    /// The work of all ops so far. It is no time of day, so that every run makes the same choices.
    pub(super) clock: u64,
    /// How many choices were made, which moves the sample of a long list.
    pub(super) turn: usize,
}

impl Default for ValueGraph {
    fn default() -> Self {
        Self {
            values: Vec::new(),
            edges: Vec::new(),
            unused_value: NONE,
            unused_edge: NONE,
            candidates: Vec::new(),
            regions: Regions::default(),
            clock: 0,
            turn: 0,
        }
    }
}

impl ValueGraph {
    pub(super) fn clear(&mut self) {
        self.values.clear();
        self.edges.clear();
        self.candidates.clear();
        self.regions.clear();
        (self.unused_value, self.unused_edge) = (NONE, NONE);
        (self.clock, self.turn) = (0, 0);
    }

    /// Makes room for this many more values and edges, unless the host is out of memory.
    pub(super) fn reserve(&mut self, values: usize, edges: usize) -> Option<()> {
        let (values, edges) = (self.values.len() + values, self.edges.len() + edges);
        Id::try_from(2 * values.max(edges) + 64).ok()?;
        table::reserve(&mut self.values, values)?;
        table::reserve(&mut self.edges, edges)?;
        table::reserve(&mut self.candidates, values)?;
        self.regions.reserve(values)
    }

    pub(super) fn table_bytes(&self) -> usize {
        let lists = table::bytes(&self.values) + table::bytes(&self.edges);
        lists + table::bytes(&self.candidates) + self.regions.table_bytes()
    }

    /// Adds an absent value. With a `cost`, it can be made again from `inputs`.
    pub(super) fn add(
        &mut self,
        (bytes, is_local): (usize, bool),
        cost: Option<u64>,
        inputs: impl IntoIterator<Item = Id>,
    ) -> Id {
        let value = Value {
            bytes,
            cost: cost.unwrap_or(0),
            last_use: self.clock,
            saves: 0,
            can_remake: cost.is_some(),
            is_present: false,
            is_local,
            region: NONE,
            listed: NONE,
            first_input: NONE,
            first_use: NONE,
        };
        let id = match self.unused_value {
            NONE => {
                self.values.push(value);
                self.values.len() as Id - 1
            }
            id => {
                self.unused_value = std::mem::replace(self.value_mut(id), value).first_input;
                id
            }
        };
        inputs.into_iter().for_each(|input| self.link(input, id));
        self.join_region(id);
        id
    }

    /// Forgets an absent value. Results that were made from it stay linked to their other inputs.
    pub(super) fn remove(&mut self, id: Id) {
        self.leave_region(id);
        while self.value(id).first_input != NONE {
            self.unlink(self.value(id).first_input);
        }
        while self.value(id).first_use != NONE {
            self.unlink(self.value(id).first_use);
        }
        self.value_mut(id).can_remake = false;
        self.value_mut(id).first_input = std::mem::replace(&mut self.unused_value, id);
    }

    pub(super) fn set_present(&mut self, id: Id, is_present: bool) {
        if std::mem::replace(&mut self.value_mut(id).is_present, is_present) == is_present {
            return;
        }
        if is_present {
            self.leave_region(id);
            self.touch(id);
        } else {
            self.join_region(id);
        }
        self.relist(id);
    }

    pub(super) fn set_saves(&mut self, id: Id, saves: u32) {
        self.value_mut(id).saves = saves;
        self.relist(id);
    }

    /// Notes that an input of the value's op is gone for good.
    pub(super) fn forbid_remake(&mut self, id: Id) {
        self.leave_region(id);
        self.value_mut(id).can_remake = false;
        self.relist(id);
    }

    pub(super) fn touch(&mut self, id: Id) {
        self.value_mut(id).last_use = self.clock;
    }

    pub(super) fn inputs(&self, id: Id) -> impl Iterator<Item = Id> {
        let edges = self.follow(self.value(id).first_input, |edge| edge.next_input);
        edges.map(|edge| edge.input)
    }

    /// The values that were made from this one, newest first.
    pub(super) fn uses(&self, id: Id) -> impl Iterator<Item = Id> {
        let edges = self.follow(self.value(id).first_use, |edge| edge.next_use);
        edges.map(|edge| edge.result)
    }

    #[inline]
    pub(super) fn value(&self, id: Id) -> &Value {
        &self.values[id as usize]
    }

    #[inline]
    pub(super) fn value_mut(&mut self, id: Id) -> &mut Value {
        &mut self.values[id as usize]
    }

    fn follow(
        &self,
        first: Id,
        next: impl Fn(&Dependency) -> Id,
    ) -> impl Iterator<Item = &Dependency> {
        let at = |id: Id| self.edges.get(id as usize);
        successors(at(first), move |edge| at(next(edge)))
    }

    fn relist(&mut self, id: Id) {
        let value = self.value(id);
        let is_candidate = value.is_present
            && value.is_local
            && value.bytes >= SMALLEST_CANDIDATE
            && (value.can_remake || value.saves == 0);
        match (value.listed, is_candidate) {
            (NONE, true) => {
                self.value_mut(id).listed = self.candidates.len() as Id;
                self.candidates.push(id);
            }
            (NONE, false) | (_, true) => {}
            (at, false) => {
                self.value_mut(id).listed = NONE;
                self.candidates.swap_remove(at as usize);
                if let Some(&moved) = self.candidates.get(at as usize) {
                    self.value_mut(moved).listed = at;
                }
            }
        }
    }

    fn link(&mut self, input: Id, result: Id) {
        let edge = Dependency {
            input,
            result,
            next_input: self.value(result).first_input,
            previous_use: NONE,
            next_use: self.value(input).first_use,
        };
        let mut id = self.unused_edge;
        match self.edges.get_mut(id as usize) {
            Some(unused) => self.unused_edge = std::mem::replace(unused, edge).next_input,
            None => {
                id = self.edges.len() as Id;
                self.edges.push(edge);
            }
        }
        if let Some(next) = self.edges.get_mut(edge.next_use as usize) {
            next.previous_use = id;
        }
        self.value_mut(result).first_input = id;
        self.value_mut(input).first_use = id;
    }

    fn unlink(&mut self, id: Id) {
        let edge = self.edges[id as usize];
        match self.edges.get_mut(edge.previous_use as usize) {
            Some(previous) => previous.next_use = edge.next_use,
            None => self.value_mut(edge.input).first_use = edge.next_use,
        }
        if let Some(next) = self.edges.get_mut(edge.next_use as usize) {
            next.previous_use = edge.previous_use;
        }
        // A result is usually removed before its inputs, so this edge is the first of its list.
        let mut at = self.value(edge.result).first_input;
        if at == id {
            self.value_mut(edge.result).first_input = edge.next_input;
        } else {
            while self.edges[at as usize].next_input != id {
                at = self.edges[at as usize].next_input;
            }
            self.edges[at as usize].next_input = edge.next_input;
        }
        self.edges[id as usize].next_input = std::mem::replace(&mut self.unused_edge, id);
    }
}
