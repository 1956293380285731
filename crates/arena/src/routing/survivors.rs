//! Predicts which allocations will outlive their cycle, from those that outlived the last.
//!
//! A small one that stays in the hole of a large temporary pushes that temporary elsewhere on the
//! next turn. Such state is better kept apart. Large state is not, since it takes turns with
//! temporaries of its own size.
#![forbid(unsafe_code)]

use std::mem;

/// More live allocations of one cycle are not followed, which keeps a free quick.
const MOST: usize = 256;
/// State is small if the cycle's largest allocation has at least this many times its size.
const SMALL: usize = 4;

#[derive(Clone, Copy)]
struct Birth {
    /// How many allocations the cycle had made before.
    number: usize,
    size: usize,
    address: usize,
}

#[derive(Default)]
pub(super) struct Survivors {
    /// Those of this cycle that are alive, in order.
    born: Vec<Birth>,
    /// The small ones that outlived the last cycle, in order.
    expected: Vec<Birth>,
    count: usize,
    largest: usize,
}

impl Survivors {
    /// Takes all the memory that it will ever need.
    pub(super) fn new() -> Self {
        Self {
            born: Vec::with_capacity(MOST),
            expected: Vec::with_capacity(MOST),
            ..Self::default()
        }
    }

    /// Whether the next allocation, which has this size, is expected to be small state.
    pub(super) fn is_next_small_state(&self, size: usize) -> bool {
        let found = (self.expected).binary_search_by_key(&self.count, |it| it.number);
        found.is_ok_and(|index| self.expected[index].size == size)
    }

    pub(super) fn note_birth(&mut self, address: usize, size: usize) {
        let number = self.count;
        (self.count, self.largest) = (number.wrapping_add(1), self.largest.max(size));
        if self.born.len() < self.born.capacity() {
            self.born.push(Birth {
                number,
                size,
                address,
            });
        }
    }

    pub(super) fn note_free(&mut self, address: usize) {
        if let Some(index) = self.born.iter().rposition(|it| it.address == address) {
            self.born.remove(index);
        }
    }

    pub(super) fn end_cycle(&mut self) {
        let largest = mem::take(&mut self.largest);
        self.born.retain(|it| it.size <= largest / SMALL);
        mem::swap(&mut self.born, &mut self.expected);
        self.born.clear();
        self.count = 0;
    }
}
