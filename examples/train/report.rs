//! The memory report of one step.

use std::path::Path;

use ndspace::prelude::*;

/// Records the first two full steps. The first is all spills, but it shows at once whether the file
/// can be written, and it may be the only one. The second is steady, and replaces it.
pub struct Report<'a> {
    file: Option<&'a Path>,
    full_batch: usize,
    steps_left: u32,
}

impl<'a> Report<'a> {
    pub fn new(file: Option<&'a Path>, full_batch: usize) -> Self {
        Self {
            file,
            full_batch,
            steps_left: 2,
        }
    }

    pub fn before_step(&self, workspace: &Workspace, rows: usize) {
        if self.due(rows).is_some() {
            workspace.record();
        }
    }

    pub fn after_step(&mut self, workspace: &Workspace, rows: usize) -> Result<()> {
        let Some(file) = self.due(rows) else {
            return Ok(());
        };
        self.steps_left -= 1;
        workspace.take_recording()?.save(file)
    }

    fn due(&self, rows: usize) -> Option<&'a Path> {
        self.file
            .filter(|_| self.steps_left > 0 && rows == self.full_batch)
    }
}
