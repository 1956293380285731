//! Turns a recorded cycle into a plan, and checks the result.
//!
//! Replay cannot tell two cycles apart while they do the same, so a cycle inherits the offsets of
//! the beginning that it shares with an earlier plan. The rest is laid out around those.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Instant;

use super::{Event, Plan, height};
use crate::pack::{Buffer, Effort, pack};
use crate::placer::Placer;
use crate::table;

/// The packer's steps for each buffer, so that a short cycle is never held up for long.
const STEPS_PER_BUFFER: u64 = 200_000;
const MOST_STEPS: u64 = 50_000_000;
/// A fit around inherited buffers takes quadratic time, so a longer cycle gets fewer, or none.
const FITTING_STEPS: u64 = 20_000_000;
const MOST_FITS: u64 = 500;

/// The events of a cycle, and the lifetimes that they give.
#[derive(Clone, PartialEq)]
pub(super) struct Cycle {
    events: Vec<Event>,
    /// Times are positions in `events`. What was never freed lives to the end.
    lives: Vec<Buffer>,
    floor: usize,
}

impl Cycle {
    pub(super) fn new(events: &[Event]) -> Self {
        let (mut lives, mut alive, mut floor) = (Vec::new(), 0, 0);
        for (time, &event) in (0..).zip(events) {
            match event {
                Event::Take(size) => {
                    lives.push(Buffer::new(time, events.len() as u64, size));
                    alive += size;
                    floor = alive.max(floor);
                }
                Event::Free(number) => {
                    lives[number].upper = time;
                    alive -= lives[number].size;
                }
            }
        }
        Self {
            events: events.to_vec(),
            lives,
            floor,
        }
    }

    #[inline]
    pub(super) fn event(&self, time: usize) -> Option<Event> {
        self.events.get(time).copied()
    }

    pub(super) fn events(&self) -> &[Event] {
        &self.events
    }

    pub(super) fn buffers(&self) -> usize {
        self.lives.len()
    }

    pub(super) fn table_bytes(&self) -> usize {
        table::bytes(&self.events) + table::bytes(&self.lives)
    }

    /// The most bytes alive at once.
    pub(super) fn floor(&self) -> usize {
        self.floor
    }

    /// The most bytes alive at once in the first `time` events.
    pub(super) fn peak_until(&self, time: usize) -> usize {
        if time == self.events.len() {
            return self.floor;
        }
        let (mut alive, mut peak) = (0, 0);
        for &event in &self.events[..time] {
            match event {
                Event::Take(size) => alive += size,
                Event::Free(number) => alive -= self.lives[number].size,
            }
            peak = alive.max(peak);
        }
        peak
    }

    /// Whether a plan for this cycle would serve all of `other`.
    pub(super) fn admits(&self, other: &Self) -> bool {
        let mut pairs = self.events.iter().zip(&other.events);
        other.events.len() <= self.events.len() && pairs.all(|(own, &other)| own.admits(other))
    }

    /// The lowest plan found that goes with the `earlier` ones. It is never higher than the online
    /// placer's, and the search stops at one that needs no larger block than they do.
    pub(super) fn lay_out(
        self,
        earlier: &[Plan],
        alignment: usize,
        effort: Option<Effort>,
    ) -> Option<Plan> {
        let shared = earlier.iter().map(|plan| self.shared_with(plan));
        let inherited = shared.max_by_key(|offsets| offsets.len()).unwrap_or(&[]);
        let goal = height(earlier).max(self.floor);
        let mut best: Option<(usize, Vec<usize>)> = None;
        let mut is_settled_by = |offsets: Option<Vec<usize>>| {
            let checked = offsets.and_then(|new| Some((self.check(&new, alignment)?, new)));
            best = best.take().into_iter().chain(checked).min();
            best.as_ref().is_some_and(|&(height, _)| height <= goal)
        };
        // With the same offsets, replay can follow both plans for a cycle of a size between them.
        let covers = |plan: &&Plan| plan.cycle.admits(&self) && plan.offsets.starts_with(inherited);
        let covered = earlier.iter().find(covers);
        let covered = covered.map(|plan| plan.offsets[..self.lives.len()].to_vec());
        if !is_settled_by(covered) && !is_settled_by(self.place_online(inherited)) {
            let searches = if inherited.is_empty() { 1 } else { 2 };
            let effort = effort.map(|effort| effort.divided(searches));
            let is_settled = is_settled_by(self.pack_above(inherited, effort));
            if !is_settled && !inherited.is_empty() {
                self.refits(inherited, goal, effort)
                    .any(|offsets| is_settled_by(Some(offsets)));
            }
        }
        let (height, offsets) = best?;
        Some(Plan {
            cycle: self,
            offsets,
            height,
        })
    }

