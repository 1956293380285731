//! The bytes of the workspace, and of what the process holds beside it.

use std::{collections::HashMap, fmt};

use super::Recording;
use crate::stats::Bytes;

/// Where the memory of a training process goes, in bytes. See [`Recording::footprint`].
///
/// A part is `None` if the recording was not told of it. A buffer that several parts share counts
/// once, for the first that named it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Footprint {
    /// The workspace's block, and the most that its spills held at once.
    pub workspace: usize,
    /// The workspace's [bookkeeping](crate::Stats::bookkeeping_bytes), which is host memory.
    pub bookkeeping: usize,
    /// The model's parameters, and its state such as running statistics.
    pub parameters: Option<usize>,
    /// The parameters' gradients.
    pub gradients: Option<usize>,
    /// The optimiser's running averages.
    pub optimizer: Option<usize>,
    /// Other arrays, such as the data.
    pub other: Option<usize>,
}

impl Footprint {
    /// The sum of the parts that are known.
    pub fn total(&self) -> usize {
        let parts = self.parts().into_iter().filter_map(|(_, bytes)| bytes);
        parts.fold(0, usize::saturating_add)
    }

    pub(super) fn parts(&self) -> [(&'static str, Option<usize>); 6] {
        [
            ("Workspace", Some(self.workspace)),
            ("Bookkeeping", Some(self.bookkeeping)),
            ("Parameters", self.parameters),
            ("Gradients", self.gradients),
            ("Optimiser state", self.optimizer),
            ("Other arrays", self.other),
        ]
    }
}

/// The total, and the parts that are known.
impl fmt::Display for Footprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "total {}", Bytes(self.total()))?;
        for (part, bytes) in self.parts() {
            if let Some(bytes) = bytes {
                write!(f, ", {} {}", part.to_lowercase(), Bytes(bytes))?;
            }
        }
        Ok(())
    }
}

impl Recording {
    /// The memory of the workspace in this cycle, and of what `ndspace::Process` has
    /// added: parameters, gradients, the optimiser's state and other arrays.
    pub fn footprint(&self) -> Footprint {
        let mut changes = vec![0isize; self.live.len() + 1];
        for spill in self.buffers.iter().filter(|one| one.is_spill) {
            changes[spill.born] += spill.size as isize;
            changes[self.end_of(spill)] -= spill.size as isize;
        }
        let add = |(now, most): (isize, isize), change| (now + change, most.max(now + change));
        Footprint {
            workspace: self.stats.capacity + changes.into_iter().fold((0, 0), add).1 as usize,
            bookkeeping: self.stats.bookkeeping_bytes,
            ..self.beside
        }
    }
}

/// Tells a recording what lies beside its workspace, and every name of each parameter by its id.
pub fn describe(recording: &mut Recording, beside: Footprint, names: &HashMap<u64, Vec<String>>) {
    recording.beside = beside;
    recording.layers.name(names);
}
