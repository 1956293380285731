//! A complete search for a packing under a given height, built from the ground up.
//!
//! It picks the most constrained section among the valleys of the skyline, and an item that can
//! lie there. If that leads nowhere, the item is barred. A valley that no item may enter is raised
//! to its lower wall. Every dead end names the sections that it rests on, so the search jumps back
//! over the choices that it made elsewhere.

use std::ops::Range;

use super::{
    meter::EffortMeter,
    problem::{Item, settle},
    skyline::{Skyline, Status, UNBOUNDED},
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
    pub most_dead_ends: u64,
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
struct BranchPoint {
    freedom: f32,
    section: usize,
    valley: Range<usize>,
}

struct Search<'a> {
    attempt: &'a Attempt<'a>,
    skyline: Skyline<'a>,
    trail: Vec<Change>,
}

impl Attempt<'_> {
    pub fn run(&self, meter: &mut EffortMeter) -> Outcome {
        let Some(skyline) = Skyline::new(self.items, self.ground, self.height) else {
            return Outcome::Impossible;
        };
        let mut search = Search {
            attempt: self,
            skyline,
            trail: Vec::new(),
        };
        let mut dead_ends = 0;
        while dead_ends <= self.most_dead_ends && !meter.is_spent() {
            let unplaced = search
                .skyline
                .status
                .iter()
                .position(|&status| status != Status::Gone);
            let Some(first) = unplaced else {
                return Outcome::Packed(search.offsets(meter));
            };
            if let Err(cause) = search.advance(first) {
                dead_ends += 1;
                if !search.retreat(cause) {
                    return Outcome::Impossible;
                }
            }
            meter.spend(std::mem::take(&mut search.skyline.steps) + first / 4 + 30);
        }
        Outcome::Undecided
    }
}