    /// The plan's offsets for the buffers taken before the two cycles first differ.
    fn shared_with<'p>(&self, plan: &'p Plan) -> &'p [usize] {
        let pairs = self.events.iter().zip(&plan.cycle.events);
        let fork = pairs.take_while(|(own, other)| own == other).count() as u64;
        &plan.offsets[..self.lives.partition_point(|life| life.lower < fork)]
    }

    /// The offset and number of each inherited buffer that lives to meet a new one, lowest first.
    fn obstacles(&self, inherited: &[usize]) -> Vec<(usize, usize)> {
        let first_new = self.lives.get(inherited.len());
        let is_met =
            |number: usize| first_new.is_some_and(|new| self.lives[number].upper > new.lower);
        let mut obstacles: Vec<_> = inherited.iter().copied().zip(0..).collect();
        obstacles.retain(|&(_, number)| is_met(number));
        obstacles.sort_unstable();
        obstacles
    }

    fn place_online(&self, inherited: &[usize]) -> Option<Vec<usize>> {
        let (mut placer, mut offsets) = (Placer::new(), inherited.to_vec());
        let Some(first_new) = self.lives.get(inherited.len()) else {
            return Some(offsets);
        };
        let mut ranges = vec![None; self.lives.len()];
        for (offset, number) in self.obstacles(inherited) {
            ranges[number] = Some(placer.place_above_all(offset, self.lives[number].size));
        }
        for &event in &self.events[first_new.lower as usize..] {
            match event {
                Event::Take(size) => {
                    let range = placer.place(size, usize::MAX)?;
                    ranges[offsets.len()] = Some(range);
                    offsets.push(placer.offset(range));
                }
                Event::Free(number) => placer.release(ranges[number]?),
            }
        }
        Some(offsets)
    }

    fn pack_above(&self, inherited: &[usize], effort: Option<Effort>) -> Option<Vec<usize>> {
        let highest = self.obstacles(inherited).pop();
        let base = highest.map_or(0, |(offset, number)| offset + self.lives[number].size);
        let rest = &self.lives[inherited.len()..];
        let steps = (STEPS_PER_BUFFER * rest.len() as u64).min(MOST_STEPS);
        let packing = pack(rest, effort.unwrap_or(Effort::Steps(steps))).ok()?;
        let lifted = packing.offsets().iter().map(|own| own.checked_add(base));
        inherited.iter().copied().map(Some).chain(lifted).collect()
    }

    /// Fits the largest buffers first. Each further try moves up those that ended above `goal`.
    fn refits(
        &self,
        inherited: &[usize],
        goal: usize,
        effort: Option<Effort>,
    ) -> impl Iterator<Item = Vec<usize>> {
        let mut order: Vec<_> = (inherited.len()..self.lives.len()).collect();
        order.sort_by_key(|&number| Reverse(self.lives[number].size));
        let steps = order.len() as u64 * self.lives.len() as u64;
        let (most_steps, most_time) = match effort {
            None => (FITTING_STEPS, None),
            Some(Effort::Steps(steps)) => (steps, None),
            Some(Effort::Time(time)) => (FITTING_STEPS, Some((Instant::now(), time))),
        };
        let tries = (most_steps / steps.max(1)).min(MOST_FITS) as usize;
        let has_time =
            move |_: &usize| most_time.is_none_or(|(start, time)| start.elapsed() < time);
        (0..tries).take_while(has_time).map_while(move |turn| {
            let offsets = self.fit_around(inherited, &order)?;
            for place in 0..order.len() {
                let number = order[place];
                if offsets[number] + self.lives[number].size > goal {
                    // The distance varies, so that the orders do not repeat.
                    order[place * (turn % 7) / 7..=place].rotate_right(1);
                }
            }
            Some(offsets)
        })
    }

    /// Gives each buffer in `order` the lowest offset that is free throughout its life.
    fn fit_around(&self, inherited: &[usize], order: &[usize]) -> Option<Vec<usize>> {
        let mut placed = self.obstacles(inherited);
        let mut offsets = inherited.to_vec();
        offsets.resize(self.lives.len(), 0);
        for &number in order {
            let (new, mut offset) = (self.lives[number], 0usize);
            for &(start, old) in &placed {
                let old = self.lives[old];
                if offset.checked_add(new.size)? <= start {
                    break;
                } else if old.lower < new.upper && new.lower < old.upper {
                    offset = offset.max(start + old.size);
                }
            }
            offset.checked_add(new.size)?;
            let place = placed.partition_point(|&(start, _)| start < offset);
            placed.insert(place, (offset, number));
            offsets[number] = offset;
        }
        Some(offsets)
    }

    /// The height of `offsets`, if all are aligned and no two live buffers overlap. Memory safety
    /// rests on this check, and not on whatever found the offsets.
    fn check(&self, offsets: &[usize], alignment: usize) -> Option<usize> {
        let (mut ends, mut height) = (BTreeMap::new(), 0);
        let mut unborn = offsets.iter().copied();
        for &event in &self.events {
            match event {
                Event::Take(size) => {
                    let start = unborn.next().filter(|start| start % alignment == 0)?;
                    let end = start.checked_add(size)?;
                    let below = ends.range(..end).next_back();
                    if below.is_some_and(|(_, &its_end)| its_end > start) {
                        return None;
                    }
                    ends.insert(start, end);
                    height = end.max(height);
                }
                Event::Free(number) => drop(ends.remove(&offsets[number])),
            }
        }
        Some(height)
    }
}

#[cfg(test)]
mod tests {
    use super::Cycle;
    use super::Event::{Free, Take};

    #[test]
    fn a_wrong_packing_is_no_plan() {
        let cycle = Cycle::new(&[Take(128), Take(64), Free(0), Take(128)]);
        assert_eq!(cycle.check(&[0, 128, 0], 64), Some(192));
        let wrong: [&[usize]; 6] = [
            &[0, 64, 128],
            &[0, 128, 64],
            &[64, 64, 128],
            &[0, 160, 0],
            &[0, 128],
            &[0, 128, usize::MAX - 63],
        ];
        for offsets in wrong {
            assert_eq!(cycle.check(offsets, 64), None, "{offsets:?}");
        }
    }
}
