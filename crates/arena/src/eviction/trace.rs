//! What a recorded cycle did with its saved values.
#![forbid(unsafe_code)]

use std::collections::{HashMap, HashSet};

use super::graph::{Id, ValueGraph};

#[derive(Clone, Copy)]
pub(super) enum ValueChange {
    Added,
    /// An op read it in the forward pass.
    Used,
    /// This many backward rules will now read it.
    Saves(u32),
    /// A backward rule reads it.
    Read,
    /// The store took a handle on the buffer of this key, or gave it up.
    Took(usize),
    Gave(usize),
    Removed,
}

#[derive(Clone)]
pub(super) struct TracedValue {
    pub(super) bytes: usize,
    pub(super) is_local: bool,
    pub(super) cost: Option<u64>,
    pub(super) inputs: Vec<usize>,
    /// The last event in which the forward pass had it in hand.
    pub(super) last_use: usize,
}

#[derive(Clone, Copy)]
pub(super) struct TracedEvent {
    /// How many allocations and frees came before it.
    pub(super) time: usize,
    pub(super) value: usize,
    pub(super) change: ValueChange,
    /// The work of the cycle's own ops up to here.
    pub(super) work: u64,
}

/// Values are numbered in the order of their making, since the graph reuses its ids.
#[derive(Clone, Default)]
pub(crate) struct Trace {
    pub(super) values: Vec<TracedValue>,
    pub(super) events: Vec<TracedEvent>,
    numbers: HashMap<Id, usize>,
    /// The recording's clock.
    pub(crate) time: usize,
    pub(super) work: u64,
    pub(super) repeated_work: u64,
}

impl Trace {
    pub(super) fn add(&mut self, id: Id, graph: &ValueGraph) {
        let value = graph.value(id);
        self.values.push(TracedValue {
            bytes: value.bytes,
            is_local: value.is_local,
            cost: value.can_remake.then_some(value.cost),
            inputs: graph.inputs(id).map(|id| self.numbers[&id]).collect(),
            last_use: self.events.len(),
        });
        self.numbers.insert(id, self.values.len() - 1);
        self.note(id, ValueChange::Added);
    }

    /// The keys of the buffers that the store held when the allocation at `time` was made.
    pub(crate) fn held_at(&self, time: usize) -> HashSet<usize> {
        let mut held = HashSet::new();
        for event in self.events.iter().take_while(|event| event.time <= time) {
            match event.change {
                ValueChange::Took(key) => held.insert(key),
                ValueChange::Gave(key) => held.remove(&key),
                _ => continue,
            };
        }
        held
    }

    pub(super) fn note(&mut self, id: Id, change: ValueChange) {
        let value = self.numbers[&id];
        if matches!(change, ValueChange::Used) {
            self.values[value].last_use = self.events.len();
        }
        self.events.push(TracedEvent {
            time: self.time,
            value,
            change,
            work: self.work,
        });
    }
}
