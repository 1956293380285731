//! Gives offsets to buffers whose lifetimes are known, in as little memory as it can find.
//!
//! ```
//! # use ndspace_arena as ndspace;
//! use ndspace::pack::{Buffer, Effort, pack};
//!
//! let buffers = [Buffer::new(0, 2, 64), Buffer::new(1, 3, 128), Buffer::new(2, 4, 64)];
//! let packing = pack(&buffers, Effort::default())?;
//! assert_eq!((packing.height(), packing.floor()), (192, 192));
//! assert_eq!(packing.offsets()[0], packing.offsets()[2]);
//! # Ok::<(), ndspace_arena::Error>(())
//! ```
//!
//! # How it works
//!
//! The problem is NP-hard. Grounded packings, bounds for each section of time, dominance and splitting at
//! gaps in time are ideas from MiniMalloc (M. Moffitt, ASPLOS 2023).
//!
//! 1. **Split.** A buffer that outlives everything it meets goes to the bottom, and the rest falls apart
//!    at gaps in time. Purely nested lifetimes need nothing more.
//! 2. **Greedy passes** fill the lowest stretch of the skyline, by length, by time, and by two blends of
//!    length and size.
//! 3. **Short searches** then try for lower heights, in whichever part reaches highest. Half of the work
//!    goes to restarts from nothing. The other half goes to repairs, which lift out what lies around a
//!    peak and pack it again.
//!
//! A search builds from the ground up, and branches where a valley of the skyline has the least slack
//! and the fewest buffers that fit. It backs out when the buffers that are left cannot fill a valley
//! without wasting more than the slack allows, and jumps over the choices that had no part in that.
//! Most searches first merge buffers that form a rectangle, which makes hard problems far smaller.
//! The others are complete, so they can prove a height impossible.

mod greedy;
mod improve;
mod merge;
mod meter;
mod patch;
mod problem;
mod random;
mod search;
mod skyline;
#[cfg(test)]
mod tests;
mod unplaced;

use std::{collections::BinaryHeap, time::Duration};

use self::{improve::Improver, meter::EffortMeter, problem::Problem};
use crate::{Error, ErrorKind, Result};

/// `size` bytes that are needed from time `lower` until just before `upper`.
///
/// Only the order of the times matters, so any clock or counter will do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Buffer {
    /// The first moment of its life.
    pub lower: u64,
    /// The first moment after its life.
    pub upper: u64,
    /// Its size, in bytes or any other unit.
    pub size: usize,
}

impl Buffer {
    /// A buffer that lives over `lower..upper`.
    pub const fn new(lower: u64, upper: u64, size: usize) -> Self {
        Self { lower, upper, size }
    }
}

/// How long [`pack`] may search. It stops sooner when no lower packing can exist.
///
/// One greedy pass is always made, so even no effort gives a valid packing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Effort {
    /// A count of elementary steps, which gives the same offsets on every run and machine.
    Steps(u64),
    /// Time by the clock. The offsets then depend on the speed of the machine.
    Time(Duration),
}

impl Effort {
    /// The share of each of a few searches.
    pub(crate) fn divided(self, searches: usize) -> Self {
        let searches = searches.max(1) as u32;
        match self {
            Self::Steps(steps) => Self::Steps(steps / u64::from(searches)),
            Self::Time(time) => Self::Time(time / searches),
        }
    }
}

impl Default for Effort {
    /// 50 million steps, which take about a tenth of a second in a release build.
    fn default() -> Self {
        Self::Steps(50_000_000)
    }
}

/// Offsets at which no two buffers that are alive together overlap.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Packing {
    offsets: Vec<usize>,
    height: usize,
    floor: usize,
}

impl Packing {
    /// The offset of each buffer, in the order given.
    ///
    /// Each is a sum of sizes, so an alignment that all sizes share holds for the offsets too.
    pub fn offsets(&self) -> &[usize] {
        &self.offsets
    }

    /// The memory that this packing needs: its greatest offset plus size.
    pub fn height(&self) -> usize {
        self.height
    }

    /// The most memory alive at once. No packing is lower, and some problems cannot reach it.
    pub fn floor(&self) -> usize {
        self.floor
    }
}

/// Packs `buffers` as low as `effort` allows.
///
/// A buffer with no size or an empty lifetime takes no room and gets offset 0.
///
/// # Errors
///
/// If a buffer ends before it begins, or if the sizes add up to more than `usize::MAX`.
pub fn pack(buffers: &[Buffer], effort: Effort) -> Result<Packing> {
    let mut meter = EffortMeter::new(effort);
    check(buffers)?;
    // In units of the sizes' common divisor, every height that is tried can be a sum of sizes.
    let unit = buffers.iter().map(|buffer| buffer.size).fold(0, gcd).max(1);
    let in_units = |buffer: &Buffer| Buffer {
        size: buffer.size / unit,
        ..*buffer
    };
    let problem = Problem::new(buffers.iter().map(in_units).enumerate());

    let mut offsets = vec![0; buffers.len()];
    let parts = problem.split(&mut offsets).into_iter();
    let mut parts =
        Vec::from_iter(parts.map(|part| (part.base, Improver::new(part.problem, &mut meter))));
    let height = lower(&mut parts, problem.floor(), &mut meter);
    for (base, part) in &parts {
        part.offsets()
            .for_each(|(id, offset)| offsets[id] = base + offset);
    }
    offsets.iter_mut().for_each(|offset| *offset *= unit);
    Ok(Packing {
        offsets,
        height: height * unit,
        floor: problem.floor() * unit,
    })
}

/// No offset or height exceeds the sum of the sizes, so this rules out every later overflow.
fn check(buffers: &[Buffer]) -> Result<()> {
    let mut total = 0usize;
    for (index, Buffer { lower, upper, size }) in buffers.iter().enumerate() {
        if upper < lower {
            let message = format!("buffer {index} ends at {upper}, before it begins at {lower}");
            return Err(Error::new(ErrorKind::Argument, message));
        }
        total = total.checked_add(*size).ok_or_else(|| {
            let message = format!("the sizes of buffers 0 to {index} overflow; use a larger unit");
            Error::new(ErrorKind::OutOfMemory, message)
        })?;
    }
    Ok(())
}

/// Works on whichever part reaches highest above its base, and returns the height in the end.
fn lower(parts: &mut [(usize, Improver)], floor: usize, meter: &mut EffortMeter) -> usize {
    let tops = parts.iter().map(|(base, part)| base + part.height());
    let mut tops = BinaryHeap::from_iter(tops.zip(0usize..));
    let mut goal = floor;
    while let Some(mut highest) = tops.peek_mut() {
        let (top, index) = *highest;
        if top <= goal || meter.is_spent() {
            return top.max(floor);
        }
        let (base, part) = &mut parts[index];
        goal = *base + part.attempt(goal - *base, meter);
        highest.0 = *base + part.height();
    }
    floor
}

fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}
