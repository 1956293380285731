//! What a router did in a cycle that is being recorded.
#![forbid(unsafe_code)]

use std::collections::HashSet;
use std::panic::Location;

use crate::raw::Request;
use crate::recording::{MOST_EVENTS, Recorder};

/// Where an allocation lies in the picture.
#[derive(Clone, Copy)]
pub(super) struct Extent {
    pub(super) address: usize,
    pub(super) offset: usize,
    pub(super) size: usize,
}

pub(super) enum RoutedEvent {
    Take(Extent),
    Free(Extent),
    /// This many bytes went to the inner allocator.
    Fallback(usize),
}

/// The allocator cannot reach a recorder, so the events wait here until the cycle ends.
pub(crate) struct Log {
    /// The call of `route`. An allocator is not told its own caller.
    pub(super) caller: &'static Location<'static>,
    live_at_start: usize,
    events: Vec<(RoutedEvent, &'static Location<'static>)>,
    is_cut: bool,
}

impl Log {
    pub(super) fn new(caller: &'static Location<'static>, live_at_start: usize) -> Self {
        Self {
            caller,
            live_at_start,
            events: Vec::new(),
            is_cut: false,
        }
    }

    pub(super) fn push(&mut self, event: RoutedEvent) {
        self.is_cut |= self.events.len() > MOST_EVENTS || self.events.try_reserve(1).is_err();
        if !self.is_cut {
            self.events.push((event, self.caller));
        }
    }

    /// Adds the events to a recording, drawn from the offset `floor` up.
    pub(crate) fn replay(self, recorder: &mut Recorder, floor: usize) {
        if self.events.is_empty() {
            return;
        }
        recorder.note_routing();
        let take = |recorder: &mut Recorder, op, extent: Extent, caller, live| {
            let (shape, offset) = ([extent.size], Some(floor + extent.offset));
            let request = request(op, &shape, caller);
            recorder.take(extent.address, &request, offset, (false, false), live);
        };
        let carried = self.carried();
        let mut live = self.live_at_start - carried.iter().map(|it| it.size).sum::<usize>();
        for extent in carried {
            live += extent.size;
            take(recorder, "carried over", extent, self.caller, live);
        }
        for (event, caller) in self.events {
            match event {
                RoutedEvent::Take(extent) => {
                    live += extent.size;
                    take(recorder, "route", extent, caller, live);
                }
                RoutedEvent::Free(extent) => {
                    live -= extent.size;
                    recorder.free(extent.address, live);
                }
                RoutedEvent::Fallback(bytes) => {
                    recorder.fall_back(&request("route", &[bytes], caller), live);
                }
            }
        }
    }

    /// The allocations of earlier cycles that this one freed.
    fn carried(&self) -> Vec<Extent> {
        let (mut taken, mut carried) = (HashSet::new(), Vec::new());
        for (event, _) in &self.events {
            match *event {
                RoutedEvent::Take(extent) => drop(taken.insert(extent.address)),
                RoutedEvent::Free(extent) if !taken.remove(&extent.address) => carried.push(extent),
                _ => {}
            }
        }
        carried
    }
}

/// Only the size is known, so that stands for the shape.
fn request<'a>(
    op: &'static str,
    shape: &'a [usize; 1],
    caller: &'static Location<'static>,
) -> Request<'a> {
    Request {
        caller,
        ..Request::asked(op, shape[0], shape)
    }
}
