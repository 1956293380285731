//! The counters that no steady cycle changes, and the resetting of peaks.

use super::Arena;
use crate::{Error, ErrorKind, Stats, Workspace};

impl Arena {
    /// Counts a request that has failed, unless the memory itself was at fault.
    #[cold]
    pub(crate) fn note_failure(&self, error: &Error) {
        match error.kind() {
            ErrorKind::WorkspaceFull => self.count(|stats| stats.refusals += 1),
            ErrorKind::Timeout => self.count(|stats| stats.timeouts += 1),
            _ => {}
        }
    }

    pub(super) fn note_wait(&self) {
        self.count(|stats| stats.waits += 1);
    }

    pub(crate) fn note_resize(&self) {
        self.count(|stats| stats.resizes += 1);
    }

    fn count(&self, change: impl FnOnce(&mut Stats)) {
        let stats = &mut self.ledger.borrow_mut().stats;
        change(stats);
        self.blocks.counters.publish_incidents(stats);
    }

    pub(super) fn reset_peaks(&self) {
        self.collect_mail();
        self.release_parked();
        let mut ledger = self.ledger.borrow_mut();
        let stats = &mut ledger.stats;
        stats.peak_live_bytes = stats.live_bytes;
        (stats.required_bytes, stats.cycle_bytes) = (0, 0);
        drop(ledger);
        self.reset_routed_peaks();
        self.publish();
    }
}

impl Workspace {
    /// Starts the peaks in [`stats`](Self::stats) anew, to measure the cycles from here on.
    ///
    /// `peak_live_bytes` falls to the bytes alive now, and `required_bytes` and `cycle_bytes` to
    /// those of the open cycle, or to zero. The block and what was learned stay as they are.
    pub fn reset_peaks(&self) {
        self.0.reset_peaks();
    }
}
