//! Feeds a cycle to a recorder.
//!
//! While one is at work, requests take the general path and their tickets are marked. So the usual
//! allocation and release never look for it.

use std::mem;
use std::ptr::NonNull;

use super::Arena;
use crate::buffers::header::Header;
use crate::config::Kind;
use crate::events::Name;
use crate::placement::ledger::{Grant, Ledger};
use crate::raw::Request;
use crate::recording::{Recorder, Recording, Setting};
use crate::{Error, ErrorKind, Result};

#[derive(Default)]
pub(super) struct Watch {
    is_next_wanted: bool,
    recorder: Option<Box<Recorder>>,
    finished: Option<Box<Recording>>,
}

impl Arena {
    pub(crate) fn record_next_cycle(&self) {
        self.watch.borrow_mut().is_next_wanted = true;
        self.is_watched.set(true);
    }

    pub(crate) fn take_recording(&self) -> Result<Recording> {
        let mut watch = self.watch.borrow_mut();
        if let Some(recording) = watch.finished.take() {
            return Ok(*recording);
        }
        let remedy = match (&watch.recorder, watch.is_next_wanted) {
            (Some(_), _) => "the recorded cycle is still open; close its scopes first",
            (None, true) => "no cycle has begun since `record`; run one first",
            (None, false) => "call `record` before a cycle",
        };
        let message = format!("{} has no recording: {remedy}", Name(self.id()));
        Err(Error::new(ErrorKind::Argument, message))
    }

    #[cold]
    pub(super) fn begin_watching(&self, ledger: &Ledger) {
        let mut watch = self.watch.borrow_mut();
        if !mem::take(&mut watch.is_next_wanted) {
            return;
        }
        let setting = Setting {
            id: self.id().map(str::to_owned),
            memory: self.board.entry().memory,
            is_host: self.config.memory == crate::Memory::host(),
            alignment: self.alignment,
            kind: self.kind,
            is_planned: ledger.planner.is_some(),
        };
        watch.recorder = Some(Box::new(Recorder::new(setting, ledger.stats)));
        self.is_plain.set(false);
    }

    #[cold]
    pub(super) fn end_watching(&self, ledger: &Ledger) {
        let mut watch = self.watch.borrow_mut();
        if let Some(recorder) = watch.recorder.take() {
            watch.finished = Some(Box::new(recorder.finish(ledger.stats)));
        }
        self.is_watched.set(watch.is_next_wanted);
        self.is_plain.set(self.kind == Kind::Scoped);
    }

    #[cold]
    pub(super) fn make_watched_header(
        &self,
        request: &Request<'_>,
        mut grant: Grant,
    ) -> Result<NonNull<Header>> {
        let place = self.ledger.borrow().watch(&mut grant.ticket);
        let header = self.make_header(request, grant)?;
        if let Some(recorder) = &mut self.watch.borrow_mut().recorder {
            let live = self.ledger.borrow().stats.live_bytes;
            recorder.take(header.addr().get(), request, place, live);
        }
        Ok(header)
    }

    pub(super) fn watch_release(&self, header: NonNull<Header>, ledger: &Ledger) {
        if let Some(recorder) = &mut self.watch.borrow_mut().recorder {
            recorder.free(header.addr().get(), ledger.stats.live_bytes);
        }
    }

    pub(super) fn watch_fallback(&self, request: &Request<'_>) {
        if let Some(recorder) = &mut self.watch.borrow_mut().recorder {
            recorder.fall_back(request, self.ledger.borrow().stats.live_bytes);
        }
    }
}
