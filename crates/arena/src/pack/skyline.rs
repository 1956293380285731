//! The state of a search: a skyline, and the items that have yet to land on it.

use std::ops::Range;

use super::problem::Item;

/// The level beyond an edge that no unplaced item crosses.
pub(super) const UNBOUNDED: usize = usize::MAX;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Status {
    Free,
    /// It has been tried here in vain, so it must lie above an item that sticks out beyond it.
    /// Anything else below it could trade places with it.
    Barred,
    Gone,
}

pub(super) struct Skyline<'a> {
    /// In the order of a [`Problem`](super::problem::Problem).
    pub items: &'a [Item],
    pub status: Vec<Status>,
    /// By section: no unplaced item can lie lower.
    pub level: Vec<usize>,
    /// By section: the bytes that may still go unused.
    pub slack: Vec<usize>,
    /// Work done and not yet charged.
    pub steps: usize,
    /// By edge: the unplaced items that live on both sides of it. Edge `s` precedes section `s`.
    crossing: Vec<u32>,
    /// By edge: the first item that starts there or later.
    first: Vec<usize>,
    sums: Vec<usize>,
}

impl<'a> Skyline<'a> {
    /// `None` if some section cannot hold its items between `ground` and `height`.
    pub fn new(items: &'a [Item], ground: &[usize], height: usize) -> Option<Self> {
        let edges = ground.len() + 1;
        let mut skyline = Self {
            items,
            status: vec![Status::Free; items.len()],
            level: ground.to_vec(),
            slack: Vec::new(),
            steps: 4 * (edges + items.len()),
            crossing: vec![0; edges],
            first: vec![0; edges],
            sums: vec![0; edges],
        };
        let mut ending = vec![0; edges];
        for item in items {
            skyline.first[item.start + 1] += 1;
            ending[item.end] += 1;
        }
        let mut ended = 0;
        for (edge, ending) in ending.into_iter().enumerate().skip(1) {
            skyline.first[edge] += skyline.first[edge - 1];
            ended += ending;
            skyline.crossing[edge] = u32::try_from(skyline.first[edge] - ended).ok()?;
        }
        skyline.sum_within(&(0..ground.len()), |item, _| item.size);
        let slack = |(&load, &level): (&usize, &usize)| match load {
            0 => Some(0),
            _ => height.checked_sub(load)?.checked_sub(level),
        };
        skyline.slack = skyline
            .sums
            .iter()
            .zip(ground)
            .map(slack)
            .collect::<Option<_>>()?;
        Some(skyline)
    }

    /// The items that start in `span`.
    pub fn starting(&self, span: Range<usize>) -> Range<usize> {
        self.first[span.start]..self.first[span.end]
    }

    /// Whether no unplaced item lives on both sides of the edge.
    pub fn is_boundary(&self, edge: usize) -> bool {
        self.crossing[edge] == 0
    }

    pub fn level_before(&self, edge: usize) -> usize {
        if self.is_boundary(edge) {
            UNBOUNDED
        } else {
            self.level[edge - 1]
        }
    }

    pub fn level_after(&self, edge: usize) -> usize {
        if self.is_boundary(edge) {
            UNBOUNDED
        } else {
            self.level[edge]
        }
    }

    /// The run of sections at one level that begins at `start`.
    pub fn level_run(&mut self, start: usize) -> Range<usize> {
        let mut end = start + 1;
        while self.level_after(end) == self.level[start] {
            end += 1;
        }
        self.steps += end - start + 4;
        start..end
    }

    /// `span` and the walls beside it: all that a conclusion about it rests on.
    pub fn with_walls(&self, span: &Range<usize>) -> Range<usize> {
        let wall = |edge| usize::from(!self.is_boundary(edge));
        span.start - wall(span.start)..span.end + wall(span.end)
    }

    pub fn take(&mut self, index: usize) {
        let item = self.items[index];
        self.status[index] = Status::Gone;
        self.crossing[item.start + 1..item.end]
            .iter_mut()
            .for_each(|count| *count -= 1);
        self.steps += item.span().len() / 2;
    }

    pub fn put_back(&mut self, index: usize) {
        let item = self.items[index];
        self.status[index] = Status::Free;
        self.crossing[item.start + 1..item.end]
            .iter_mut()
            .for_each(|count| *count += 1);
        self.steps += item.span().len() / 2;
    }

    /// Adds up `value` over the unplaced items that lie within `span`, for [`Self::sum`].
    pub fn sum_within(
        &mut self,
        span: &Range<usize>,
        mut value: impl FnMut(Item, Status) -> usize,
    ) {
        let candidates = self.starting(span.clone());
        self.steps += 2 * (candidates.len() + span.len());
        let sums = &mut self.sums;
        sums[span.start..=span.end].fill(0);
        for (&item, &status) in self.items[candidates.clone()]
            .iter()
            .zip(&self.status[candidates])
        {
            if status != Status::Gone && item.end <= span.end {
                // The differences may be negative, but their running sum is not.
                let value = value(item, status);
                sums[item.start] = sums[item.start].wrapping_add(value);
                sums[item.end] = sums[item.end].wrapping_sub(value);
            }
        }
        let mut total = 0usize;
        for sum in &mut sums[span.clone()] {
            total = total.wrapping_add(*sum);
            *sum = total;
        }
    }

    pub fn sum(&self, section: usize) -> usize {
        self.sums[section]
    }

    /// Checks the spans that an item has just walled in on its two sides.
    pub fn check_beside(&mut self, item: Item) -> Result<(), Range<usize>> {
        let top = self.level[item.start];
        let (mut edge, mut highest) = (item.start, 0);
        while self.level_before(edge) < top {
            edge -= 1;
            highest = highest.max(self.level[edge]);
            let wall = self.level_before(edge);
            if wall > highest {
                self.check_enclosed(edge..item.start, wall.min(top))?;
            }
        }
        (edge, highest) = (item.end, 0);
        while self.level_after(edge) < top {
            highest = highest.max(self.level[edge]);
            edge += 1;
            let wall = self.level_after(edge);
            if wall > highest {
                self.check_enclosed(item.end..edge, wall.min(top))?;
            }
        }
        Ok(())
    }

    /// Below its lower wall, a span holds only items that lie within it. The rest goes unused.
    fn check_enclosed(
        &mut self,
        span: Range<usize>,
        lower_wall: usize,
    ) -> Result<(), Range<usize>> {
        self.sum_within(&span, |item, _| item.size);
        let fillable =
            |section| self.level[section] + self.sum(section) + self.slack[section] >= lower_wall;
        if span.clone().all(fillable) {
            Ok(())
        } else {
            Err(self.with_walls(&span))
        }
    }
}
