//! The loops and expressions that are the same, to the letter, for ndspace and its Rust peers.

use std::hint::black_box;
use std::time::Duration;

use crate::job::time;

/// The time to replace the oldest of `live` buffers `steps` times.
pub fn churn<T, E>(
    steps: u64,
    live: usize,
    mut allocate: impl FnMut() -> Result<T, E>,
) -> Result<Duration, E> {
    let first = (0..live).map(|_| allocate().map(Some));
    let (mut held, mut oldest) = (first.collect::<Result<Vec<_>, E>>()?, 0);
    time(steps, || {
        held[oldest] = None;
        black_box(held[oldest].insert(allocate()?));
        oldest = if oldest + 1 < live { oldest + 1 } else { 0 };
        Ok(())
    })
}

/// 64 element-wise ops on two borrowed arrays. With `in_place`, each op consumes the result of the
/// last, which lets a library write over it.
macro_rules! chain {
    ($a:expr, $b:expr, $in_place:expr) => {{
        let (a, b) = ($a, $b);
        let mut x = a * 0.9;
        for _ in 0..31 {
            x = if $in_place { x + b } else { &x + b };
            x = if $in_place { x * 0.9 } else { &x * 0.9 };
        }
        if $in_place { x + b } else { &x + b }
    }};
}
pub(crate) use chain;

/// The operands of the element-wise work.
pub fn operands(len: usize) -> [Vec<f32>; 2] {
    [13, 29].map(|period| (0..len).map(|n| (n % period) as f32).collect())
}

/// A sum that depends on each value's place.
pub fn checksum(values: &[f32]) -> f64 {
    let weights = (1..=7).cycle().map(f64::from);
    weights.zip(values).map(|(w, &x)| w * f64::from(x)).sum()
}
