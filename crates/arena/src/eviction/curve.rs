//! Estimates what a recorded cycle would recompute with less memory, by replaying its trace through
//! the rule that a budget uses.
#![forbid(unsafe_code)]

use std::collections::HashMap;

use super::MOST_REPEATS;
use super::graph::{Id, ValueGraph};
use super::trace::{Trace, ValueChange};

/// A recorded buffer.
pub(crate) struct Life {
    pub(crate) key: usize,
    pub(crate) born: usize,
    pub(crate) end: usize,
    pub(crate) size: usize,
    pub(crate) is_recomputed: bool,
}

/// A cycle, ready to be replayed under any ceiling on its live bytes.
pub(crate) struct Simulation<'a> {
    trace: &'a Trace,
    /// After each allocation and free, the live bytes that no eviction could free.
    fixed: Vec<usize>,
}

impl<'a> Simulation<'a> {
    /// `lives` are in the order of their birth, and end by `duration`.
    pub(crate) fn new(trace: &'a Trace, lives: &[Life], duration: usize) -> Self {
        let mut steps = vec![0isize; duration + 1];
        let mut count = |from: usize, to: usize, size: isize| {
            if from < to.min(duration) {
                steps[from] += size;
                steps[to.min(duration)] -= size;
            }
        };
        for life in lives.iter().filter(|life| !life.is_recomputed) {
            count(life.born, life.end, life.size as isize);
        }
        let (mut by_key, mut unborn) = (HashMap::new(), lives.iter().peekable());
        for event in &trace.events {
            while let Some(life) = unborn.next_if(|life| life.born < event.time) {
                by_key.insert(life.key, life);
            }
            if let ValueChange::Took(key) | ValueChange::Gave(key) = event.change
                && trace.values[event.value].is_local
                && let Some(life) = by_key.get(&key)
            {
                match event.change {
                    ValueChange::Took(_) if life.is_recomputed => {}
                    ValueChange::Took(_) => count(event.time, life.end, -(life.size as isize)),
                    _ => count(event.time, life.end, life.size as isize),
                }
            }
        }
        let sums = steps[..duration].iter().scan(0, |sum, step| {
            *sum += step;
            Some((*sum).max(0) as usize)
        });
        let fixed = sums.collect();
        Self { trace, fixed }
    }

    /// The most bytes alive at once if nothing is evicted.
    pub(crate) fn peak(&self) -> usize {
        self.run(usize::MAX).map_or(0, |run| run.peak)
    }

    /// The extra work under this ceiling, or `None` if the cycle would fail.
    pub(crate) fn extra_work(&self, ceiling: usize) -> Option<f64> {
        let repeated = self.run(ceiling)?.repeated_work;
        Some(self.trace.share_of_a_step(repeated))
    }

    fn run(&self, ceiling: usize) -> Option<Trial<'a>> {
        let mut run = Trial {
            trace: self.trace,
            ceiling,
            graph: ValueGraph::default(),
            locks: vec![0; self.trace.values.len()],
            now: 0,
            fixed: 0,
            present: 0,
            peak: 0,
            repeated_work: 0,
        };
        let (mut time, mut work, mut read) = (0, 0, Vec::new());
        for (now, event) in self.trace.events.iter().enumerate() {
            let passed = &self.fixed[time..event.time.clamp(time, self.fixed.len())];
            if let Some(&most) = passed.iter().max() {
                (run.fixed, time) = (most, time + passed.len());
                run.make_room(0)?;
                run.fixed = self.fixed[time - 1];
                read.drain(..).for_each(|id: usize| run.locks[id] -= 1);
            }
            run.graph.clock += event.work - std::mem::replace(&mut work, event.work);
            run.now = now;
            if matches!(event.change, ValueChange::Read) {
                run.remake(event.value as Id)?;
                run.locks[event.value] += 1;
                read.push(event.value);
            } else {
                run.apply(event.value, event.change);
            }
        }
        run.fixed = self.fixed[time..].iter().copied().fold(0, usize::max);
        run.make_room(0).map(|()| run)
    }
}

