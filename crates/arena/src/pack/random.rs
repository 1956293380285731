//! Choices that vary between attempts, and are the same on every run and machine.

use super::problem::Item;

/// A linear congruential generator with Knuth's constants.
#[derive(Default)]
pub(super) struct Random(u64);

impl Random {
    /// A number in `0..limit`.
    pub fn below(&mut self, limit: usize) -> usize {
        self.0 = self
            .0
            .wrapping_mul(6364136223846793005)
            .wrapping_add(1442695040888963407);
        ((u128::from(self.0) * limit as u128) >> 64) as usize
    }

    /// Scores that favour long and large items, in a random blend and with random noise.
    pub fn scores(&mut self, items: &[Item]) -> Vec<u32> {
        let (size_percent, noise) = (20 + self.below(61) as u32, self.below(1000));
        let score = |item: &Item| score(item, size_percent) + self.below(noise + 1) as u32;
        items.iter().map(score).collect()
    }
}

/// A blend of the logarithms of an item's size and length, at 256 to a doubling.
pub(super) fn score(item: &Item, size_percent: u32) -> u32 {
    // A float's bits are close to its logarithm, and unlike `log2` they are the same everywhere.
    let log = |value: usize| (value as f32).to_bits() >> 15;
    (size_percent * log(item.size) + (100 - size_percent) * log(item.span().len())) / 100
}
