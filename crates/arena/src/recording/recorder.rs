//! Takes down the events of an open cycle.

use std::collections::{HashMap, HashSet};

use super::{CallSite, Fallback, Footprint, Layers, Placed, RecordedWorkspace, Recording};
use crate::Stats;
use crate::eviction::trace::Trace;
use crate::placer::{Placer, Range};
use crate::raw::Request;

/// A million buffers, which makes a page of some 30 MB.
pub(crate) const MOST_EVENTS: usize = 2_000_000;

pub(crate) struct Recorder {
    recording: Recording,
    sites: HashMap<CallSite, usize>,
    /// The live buffers by the address of their header.
    open: HashMap<usize, (usize, Option<Range>)>,
    /// The buffers that were used since an op last ended.
    in_use: HashSet<usize>,
    /// A ring's spills have no offset, so this finds them a place in the picture.
    above_the_ring: Placer,
}

impl Recorder {
    pub(crate) fn new(workspace: RecordedWorkspace, stats: Stats) -> Self {
        Self {
            recording: Recording {
                workspace,
                stats,
                sites: Vec::new(),
                buffers: Vec::new(),
                fallbacks: Vec::new(),
                live: Vec::new(),
                is_cut: false,
                is_routed: false,
                trace: Trace::default(),
                layers: Layers::default(),
                beside: Footprint::default(),
            },
            sites: HashMap::new(),
            open: HashMap::new(),
            in_use: HashSet::new(),
            above_the_ring: Placer::new(),
        }
    }

    /// `live` is the bytes alive with this buffer.
    pub(crate) fn take(
        &mut self,
        key: usize,
        request: &Request<'_>,
        offset: Option<usize>,
        (is_spill, is_recomputed): (bool, bool),
        live: usize,
    ) {
        let Some(born) = self.tick(live) else { return };
        let size = (request.bytes).next_multiple_of(self.recording.workspace.alignment);
        let range = match offset {
            Some(_) => None,
            None => self.above_the_ring.place(size, usize::MAX),
        };
        let above = range.map_or(0, |range| self.above_the_ring.offset(range));
        let buffer = Placed {
            site: self.site(request, is_recomputed),
            born,
            freed: None,
            used_until: None,
            offset: offset.unwrap_or(self.recording.stats.capacity + above),
            size,
            is_spill,
            is_recomputed,
            key,
        };
        self.open.insert(key, (self.recording.buffers.len(), range));
        self.recording.buffers.push(buffer);
    }

    /// A lease from an earlier cycle has no entry, and shows only in the live bytes.
    pub(crate) fn free(&mut self, key: usize, live: usize) {
        if let Some((index, range)) = self.open.remove(&key) {
            self.recording.buffers[index].freed = self.tick(live);
            if let Some(range) = range {
                self.above_the_ring.release(range);
            }
        }
    }

    pub(crate) fn fall_back(&mut self, request: &Request<'_>, live: usize) {
        if let Some(time) = self.tick(live) {
            let site = self.site(request, false);
            self.recording.fallbacks.push(Fallback { site, time });
        }
    }

    pub(crate) fn note_routing(&mut self) {
        self.recording.is_routed = true;
    }

    /// An op may look at its operands before it allocates, so a use lasts until an op ends.
    pub(crate) fn note_use(&mut self, key: usize, ends_op: bool) {
        if let Some(&(index, _)) = self.open.get(&key) {
            self.recording.buffers[index].used_until = Some(usize::MAX);
            self.in_use.insert(index);
        }
        if ends_op {
            for index in std::mem::take(&mut self.in_use) {
                self.recording.buffers[index].used_until = Some(self.recording.live.len());
            }
        }
    }

    /// The layers, unless the record is full.
    pub(crate) fn layers(&mut self) -> Option<&mut Layers> {
        (!self.recording.is_cut).then_some(&mut self.recording.layers)
    }

    /// How many events there have been, unless the record is full.
    pub(crate) fn now(&self) -> Option<usize> {
        (!self.recording.is_cut).then_some(self.recording.live.len())
    }

    pub(crate) fn finish(self, stats: Stats, trace: Trace) -> Recording {
        Recording {
            trace,
            stats,
            ..self.recording
        }
    }

    /// The time of a new event, unless the record is full.
    fn tick(&mut self, live: usize) -> Option<usize> {
        let time = self.recording.live.len();
        self.recording.is_cut = time == MOST_EVENTS;
        (time < MOST_EVENTS).then(|| {
            self.recording.live.push(live);
            time
        })
    }

    fn site(&mut self, request: &Request<'_>, is_recomputed: bool) -> usize {
        let site = CallSite {
            op: request.op,
            shape: request.shape.to_vec(),
            bytes: request.bytes,
            caller: request.caller,
            label: self.recording.layers.current,
            is_recomputed,
        };
        *self.sites.entry(site).or_insert_with_key(|site| {
            self.recording.sites.push(site.clone());
            self.recording.sites.len() - 1
        })
    }
}
