//! The memory report of one step.

use std::path::Path;

use ndspace::{Process, prelude::*};

use super::flags::Flags;

/// Records the first two full steps. The first is all spills, but it may be the only one.
/// The second is steady, and replaces it.
pub struct Report<'a> {
    file: Option<&'a Path>,
    full_batch: usize,
    steps_left: u32,
}

impl<'a> Report<'a> {
    /// Rank 0 reports on its share of a batch.
    pub fn new(replica: &Replica, flags: &'a Flags, examples: usize) -> Self {
        Self {
            file: flags.report.as_deref().filter(|_| replica.rank() == 0),
            full_batch: flags.batch.min(examples).div_ceil(replica.count()),
            steps_left: 2,
        }
    }

    pub fn before_step(&self, workspace: &Workspace, rows: usize) {
        if self.due(rows).is_some() {
            workspace.record();
        }
    }

    pub fn after_step(
        &mut self,
        workspace: &Workspace,
        rows: usize,
        process: impl FnOnce() -> Process,
    ) -> Result<()> {
        let Some(file) = self.due(rows) else {
            return Ok(());
        };
        self.steps_left -= 1;
        process().describe(workspace.take_recording()?).save(file)
    }

    fn due(&self, rows: usize) -> Option<&'a Path> {
        self.file
            .filter(|_| self.steps_left > 0 && rows == self.full_batch)
    }
}
