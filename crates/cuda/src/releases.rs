//! Where the compute stream stood when each of the latest buffers of rings was dropped. An upload
//! that reuses such a buffer's bytes waits for that point, and not for what was queued since.
#![allow(unsafe_code)]

use std::{ops::Range, ptr};

use ndspace_arena::Result;

use crate::{
    Address,
    driver::{Event, Stream},
    gpu::{Gpu, call, lock},
};

/// Enough for the batches of several workers. With too few, an upload only waits longer.
const KEPT: usize = 64;

pub(crate) struct Releases {
    /// The bytes of a buffer, and an event behind their last use. The newest comes first.
    latest: [(Range<u64>, Event); KEPT],
}

impl Releases {
    /// Every event starts out behind the releases that nobody noted.
    fn new(gpu: &Gpu) -> Result<Self> {
        let mut latest = [const { (0..0, ptr::null_mut()) }; KEPT];
        for (_, event) in &mut latest {
            *event = gpu.card().new_event()?;
            // SAFETY: the handles are this device's.
            unsafe { call!(gpu, cuEventRecord(*event, gpu.stream)) }?;
        }
        Ok(Self { latest })
    }

    fn add(&mut self, gpu: &Gpu, bytes: Range<u64>) -> Result<()> {
        let _current = gpu.bind()?;
        self.latest.rotate_right(1);
        self.latest[0].0 = bytes;
        // SAFETY: the handles are this device's.
        unsafe { call!(gpu, cuEventRecord(self.latest[0].1, gpu.stream)) }
    }

    /// The oldest event stands for the releases that are forgotten, since it lies behind them.
    fn behind_last_use_of(&self, bytes: Range<u64>) -> Event {
        let mut newest_first = self.latest.iter();
        let found = newest_first.find(|(old, _)| old.start < bytes.end && bytes.start < old.end);
        found.unwrap_or(&self.latest[KEPT - 1]).1
    }
}

impl Gpu {
    /// Notes that a ring's buffer is in no work that is queued from now on.
    pub(crate) fn note_release(&self, start: Address, bytes: usize) {
        if self.check_process().is_err() {
            return;
        }
        let mut releases = lock(&self.releases);
        if let Some(noted) = &mut *releases
            && noted.add(self, start.0..start.offset(bytes).0).is_err()
        {
            // The next upload starts anew, behind all that is queued.
            *releases = None;
        }
    }

    /// Holds `stream` behind the last use of these bytes of a ring. The context must be current.
    ///
    /// Releases are noted only from the first call on, so that other programs do not pay for it.
    pub(crate) fn follow_last_use(
        &self,
        stream: Stream,
        start: Address,
        bytes: usize,
    ) -> Result<()> {
        let mut releases = lock(&self.releases);
        let noted = match &mut *releases {
            Some(noted) => noted,
            none => none.insert(Releases::new(self)?),
        };
        let event = noted.behind_last_use_of(start.0..start.offset(bytes).0);
        // SAFETY: the handles are this device's.
        unsafe { call!(self, cuStreamWaitEvent(stream, event, 0)) }
    }
}
