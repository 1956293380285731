//! Lowers the packing of one part, one short attempt at a time.

use std::cmp::Reverse;

use super::{
    greedy,
    merge::Merged,
    meter::EffortMeter,
    patch::PackedProblem,
    problem::{Item, Problem, settle},
    random::{Random, score},
    search::{Attempt, Outcome},
};

/// The weight of size against length in each greedy pass. `None` goes by time, which suits chains.
const GREEDY_SIZE_PERCENTS: [Option<u32>; 4] = [Some(0), None, Some(50), Some(80)];
/// The dead ends that the shortest restart may meet.
const RESTART_DEAD_ENDS: u64 = 30;
const REPAIR_DEAD_ENDS: u64 = 100;

pub(super) struct Improver {
    problem: Problem,
    offsets: Vec<usize>,
    height: usize,
    random: Random,
    passes: usize,
    restarts: u64,
    /// The steps spent on each kind of attempt, which take turns so that these stay level.
    restart_steps: u64,
    repair_steps: u64,
}

impl Improver {
    /// Makes a first packing, whatever is left of the effort.
    pub fn new(problem: Problem, meter: &mut EffortMeter) -> Self {
        let mut improver = Self {
            problem,
            offsets: Vec::new(),
            height: usize::MAX,
            random: Random::default(),
            passes: 0,
            restarts: 0,
            restart_steps: 0,
            repair_steps: 0,
        };
        improver.pass(meter);
        improver
    }

    pub fn height(&self) -> usize {
        self.height
    }

    /// The id and offset of each item.
    pub fn offsets(&self) -> impl Iterator<Item = (usize, usize)> {
        self.problem
            .ids
            .iter()
            .copied()
            .zip(self.offsets.iter().copied())
    }

    /// Makes one attempt to get nearer to `goal`. Returns a higher goal if it proves this one
    /// out of reach.
    pub fn attempt(&mut self, goal: usize, meter: &mut EffortMeter) -> usize {
        let before = meter.steps();
        if self.passes < GREEDY_SIZE_PERCENTS.len() {
            self.pass(meter);
        } else if self.repair_steps < self.restart_steps + self.dive_steps() {
            self.repair(goal, meter);
            self.repair_steps += meter.steps() - before;
        } else {
            let goal = self.restart(goal, meter);
            self.restart_steps += meter.steps() - before;
            return goal;
        }
        goal
    }

    /// Roughly what it costs to place every item once. Repairs get as much as a head start, or a
    /// large problem would spend its effort on a restart that never ends.
    fn dive_steps(&self) -> u64 {
        (self.offsets.len() as u64).pow(2)
    }

    fn keep_if_no_higher(&mut self, offsets: Vec<usize>) {
        let height = self.problem.height(&offsets);
        if height <= self.height {
            (self.offsets, self.height) = (offsets, height);
        }
    }

    fn pass(&mut self, meter: &mut EffortMeter) {
        let (items, size_percent) = (&self.problem.items, GREEDY_SIZE_PERCENTS[self.passes]);
        let mut order = Vec::from_iter(0..items.len());
        if let Some(percent) = size_percent {
            order.sort_by_cached_key(|&index| {
                Reverse((score(&items[index], percent), items[index].size))
            });
        }
        self.keep_if_no_higher(greedy::fill(&self.problem, &order, meter));
        self.passes += 1;
    }

    /// Searches from nothing.
    fn restart(&mut self, goal: usize, meter: &mut EffortMeter) -> usize {
        self.restarts += 1;
        let height = if self.random.below(3) == 0 {
            goal
        } else {
            self.lower_height(goal)
        };
        let ground = vec![0; self.problem.loads.len()];
        let items = self.problem.items.clone();
        match self.search(
            &items,
            &ground,
            height,
            RESTART_DEAD_ENDS * luby(self.restarts),
            meter,
        ) {
            Outcome::Packed(offsets) => self.keep_if_no_higher(offsets),
            Outcome::Impossible => return height + 1,
            Outcome::Undecided => {}
        }
        goal
    }

    /// Lifts out the items around peaks, with all that rests on them, and packs them lower.
    fn repair(&mut self, goal: usize, meter: &mut EffortMeter) {
        if self.random.below(4) == 0 {
            self.turn_over(meter);
            if self.height <= goal {
                return;
            }
        }
        let height = self.lower_height(goal);
        let order = self.bottom_up(meter);
        let packing = PackedProblem {
            problem: &self.problem,
            offsets: &self.offsets,
        };
        for patch in packing.patches(height, &order, &mut self.random, meter) {
            let outcome = self.search(&patch.items, &patch.ground, height, REPAIR_DEAD_ENDS, meter);
            if let Outcome::Packed(moved) = outcome {
                for (index, offset) in patch.indices.into_iter().zip(moved) {
                    self.offsets[index] = offset;
                }
            }
        }
        self.height = self.problem.height(&self.offsets);
    }

    /// Turns the packing upside down and lets it settle, so that repairs reach its other half.
    fn turn_over(&mut self, meter: &mut EffortMeter) {
        let order = self.bottom_up(meter).into_iter().rev();
        let ground = vec![0; self.problem.loads.len()];
        self.keep_if_no_higher(settle(&self.problem.items, order, &ground, meter));
    }

    fn bottom_up(&self, meter: &mut EffortMeter) -> Vec<usize> {
        let mut order = Vec::from_iter(0..self.offsets.len());
        order.sort_unstable_by_key(|&index| (self.offsets[index], index));
        meter.spend(3 * order.len() * (order.len().ilog2() as usize + 1));
        order
    }

    /// A height to aim at, from `goal` to just below the present one. Small gains come up as often
    /// as large ones.
    fn lower_height(&mut self, goal: usize) -> usize {
        self.height - ((self.height - goal) >> self.random.below(7)).max(1)
    }

    fn search(
        &mut self,
        items: &[Item],
        ground: &[usize],
        height: usize,
        most_dead_ends: u64,
        meter: &mut EffortMeter,
    ) -> Outcome {
        let random = &mut self.random;
        // Only an attempt that joins nothing can prove a height impossible.
        let percent = if random.below(6) == 0 {
            0
        } else {
            80 + random.below(21)
        };
        let merged = Merged::new(items, percent, random, meter);
        let attempt = Attempt {
            items: &merged.items,
            ground,
            height,
            scores: &random.scores(&merged.items),
            tight: height as f32 / (1 << random.below(10)) as f32,
            most_dead_ends,
        };
        meter.spend(10 * items.len() + 2 * ground.len() + 500);
        match attempt.run(meter) {
            Outcome::Packed(offsets) => Outcome::Packed(merged.spread(&offsets).collect()),
            Outcome::Impossible if merged.items.len() == items.len() => Outcome::Impossible,
            _ => Outcome::Undecided,
        }
    }
}

/// Term `index` of 1, 1, 2, 1, 1, 2, 4, …, which gives attempts of every length an equal share.
fn luby(mut index: u64) -> u64 {
    while !(index + 1).is_power_of_two() {
        index -= (1 << index.ilog2()) - 1;
    }
    index.div_ceil(2)
}
