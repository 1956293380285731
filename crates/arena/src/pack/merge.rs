//! Joins items that together form a rectangle.
//!
//! A packing of the joined items is a packing of the originals, and there are far fewer ways to
//! arrange them. It may also shut out every good packing, so each attempt joins other ones.

use std::collections::HashMap;

use super::{meter::EffortMeter, problem::Item, random::Random};

/// One pass's joins make the next one's possible. Later passes find next to nothing.
const PASSES: usize = 6;
const STEPS_PER_ITEM: usize = 60;

pub(super) struct Merged {
    /// In the order of a [`Problem`](super::problem::Problem).
    pub items: Vec<Item>,
    /// For each original: the item that it is part of, and its offset in there.
    places: Vec<(usize, usize)>,
}

impl Merged {
    /// Makes each possible join with a chance of `percent`.
    pub fn new(
        items: &[Item],
        percent: usize,
        random: &mut Random,
        meter: &mut EffortMeter,
    ) -> Self {
        let places = (0..items.len()).map(|index| (index, 0)).collect();
        let mut merged = Self {
            items: items.to_vec(),
            places,
        };
        let mut count_before_round = usize::MAX;
        for _ in 0..PASSES / 2 {
            if percent == 0 || merged.items.len() == count_before_round {
                break;
            }
            count_before_round = merged.items.len();
            meter.spend(STEPS_PER_ITEM * count_before_round);
            merged.stack(|| random.below(100) < percent);
            merged.chain(|| random.below(100) < percent);
        }
        merged
    }

    /// Puts items of one lifetime on top of each other.
    fn stack(&mut self, mut agree: impl FnMut() -> bool) {
        let mut joined: Vec<Item> = Vec::new();
        let places = self.items.iter().map(|&item| {
            let count = joined.len();
            match joined.last_mut() {
                Some(last) if last.span() == item.span() && agree() => {
                    last.size += item.size;
                    (count - 1, last.size - item.size)
                }
                _ => {
                    joined.push(item);
                    (count, 0)
                }
            }
        });
        let places = places.collect();
        self.replace(joined, places);
    }

    /// Lets an item take over the bytes of one of its size that has just ended.
    fn chain(&mut self, mut agree: impl FnMut() -> bool) {
        let mut joined: Vec<Item> = Vec::new();
        let mut by_end_and_size = HashMap::with_capacity(self.items.len());
        let places = self.items.iter().map(|&item| {
            let before = by_end_and_size
                .remove(&(item.start, item.size))
                .filter(|_| agree());
            let index = before.unwrap_or_else(|| {
                joined.push(item);
                joined.len() - 1
            });
            joined[index].end = item.end;
            by_end_and_size.insert((item.end, item.size), index);
            (index, 0)
        });
        let places = places.collect();
        self.replace(joined, places);
    }

    /// `places` says where each of the present items lies in `joined`.
    fn replace(&mut self, joined: Vec<Item>, places: Vec<(usize, usize)>) {
        let mut order = Vec::from_iter(0..joined.len());
        order.sort_by_key(|&index| joined[index].key());
        let mut ranks = vec![0; order.len()];
        for (rank, &index) in order.iter().enumerate() {
            ranks[index] = rank;
        }
        for (index, offset) in &mut self.places {
            *offset += places[*index].1;
            *index = ranks[places[*index].0];
        }
        self.items = order.into_iter().map(|index| joined[index]).collect();
    }

    /// The offsets of the originals, given those of the joined items.
    pub fn spread(&self, offsets: &[usize]) -> impl Iterator<Item = usize> {
        self.places
            .iter()
            .map(|&(index, offset)| offsets[index] + offset)
    }
}
