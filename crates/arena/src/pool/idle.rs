//! The workspaces that a pool keeps for later requests.

use std::collections::VecDeque;
use std::ops::RangeInclusive;

use crate::arena::MovableWorkspace;

/// Each has its size, and the one that has been idle longest comes first.
#[derive(Default)]
pub(super) struct IdleWorkspaces(VecDeque<(usize, MovableWorkspace)>);

impl IdleWorkspaces {
    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn push(&mut self, bytes: usize, workspace: MovableWorkspace) {
        self.0.push_back((bytes, workspace));
    }

    /// The smallest one of these sizes, and of those the one that was used last.
    pub(super) fn take(
        &mut self,
        sizes: RangeInclusive<usize>,
    ) -> Option<(usize, MovableWorkspace)> {
        let newest_first = self.0.iter().map(|&(bytes, _)| bytes).enumerate().rev();
        let mut fitting = newest_first.filter(|(_, bytes)| sizes.contains(bytes));
        let exact = fitting.clone().find(|(_, bytes)| bytes == sizes.start());
        let (index, _) = exact.or_else(|| fitting.by_ref().min_by_key(|&(_, bytes)| bytes))?;
        self.0.remove(index)
    }

    /// Frees the one that has been idle longest, and gives its size.
    pub(super) fn free_oldest(&mut self) -> Option<usize> {
        self.0.pop_front().map(|(bytes, _)| bytes)
    }

    /// Frees all, and gives their size.
    pub(super) fn free_all(self) -> usize {
        self.0.into_iter().map(|(bytes, _)| bytes).sum()
    }
}
