//! A complete search for a packing under a given height, built from the ground up.
//!
//! It picks the most constrained section among the valleys of the skyline, and an item that can
//! lie there. If that leads nowhere, the item is barred. A valley that no item may enter is raised
//! to its lower wall. Every dead end names the sections that it rests on, so the search jumps back
//! over the choices that it made elsewhere.

use std::ops::Range;

use super::{
    budget::Budget,
    problem::{Item, settle},
    terrain::{CLIFF, Status, Terrain},
};

/// Added to an item's score for each end that meets a wall, and again if its top is level with
/// that wall. Both keep the skyline simple.
const FIT_BONUS: u32 = 1100;

/// What one attempt is asked to do, and how it chooses.
pub(super) struct Attempt<'a> {
    /// In the order of a [`Problem`](super::problem::Problem).
    pub items: &'a [Item],
    /// The level at which each section begins.
    pub ground: &'a [usize],
    pub height: usize,
    /// Items with higher scores are tried first. Twice as large is worth about 256.
    pub scores: &'a [u32],
    /// Slack well below this counts as none when sections compete for attention.
    pub tight: f32,
    /// It gives up after so many dead ends.
    pub patience: u64,
}

pub(super) enum Outcome {
    Packed(Vec<usize>),
    Impossible,
    Undecided,
}

/// The sections whose state suffices for a conclusion.
type Cause = Range<usize>;

enum Change {
    Place {
        index: usize,
        level: usize,
    },
    /// The item outlives all that it meets, so it can go on top of them at no cost.
    Defer {
        index: usize,
    },
    Raise {
        span: Range<usize>,
        by: usize,
        cause: Cause,
    },
    Bar {
        index: usize,
        cause: Cause,
    },
    Unbar {
        index: usize,
    },
}

/// A section of a valley on which to branch. The least `freedom` goes first.
struct Spot {
    freedom: f32,
    section: usize,
    valley: Range<usize>,
}

struct Search<'a> {
    attempt: &'a Attempt<'a>,
    terrain: Terrain<'a>,
    trail: Vec<Change>,
}

impl Attempt<'_> {
    pub fn run(&self, budget: &mut Budget) -> Outcome {
        let Some(terrain) = Terrain::new(self.items, self.ground, self.height) else {
            return Outcome::Impossible;
        };
        let mut search = Search {
            attempt: self,
            terrain,
            trail: Vec::new(),
        };
        let mut dead_ends = 0;
        while dead_ends <= self.patience && !budget.is_spent() {
            let waiting = search
                .terrain
                .status
                .iter()
                .position(|&status| status != Status::Gone);
            let Some(first) = waiting else {
                return Outcome::Packed(search.offsets(budget));
            };
            if let Err(cause) = search.advance(first) {
                dead_ends += 1;
                if !search.retreat(cause) {
                    return Outcome::Impossible;
                }
            }
            budget.spend(std::mem::take(&mut search.terrain.steps) + first / 4 + 30);
        }
        Outcome::Undecided
    }
}