impl Trace {
    /// A step is a forward pass, and a backward pass of about twice its work.
    fn share_of_a_step(&self, work: u64) -> f64 {
        work as f64 / (3.0 * self.work.max(1) as f64)
    }

    /// What the recorded cycle itself repeated.
    pub(crate) fn extra_work(&self) -> f64 {
        self.share_of_a_step(self.repeated_work)
    }
}

/// One replay. No value is removed from its graph, so ids are the trace's numbers.
struct Trial<'a> {
    trace: &'a Trace,
    ceiling: usize,
    graph: ValueGraph,
    locks: Vec<u32>,
    /// The number of the latest event.
    now: usize,
    fixed: usize,
    present: usize,
    peak: usize,
    repeated_work: u64,
}

impl Trial<'_> {
    fn apply(&mut self, number: usize, change: ValueChange) {
        let (id, traced) = (number as Id, &self.trace.values[number]);
        match change {
            ValueChange::Added => {
                let inputs = traced.inputs.iter().rev().map(|&input| input as Id);
                (self.graph).add((traced.bytes, traced.is_local), traced.cost, inputs);
            }
            ValueChange::Used => self.graph.touch(id),
            ValueChange::Saves(saves) => {
                let is_more = saves > self.graph.value(id).saves;
                self.graph.set_saves(id, saves);
                if is_more || saves == 0 {
                    self.set_present(id, is_more);
                }
            }
            ValueChange::Removed => {
                self.set_present(id, false);
                self.graph.forbid_remake(id);
            }
            ValueChange::Read | ValueChange::Took(_) | ValueChange::Gave(_) => {}
        }
    }

    fn set_present(&mut self, id: Id, is_present: bool) {
        let value = self.graph.value(id);
        match (value.is_present, is_present) {
            _ if !value.is_local => {}
            (false, true) => self.present += value.bytes,
            (true, false) => self.present -= value.bytes,
            _ => {}
        }
        self.graph.set_present(id, is_present);
    }

    fn make_room(&mut self, bytes: usize) -> Option<()> {
        while self.fixed + self.present + bytes > self.ceiling {
            let (locks, values, now) = (&self.locks, &self.trace.values, self.now);
            let is_free = |id: Id| locks[id as usize] == 0 && values[id as usize].last_use < now;
            let id = self.graph.choose(is_free)?;
            self.set_present(id, false);
        }
        self.peak = self.peak.max(self.fixed + self.present + bytes);
        Some(())
    }

    /// As autograd does it: the oldest absent input first, and what is present is locked on the way
    /// back.
    fn remake(&mut self, wanted: Id) -> Option<()> {
        let is_absent = |graph: &ValueGraph, id| {
            let value = graph.value(id);
            value.can_remake && !value.is_present
        };
        let (mut stack, mut locked) = (vec![(wanted, 0, false)], Vec::new());
        while let Some((id, base, has_descended)) = stack.last_mut() {
            let (id, base, trace) = (*id, *base, self.trace);
            if !is_absent(&self.graph, id) {
                stack.pop();
                continue;
            }
            let inputs = trace.values[id as usize].inputs.iter().map(|&n| n as Id);
            inputs.clone().for_each(|input| self.graph.touch(input));
            let absent = inputs.clone().filter(|&n| is_absent(&self.graph, n)).min();
            if std::mem::replace(has_descended, true) || absent.is_none() {
                for input in inputs.filter(|&input| self.graph.value(input).is_present) {
                    self.locks[input as usize] += 1;
                    locked.push(input);
                }
            }
            if let Some(input) = absent {
                stack.push((input, locked.len(), false));
                continue;
            }
            let value = self.graph.value(id);
            let (bytes, cost) = (value.bytes, value.cost);
            if self.repeated_work / MOST_REPEATS > self.trace.work {
                return None;
            }
            self.repeated_work += cost;
            self.graph.clock += cost;
            self.make_room(bytes)?;
            self.set_present(id, true);
            (locked.drain(base..)).for_each(|input| self.locks[input as usize] -= 1);
        }
        Some(())
    }
}
