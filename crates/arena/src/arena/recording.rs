//! Feeds a cycle to a recorder.
//!
//! While one is at work, every request and drop takes the slow path. So the fast path never looks
//! for it.

use std::mem;
use std::ptr::NonNull;

use super::Arena;
use crate::buffers::header::Header;
use crate::eviction::trace::Trace;
use crate::ledger::Ledger;
use crate::messages::WorkspaceName;
use crate::raw::Request;
use crate::recording::{Label, LayerHint, Layers, RecordedWorkspace, Recorder, Recording};
use crate::strategy::Ticket;
use crate::{Error, ErrorKind, Result, Scope, Stats, thread};

#[derive(Default)]
pub(super) struct RecordingState {
    is_next_wanted: bool,
    pub(super) recorder: Option<Box<Recorder>>,
    finished: Option<Box<Recording>>,
}

impl Arena {
    pub(crate) fn record_next_cycle(&self) {
        if self.is_frozen() {
            return;
        }
        self.recording.borrow_mut().is_next_wanted = true;
        self.is_recording.set(true);
    }

    pub(crate) fn take_recording(&self) -> Result<Recording> {
        let mut state = self.recording.borrow_mut();
        if let Some(recording) = state.finished.take() {
            return Ok(*recording);
        }
        let remedy = match (&state.recorder, state.is_next_wanted) {
            _ if self.is_frozen() => "it is frozen; record a cycle before `freeze`",
            (Some(_), _) => "the recorded cycle is still open; close its scopes first",
            (None, true) => "no cycle has begun since `record`; run one first",
            (None, false) => "call `record` before a cycle",
        };
        let message = format!("{} has no recording: {remedy}", WorkspaceName(self.id()));
        Err(Error::new(ErrorKind::Argument, message))
    }

    #[cold]
    pub(super) fn begin_recording(&self, ledger: &mut Ledger) {
        let mut state = self.recording.borrow_mut();
        if !mem::take(&mut state.is_next_wanted) {
            return;
        }
        let workspace = RecordedWorkspace {
            id: self.id().map(str::to_owned),
            memory: self.blocks.counters.entry().memory,
            is_host: self.config.memory == crate::Memory::host(),
            alignment: self.alignment(),
            kind: self.kind,
            is_on_a_device: self.config.memory.device().is_some(),
            budget: self.budget.as_ref().and(self.config.budget),
            is_planned: ledger.planner().is_some(),
        };
        state.recorder = Some(Box::new(Recorder::new(workspace, ledger.stats)));
        self.allows_fast_path.set(false);
        self.tracks_values.set(true);
        self.store().trace = Some(Trace::default());
    }

    #[cold]
    pub(super) fn end_recording(&self, ledger: &Ledger) {
        let mut state = self.recording.borrow_mut();
        if let Some(recorder) = state.recorder.take() {
            let stats = self.with_routed(Stats {
                bookkeeping_bytes: self.bookkeeping_bytes(ledger),
                ..ledger.stats
            });
            let trace = self.store().trace.take().unwrap_or_default();
            state.finished = Some(Box::new(recorder.finish(stats, trace)));
            if self.budget.is_none() {
                self.store.take();
                self.tracks_values.set(false);
            }
        }
        self.is_recording.set(state.is_next_wanted);
        self.allows_fast_path.set(self.flags.may_park);
    }

    #[cold]
    pub(super) fn record_take(
        &self,
        header: NonNull<Header>,
        request: &Request<'_>,
        ticket: Ticket,
        offset: usize,
        is_spill: bool,
    ) {
        if let Some(recorder) = &mut self.recording.borrow_mut().recorder {
            let offset = (!matches!(ticket, Ticket::RingSpill)).then_some(offset);
            let live = self.ledger.borrow().stats.live_bytes;
            let flags = (is_spill, self.store.borrow().is_repeating);
            recorder.take(header.addr().get(), request, offset, flags, live);
            self.keep_time(recorder);
        }
    }

    #[cold]
    pub(super) fn record_free(&self, header: NonNull<Header>, ledger: &Ledger) {
        if let Some(recorder) = &mut self.recording.borrow_mut().recorder {
            recorder.free(header.addr().get(), ledger.stats.live_bytes);
            self.keep_time(recorder);
        }
    }

    /// Notes a use of the buffer of this key, if a cycle of this thread is recording it.
    #[cold]
    #[inline(never)]
    pub(crate) fn record_use(key: usize, ends_op: bool) {
        for arena in thread::all_open() {
            if let Some(recorder) = &mut arena.recording.borrow_mut().recorder {
                recorder.note_use(key, ends_op);
            }
        }
    }

    /// Tells the trace of saved values the time, or ends it when the record is full.
    fn keep_time(&self, recorder: &Recorder) {
        match (&mut self.store().trace, recorder.now()) {
            (Some(trace), Some(now)) => trace.time = now,
            (trace, _) => *trace = None,
        }
    }

    pub(super) fn record_fallback(&self, request: &Request<'_>) {
        if let Some(recorder) = &mut self.recording.borrow_mut().recorder {
            recorder.fall_back(request, self.ledger.borrow().stats.live_bytes);
        }
    }
}

/// Tells the recording of a scope's cycle what its new buffers are for.
#[derive(Clone, Copy, Debug)]
pub struct Labeller<'s>(&'s Scope);

impl<'s> Labeller<'s> {
    /// That of `scope`, if a recording was asked for.
    #[inline]
    pub fn of(scope: &'s Scope) -> Option<Self> {
        scope.arena().is_recording.get().then_some(Self(scope))
    }

    /// The label of a layer inside the current one.
    pub fn inner(self, hint: LayerHint) -> Label {
        self.with(|layers| layers.inner(hint))
    }

    /// The label of the backward pass at the graph's node of this number.
    pub fn of_node(self, node: u64) -> Label {
        self.with(|layers| layers.of_node(node))
    }

    /// Makes `label` the current one, also for the nodes from `next_node` on. Gives the one before.
    pub fn switch(self, label: Label, next_node: u64) -> Label {
        self.with(|layers| layers.switch(label, next_node))
    }

    fn with(self, work: impl FnOnce(&mut Layers) -> Label) -> Label {
        let mut state = self.0.arena().recording.borrow_mut();
        let layers = state.recorder.as_mut().and_then(|it| it.layers());
        layers.map(work).unwrap_or_default()
    }
}
