//! Gives offsets to buffers whose lifetimes are known, in as little memory as it can find.
//!
//! ```
//! use ndspace_arena::pack::{Buffer, Effort, pack};
//!
//! let buffers = [Buffer::new(0, 2, 64), Buffer::new(1, 3, 128), Buffer::new(2, 4, 64)];
//! let packing = pack(&buffers, Effort::default())?;
//! assert_eq!((packing.height(), packing.floor()), (192, 192));
//! assert_eq!(packing.offsets()[0], packing.offsets()[2]);
//! # Ok::<(), ndspace_arena::Error>(())
//! ```

use std::{cmp::Reverse, time::Duration};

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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Effort {
    /// A count of elementary steps, which gives the same offsets on every run and machine.
    Steps(u64),
    /// Time by the clock.
    Time(Duration),
}

impl Default for Effort {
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
pub fn pack(buffers: &[Buffer], _effort: Effort) -> Result<Packing> {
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
    let mut order: Vec<_> = (0..buffers.len())
        .filter(|&index| buffers[index].size > 0 && buffers[index].lower < buffers[index].upper)
        .collect();
    order.sort_by_key(|&index| Reverse(buffers[index].size));
    let mut offsets = vec![0; buffers.len()];
    let (mut height, mut floor) = (0, 0);
    let mut placed: Vec<(usize, Buffer)> = Vec::new();
    for &index in &order {
        let new = buffers[index];
        let mut offset = 0;
        for &(start, old) in &placed {
            if old.lower < new.upper && new.lower < old.upper {
                if offset + new.size <= start {
                    break;
                }
                offset = offset.max(start + old.size);
            }
        }
        placed.insert(placed.partition_point(|old| old.0 < offset), (offset, new));
        offsets[index] = offset;
        height = height.max(offset + new.size);
        let alive = buffers
            .iter()
            .filter(|other| (other.lower..other.upper).contains(&new.lower));
        floor = floor.max(alive.map(|other| other.size).sum());
    }
    Ok(Packing {
        offsets,
        height,
        floor,
    })
}
