//! Work that can be repeated and timed.

use std::time::{Duration, Instant};

pub type Outcome<T> = Result<T, Box<dyn std::error::Error>>;

/// The time of some steps, and the number on which all libraries must agree after them.
pub type Block = (Duration, f64);

pub trait Job {
    fn run(&mut self, steps: u64) -> Outcome<Block>;

    /// Byte counts of a step, which depend on the library.
    fn memory(&mut self) -> Outcome<Vec<usize>> {
        Ok(Vec::new())
    }
}

impl<F: FnMut(u64) -> Outcome<Block>> Job for F {
    fn run(&mut self, steps: u64) -> Outcome<Block> {
        self(steps)
    }
}

pub fn boxed(run: impl FnMut(u64) -> Outcome<Block> + 'static) -> Outcome<Box<dyn Job>> {
    Ok(Box::new(run))
}

/// The time of `steps` calls. Each result is dropped before the next call.
pub fn time<T, E>(steps: u64, mut step: impl FnMut() -> Result<T, E>) -> Result<Duration, E> {
    let begun = Instant::now();
    for _ in 0..steps {
        std::hint::black_box(&step()?);
    }
    Ok(begun.elapsed())
}