impl Search<'_> {
    /// Makes one change in the stretch between boundaries that begins with the item `first`.
    fn advance(&mut self, first: usize) -> Result<(), Cause> {
        let item = self.skyline.items[first];
        if self.skyline.is_boundary(item.end) {
            if self.skyline.status[first] == Status::Barred {
                return Err(item.span());
            }
            self.skyline.take(first);
            self.trail.push(Change::Defer { index: first });
            return Ok(());
        }
        let (mut start, mut best) = (item.start, None);
        loop {
            let span = self.skyline.level_run(start);
            start = span.end;
            let wall = self
                .skyline
                .level_before(span.start)
                .min(self.skyline.level_after(span.end));
            if wall > self.skyline.level[span.start] && self.survey(span, wall, &mut best)? {
                return Ok(());
            }
            if self.skyline.is_boundary(start) {
                break;
            }
        }
        self.place(&best.expect("the lowest valley was raised or has a point"))
    }

    /// Offers the spots of a valley to `best`, or raises it and returns true.
    fn survey(
        &mut self,
        valley: Range<usize>,
        wall: usize,
        best: &mut Option<BranchPoint>,
    ) -> Result<bool, Cause> {
        let skyline = &mut self.skyline;
        let (mut least_free, mut least_barred) = (usize::MAX, usize::MAX);
        skyline.sum_within(&valley, |item, status| {
            let free = status == Status::Free;
            let least = if free {
                &mut least_free
            } else {
                &mut least_barred
            };
            *least = item.size.min(*least);
            usize::from(free)
        });
        let depth = wall - skyline.level[valley.start];
        let cause = skyline.with_walls(&valley);

        if least_free == usize::MAX {
            // A barred item that fits the gap could move into it, which has been tried.
            let slack = &mut skyline.slack[valley.clone()];
            if wall == UNBOUNDED
                || least_barred <= depth
                || slack.iter().any(|&slack| slack < depth)
            {
                return Err(cause);
            }
            slack.iter_mut().for_each(|slack| *slack -= depth);
            skyline.level[valley.clone()].fill(wall);
            self.trail.push(Change::Raise {
                span: valley,
                by: depth,
                cause,
            });
            return Ok(true);
        }

        let least_gap = depth.min(least_free);
        skyline.steps += valley.len();
        for section in valley.clone() {
            let slack = skyline.slack[section];
            let freedom = match (skyline.sum(section), slack >= least_gap) {
                (0, false) => return Err(cause),
                (0, true) => continue,
                (1, false) => 0.0,
                (items, may_gape) => {
                    let options = items + usize::from(may_gape);
                    options as f32 * (slack as f32 + self.attempt.tight)
                }
            };
            if best.as_ref().is_none_or(|best| freedom < best.freedom) {
                *best = Some(BranchPoint {
                    freedom,
                    section,
                    valley: valley.clone(),
                });
            }
        }
        Ok(false)
    }

    fn place(&mut self, point: &BranchPoint) -> Result<(), Cause> {
        let index = self.choose(point);
        let skyline = &mut self.skyline;
        let (item, level) = (skyline.items[index], skyline.level[point.section]);
        skyline.take(index);
        skyline.level[item.span()].fill(level + item.size);
        self.trail.push(Change::Place { index, level });

        let earlier = skyline.starting(0..item.end);
        skyline.steps += earlier.len();
        for (index, (status, other)) in skyline.status[earlier]
            .iter_mut()
            .zip(skyline.items)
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
        skyline.check_beside(item)
    }

    fn choose(
        &mut self,
        BranchPoint {
            section, valley, ..
        }: &BranchPoint,
    ) -> usize {
        let candidates = self.skyline.starting(valley.start..section + 1);
        self.skyline.steps += 2 * candidates.len();
        let skyline = &self.skyline;
        let fits = |&index: &usize| {
            let end = skyline.items[index].end;
            skyline.status[index] == Status::Free && end > *section && end <= valley.end
        };
        let score = |&index: &usize| {
            let item = skyline.items[index];
            let top = skyline.level[*section] + item.size;
            let fit = |meets, wall| u32::from(meets) * (1 + u32::from(top == wall));
            let left = fit(
                item.start == valley.start,
                skyline.level_before(valley.start),
            );
            let right = fit(item.end == valley.end, skyline.level_after(valley.end));
            self.attempt.scores[index] + FIT_BONUS * (left + right)
        };
        candidates
            .filter(fits)
            .max_by_key(score)
            .expect("a point has an item")
    }

    /// Undoes the last placement that `cause` rests on, and bars it. False if there is none.
    fn retreat(&mut self, mut cause: Cause) -> bool {
        let skyline = &mut self.skyline;
        while let Some(change) = self.trail.pop() {
            skyline.steps += 10;
            match change {
                Change::Unbar { index } => skyline.status[index] = Status::Barred,
                Change::Defer { index } => skyline.put_back(index),
                Change::Raise {
                    span,
                    by,
                    cause: reason,
                } => {
                    absorb(&mut cause, &span, &reason);
                    for section in span {
                        skyline.level[section] -= by;
                        skyline.slack[section] += by;
                    }
                }
                Change::Bar {
                    index,
                    cause: reason,
                } => {
                    absorb(&mut cause, &skyline.items[index].span(), &reason);
                    skyline.status[index] = Status::Free;
                }
                Change::Place { index, level } => {
                    let item = skyline.items[index];
                    skyline.put_back(index);
                    skyline.level[item.span()].fill(level);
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
        let skyline = &mut self.skyline;
        let candidates = skyline.starting(item.start..item.start + 1);
        skyline.steps += candidates.len();
        for index in candidates {
            if skyline.items[index] == item && skyline.status[index] == Status::Free {
                skyline.status[index] = Status::Barred;
                self.trail.push(Change::Bar {
                    index,
                    cause: cause.clone(),
                });
            }
        }
    }

    fn offsets(&self, meter: &mut EffortMeter) -> Vec<usize> {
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
            meter,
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
