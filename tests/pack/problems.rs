//! Seeded packing problems, for the tests and the benchmark.

use ndspace::pack::{Buffer, Packing};

/// SplitMix64.
pub struct Dice(pub u64);

impl Dice {
    /// A number in `low..high`.
    pub fn roll(&mut self, low: u64, high: u64) -> u64 {
        self.0 = self.0.wrapping_add(0x9e3779b97f4a7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58476d1ce4e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d049bb133111eb);
        low + (mixed ^ (mixed >> 31)) % (high - low)
    }

    pub fn index(&mut self, count: usize) -> usize {
        self.roll(0, count as u64) as usize
    }

    pub fn chance(&mut self, percent: u64) -> bool {
        self.roll(0, 100) < percent
    }
}

/// The height of the square that [`cut_up`] cuts.
pub const SQUARE: usize = 1024;

/// A square cut into `count` pieces, less `removed` percent of them, so it fits in [`SQUARE`].
///
/// `pinwheels` percent of the cuts make five interlocking pieces, which no straight cut parts.
pub fn cut_up(count: usize, pinwheels: u64, removed: u64, dice: &mut Dice) -> Vec<Buffer> {
    let mut pieces = vec![(0, SQUARE as u64, SQUARE as u64)];
    while pieces.len() < count {
        let area = |&index: &usize| (pieces[index].1 - pieces[index].0) * pieces[index].2;
        let index = [(); 3]
            .map(|()| dice.index(pieces.len()))
            .into_iter()
            .max_by_key(area)
            .unwrap();
        let (lower, upper, size) = pieces[index];
        if upper - lower < 3 || size < 3 {
            continue;
        }
        pieces.swap_remove(index);
        let (early, low) = (dice.roll(lower + 1, upper - 1), dice.roll(1, size - 1));
        let (late, high) = (dice.roll(early + 1, upper), dice.roll(low + 1, size));
        if dice.chance(pinwheels) {
            pieces.extend([
                (lower, late, low),
                (late, upper, high),
                (early, upper, size - high),
                (lower, early, size - low),
                (early, late, high - low),
            ]);
        } else if dice.chance(50) {
            pieces.extend([(lower, early, size), (early, upper, size)]);
        } else {
            pieces.extend([(lower, upper, low), (lower, upper, size - low)]);
        }
    }
    let kept = pieces.into_iter().filter(|_| !dice.chance(removed));
    kept.map(|(lower, upper, size)| Buffer::new(lower, upper, size as usize))
        .collect()
}

/// Unrelated lifetimes of up to `longest` within a time of `count`.
pub fn scattered(count: usize, longest: u64, dice: &mut Dice) -> Vec<Buffer> {
    let buffer = |_| {
        let lower = dice.roll(0, count as u64);
        Buffer::new(
            lower,
            lower + dice.roll(1, longest + 1),
            1 + dice.index(100),
        )
    };
    (0..count).map(buffer).collect()
}

/// Inference: each buffer lives for `length` operations.
pub fn chain(count: u64, length: u64, dice: &mut Dice) -> Vec<Buffer> {
    let buffer = |lower| Buffer::new(lower, lower + length, 1 + dice.index(1000));
    (0..count).map(buffer).collect()
}

/// A training step of about `count` buffers. Each layer saves some results for its backward pass,
/// and both passes make temporaries. Some gradients skip layers or live until the update.
pub fn training_step(count: usize, dice: &mut Dice) -> Vec<Buffer> {
    let widths = [(); 8].map(|()| 64 * (1 + dice.index(64)) * (1 << dice.index(7)));
    let mut trace = Trace::default();
    let mut layers = Vec::new();
    let mut value = trace.allocate(widths[0]);
    for _ in 0..count / 8 {
        let mut saved = Vec::new();
        for _ in 0..dice.roll(1, 5) {
            let size = widths[dice.index(8)];
            let scratch = dice
                .chance(30)
                .then(|| trace.allocate(widths[dice.index(8)]));
            let input = std::mem::replace(&mut value, trace.allocate(size));
            trace.free(scratch);
            if dice.chance(60) {
                saved.push(input)
            } else {
                trace.free([input])
            }
        }
        layers.push(saved);
    }
    let mut skipping = None;
    for mut saved in layers.into_iter().rev() {
        for _ in 0..dice.roll(0, 4) {
            trace.allocate(widths[dice.index(8)]);
        }
        while !saved.is_empty() {
            let input = saved.swap_remove(dice.index(saved.len()));
            let scratch = dice
                .chance(50)
                .then(|| trace.allocate(widths[dice.index(8)]));
            let gradient = std::mem::replace(&mut value, trace.allocate(trace.0[input].size));
            trace.free(scratch.into_iter().chain([input]));
            trace.free(if dice.chance(20) {
                skipping.replace(gradient)
            } else {
                Some(gradient)
            });
        }
    }
    trace.0
}

/// Buffers and a clock. A buffer that is never freed lives for ever.
#[derive(Default)]
struct Trace(Vec<Buffer>);

impl Trace {
    fn allocate(&mut self, size: usize) -> usize {
        self.0
            .push(Buffer::new(self.0.len() as u64, u64::MAX, size));
        self.0.len() - 1
    }

    fn free(&mut self, buffers: impl IntoIterator<Item = usize>) {
        for index in buffers {
            self.0[index].upper = self.0.len() as u64;
        }
    }
}

/// Checks everything that a packing promises, the slow and plain way.
#[track_caller]
pub fn verify(buffers: &[Buffer], packing: &Packing) {
    assert_eq!(packing.offsets().len(), buffers.len());
    let placed = buffers.iter().zip(packing.offsets().iter().copied());
    let placed =
        Vec::from_iter(placed.filter(|(buffer, _)| buffer.lower < buffer.upper && buffer.size > 0));
    let (mut height, mut floor) = (0, 0);
    for (index, &(buffer, offset)) in placed.iter().enumerate() {
        let mut alive = 0;
        for (other_index, &(other, other_offset)) in placed.iter().enumerate() {
            if (other.lower..other.upper).contains(&buffer.lower) {
                alive += other.size;
                let apart =
                    offset + buffer.size <= other_offset || other_offset + other.size <= offset;
                assert!(
                    apart || index == other_index,
                    "{buffer:?} overlaps {other:?}"
                );
            }
        }
        height = height.max(offset + buffer.size);
        floor = floor.max(alive);
    }
    assert_eq!((packing.height(), packing.floor()), (height, floor));
}
