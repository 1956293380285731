//! One quick pass: fill the lowest stretch of the skyline with the first item that fits it.

use std::{cmp::Reverse, collections::BinaryHeap};

use super::{meter::EffortMeter, problem::Problem, unplaced::Unplaced};

/// What a step through a tree costs, in the steps of a linear scan.
const TREE_STEP: usize = 3;

/// Packs every item, preferring those that come early in `order`.
pub(super) fn fill(problem: &Problem, order: &[usize], meter: &mut EffortMeter) -> Vec<usize> {
    let mut unplaced = Unplaced::new(&problem.items, order);
    let mut offsets = vec![0; order.len()];
    let mut skyline = GreedySkyline::new(problem.loads.len());
    let (mut left, mut visits) = (order.len(), 0);
    while left > 0 {
        let (start, end, level) = skyline.lowest();
        let Some(rank) = unplaced.first_within(start..end, &mut visits) else {
            skyline.lift(start, end, skyline.lower_wall(start, end));
            continue;
        };
        let index = order[rank];
        let item = problem.items[index];
        unplaced.remove(index);
        offsets[index] = level;
        left -= 1;
        skyline.set(start, item.start, level);
        skyline.set(item.end, end, level);
        skyline.lift(item.start, item.end, level + item.size);
    }
    meter.spend(TREE_STEP * (visits + 8 * order.len() * (order.len().ilog2() as usize + 1)));
    offsets
}

/// Runs of sections at one level.
struct GreedySkyline {
    /// The end and level of the run that starts at each section, if one does.
    starting: Vec<Option<(usize, usize)>>,
    /// The start and level of the run that ends at each section; stale within a run.
    ending: Vec<Option<(usize, usize)>>,
    /// Level, start and end of every run there has been.
    queue: BinaryHeap<Reverse<(usize, usize, usize)>>,
}

impl GreedySkyline {
    fn new(sections: usize) -> Self {
        let mut skyline = Self {
            starting: vec![None; sections + 1],
            ending: vec![None; sections + 1],
            queue: BinaryHeap::new(),
        };
        skyline.set(0, sections, 0);
        skyline
    }

    fn lowest(&mut self) -> (usize, usize, usize) {
        loop {
            let Reverse((level, start, end)) = self.queue.pop().expect("every run is queued");
            if self.starting[start] == Some((end, level)) {
                return (start, end, level);
            }
        }
    }

    fn lower_wall(&self, start: usize, end: usize) -> usize {
        let walls = self.ending[start].into_iter().chain(self.starting[end]);
        walls
            .map(|(_, level)| level)
            .min()
            .expect("any item fits a run that has no walls")
    }

    fn set(&mut self, start: usize, end: usize, level: usize) {
        if start < end {
            self.starting[start] = Some((end, level));
            self.ending[end] = Some((start, level));
            self.queue.push(Reverse((level, start, end)));
        }
    }

    /// Sets a run and joins it to neighbours at the same level.
    fn lift(&mut self, mut start: usize, mut end: usize, level: usize) {
        if let Some((before, _)) = self.ending[start].filter(|run| run.1 == level) {
            self.starting[start] = None;
            start = before;
        }
        if let Some((after, _)) = self.starting[end].take_if(|run| run.1 == level) {
            end = after;
        }
        self.set(start, end, level);
    }
}