impl Search<'_> {
    /// Makes one change in the stretch between cliffs that begins with the item `first`.
    fn advance(&mut self, first: usize) -> Result<(), Cause> {
        let item = self.terrain.items[first];
        if self.terrain.is_cliff(item.end) {
            if self.terrain.status[first] == Status::Barred {
                return Err(item.span());
            }
            self.terrain.take(first);
            self.trail.push(Change::Defer { index: first });
            return Ok(());
        }
        let (mut start, mut best) = (item.start, None);
        loop {
            let span = self.terrain.plateau(start);
            start = span.end;
            let wall = self
                .terrain
                .level_before(span.start)
                .min(self.terrain.level_after(span.end));
            if wall > self.terrain.level[span.start] && self.survey(span, wall, &mut best)? {
                return Ok(());
            }
            if self.terrain.is_cliff(start) {
                break;
            }
        }
        self.place(&best.expect("the lowest valley was raised or has a spot"))
    }

    /// Offers the spots of a valley to `best`, or raises it and returns true.
    fn survey(
        &mut self,
        valley: Range<usize>,
        wall: usize,
        best: &mut Option<Spot>,
    ) -> Result<bool, Cause> {
        let terrain = &mut self.terrain;
        let (mut least_free, mut least_barred) = (usize::MAX, usize::MAX);
        terrain.sum_within(&valley, |item, status| {
            let free = status == Status::Free;
            let least = if free {
                &mut least_free
            } else {
                &mut least_barred
            };
            *least = item.size.min(*least);
            usize::from(free)
        });
        let depth = wall - terrain.level[valley.start];
        let cause = terrain.with_walls(&valley);

        if least_free == usize::MAX {
            // A barred item that fits the gap could move into it, which has been tried.
            let slack = &mut terrain.slack[valley.clone()];
            if wall == CLIFF || least_barred <= depth || slack.iter().any(|&slack| slack < depth) {
                return Err(cause);
            }
            slack.iter_mut().for_each(|slack| *slack -= depth);
            terrain.level[valley.clone()].fill(wall);
            self.trail.push(Change::Raise {
                span: valley,
                by: depth,
                cause,
            });
            return Ok(true);
        }

        let least_gap = depth.min(least_free);
        terrain.steps += valley.len();
        for section in valley.clone() {
            let slack = terrain.slack[section];
            let freedom = match (terrain.sum(section), slack >= least_gap) {
                (0, false) => return Err(cause),
                (0, true) => continue,
                (1, false) => 0.0,
                (items, may_gape) => {
                    let options = items + usize::from(may_gape);
                    options as f32 * (slack as f32 + self.attempt.tight)
                }
            };
            if best.as_ref().is_none_or(|best| freedom < best.freedom) {
                *best = Some(Spot {
                    freedom,
                    section,
                    valley: valley.clone(),
                });
            }
        }
        Ok(false)
    }

    fn place(&mut self, spot: &Spot) -> Result<(), Cause> {
        let index = self.choose(spot);
        let terrain = &mut self.terrain;
        let (item, level) = (terrain.items[index], terrain.level[spot.section]);
        terrain.take(index);
        terrain.level[item.span()].fill(level + item.size);
        self.trail.push(Change::Place { index, level });

        let earlier = terrain.starting(0..item.end);
        terrain.steps += earlier.len();
        for (index, (status, other)) in terrain.status[earlier]
            .iter_mut()
            .zip(terrain.items)
            .enumerate()
        {
            if *status == Status::Barred
                && other.end > item.start
                && (item.start < other.start || item.end > other.end)
            {
                *status = Status::Free;
                self.trail.push(Change::Unbar { index });
            }
        }
        terrain.check_beside(item)
    }

    fn choose(
        &mut self,
        Spot {
            section, valley, ..
        }: &Spot,
    ) -> usize {
        let candidates = self.terrain.starting(valley.start..section + 1);
        self.terrain.steps += 2 * candidates.len();
        let terrain = &self.terrain;
        let fits = |&index: &usize| {
            let end = terrain.items[index].end;
            terrain.status[index] == Status::Free && end > *section && end <= valley.end
        };
        let score = |&index: &usize| {
            let item = terrain.items[index];
            let top = terrain.level[*section] + item.size;
            let fit = |meets, wall| u32::from(meets) * (1 + u32::from(top == wall));
            let left = fit(
                item.start == valley.start,
                terrain.level_before(valley.start),
            );
            let right = fit(item.end == valley.end, terrain.level_after(valley.end));
            self.attempt.scores[index] + FIT_BONUS * (left + right)
        };
        candidates
            .filter(fits)
            .max_by_key(score)
            .expect("a spot has an item")
    }

    /// Undoes the last placement that `cause` rests on, and bars it. False if there is none.
    fn retreat(&mut self, mut cause: Cause) -> bool {
        let terrain = &mut self.terrain;
        while let Some(change) = self.trail.pop() {
            terrain.steps += 10;
            match change {
                Change::Unbar { index } => terrain.status[index] = Status::Barred,
                Change::Defer { index } => terrain.put_back(index),
                Change::Raise {
                    span,
                    by,
                    cause: reason,
                } => {
                    absorb(&mut cause, &span, &reason);
                    for section in span {
                        terrain.level[section] -= by;
                        terrain.slack[section] += by;
                    }
                }
                Change::Bar {
                    index,
                    cause: reason,
                } => {
                    absorb(&mut cause, &terrain.items[index].span(), &reason);
                    terrain.status[index] = Status::Free;
                }
                Change::Place { index, level } => {
                    let item = terrain.items[index];
                    terrain.put_back(index);
                    terrain.level[item.span()].fill(level);
                    if absorb(&mut cause, &item.span(), &item.span()) {
                        self.bar_all_like(item, &cause);
                        return true;
                    }
                }
            }
        }
        false
    }

    fn bar_all_like(&mut self, item: Item, cause: &Cause) {
        let terrain = &mut self.terrain;
        let candidates = terrain.starting(item.start..item.start + 1);
        terrain.steps += candidates.len();
        for index in candidates {
            if terrain.items[index] == item && terrain.status[index] == Status::Free {
                terrain.status[index] = Status::Barred;
                self.trail.push(Change::Bar {
                    index,
                    cause: cause.clone(),
                });
            }
        }
    }

    fn offsets(&self, budget: &mut Budget) -> Vec<usize> {
        let placed = self.trail.iter().filter_map(|change| match *change {
            Change::Place { index, .. } => Some(index),
            _ => None,
        });
        let deferred = self.trail.iter().rev().filter_map(|change| match *change {
            Change::Defer { index } => Some(index),
            _ => None,
        });
        settle(
            self.attempt.items,
            placed.chain(deferred),
            self.attempt.ground,
            budget,
        )
    }
}

/// If a change to `span` touched `cause`, widens `cause` by that change's `reason`.
fn absorb(cause: &mut Cause, span: &Range<usize>, reason: &Cause) -> bool {
    let touched = span.start < cause.end && cause.start < span.end;
    if touched {
        *cause = cause.start.min(reason.start)..cause.end.max(reason.end);
    }
    touched
}
