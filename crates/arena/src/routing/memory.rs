//! A workspace's routed memory: where each allocation goes, within which bounds, and the counters.
#![forbid(unsafe_code)]

use std::alloc::Layout;
use std::mem;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;

use super::UNIT;
use super::log::{Extent, Log, RoutedEvent};
use super::router::Router;
use super::segment::{Residence, RoutedSegment};
use super::survivors::Survivors;
use crate::Stats;
use crate::blocks::pages::{self, CAN_DISCARD, HUGE_PAGE};
use crate::registry::shared_counters::SharedCounters;

/// The least length of a segment. It costs only addresses where single pages can be returned.
const SEGMENT: usize = match CAN_DISCARD && usize::BITS >= 64 {
    true => 1 << 30,
    false => 16 << 20,
};
/// From this size on, a segment grows by huge pages, which then add at most an eighth.
const GROWS_BY_HUGE_PAGES: usize = 8 * HUGE_PAGE;

/// How much routed memory there may be.
#[derive(Clone, Copy, Default)]
pub(crate) struct Bounds {
    /// The routed bytes that are held from the start.
    pub(crate) least: usize,
    /// The most routed bytes.
    pub(crate) most: usize,
    /// The most bytes of the whole workspace.
    pub(crate) limit: usize,
    /// No page is taken or returned for an allocation, and no table grows.
    pub(crate) is_frozen: bool,
    pub(crate) residence: Residence,
}

pub(super) struct RoutedGrant {
    pub(super) start: NonNull<u8>,
    /// The bytes from the start on that may not be zero.
    pub(super) used_before: usize,
    pub(super) took_pages: bool,
}

#[derive(Default)]
pub(super) struct RoutedMemory {
    segments: Vec<RoutedSegment>,
    pub(super) bounds: Bounds,
    /// The workspace's, until that is gone.
    pub(super) counters: Option<Arc<SharedCounters>>,
    /// `capacity` is the bytes of the pages held, which `counters` has been charged.
    pub(super) stats: Stats,
    /// As `stats.peak_live_bytes`, which users can reset.
    most_live: usize,
    cycle: CycleUse,
    survivors: Survivors,
    review: Review,
    pub(super) log: Option<Log>,
}

#[derive(Default)]
struct CycleUse {
    peak: usize,
    sum: usize,
}

/// When to look for pages that only the first cycles needed.
#[derive(Default)]
struct Review {
    cycles_since: u64,
    /// Each doubles the interval, so a layout that repeats slowly soon keeps its pages.
    releases: u32,
}

impl RoutedMemory {
    pub(super) fn new(counters: Arc<SharedCounters>) -> Self {
        Self {
            counters: Some(counters),
            survivors: Survivors::new(),
            ..Self::default()
        }
    }

    pub(super) fn allocate(&mut self, layout: Layout, owner: *const Router) -> Option<RoutedGrant> {
        let size = layout.size();
        let can_grow = self.bounds.least < self.bounds.most;
        let is_state = can_grow && self.survivors.is_next_small_state(size);
        let apart = is_state.then(|| self.place(layout, true, owner)).flatten();
        let Some(grant) = apart.or_else(|| self.place(layout, false, owner)) else {
            self.stats.heap_fallbacks += 1;
            self.record(RoutedEvent::Fallback(size));
            return None;
        };
        self.survivors.note_birth(grant.start.addr().get(), size);
        Some(grant)
    }

    fn place(
        &mut self,
        layout: Layout,
        is_state: bool,
        owner: *const Router,
    ) -> Option<RoutedGrant> {
        let (size, align) = (layout.size().next_multiple_of(UNIT), layout.align());
        if size > self.bounds.most.saturating_sub(self.stats.live_bytes) {
            return None;
        }
        let (index, offset) = self.best_fit(size, align, is_state).or_else(|| {
            self.add_segment(size.checked_add(align)?, is_state, owner)?;
            self.best_fit(size, align, is_state)
        })?;
        let holes = &mut self.segments[index].holes;
        if self.bounds.is_frozen && holes.is_table_full() {
            return None;
        }
        holes.reserve()?;
        let range = offset..offset + size;
        let took_pages = self.hold(index, &range)?;
        self.segments[index].holes.allocate(range.clone());
        Some(self.grant(index, range, took_pages))
    }

    /// Changes the size of the allocation at `address`, if that needs no move.
    pub(super) fn resize(&mut self, address: usize, old: usize, new: usize) -> Option<RoutedGrant> {
        let (index, old) = self.find(address, old);
        let new = old.start..old.start.checked_add(new.next_multiple_of(UNIT))?;
        let mut took_pages = false;
        if new.end > old.end {
            let added = old.end..new.end;
            let hole = self.segments[index].holes.around(old.end);
            hole.filter(|hole| new.end <= hole.end)?;
            took_pages = self.hold(index, &added)?;
            self.segments[index].holes.take(added);
        } else if new.end < old.end {
            self.segments[index].holes.give(new.end..old.end);
        }
        self.count_free(index, &old);
        Some(self.grant(index, new, took_pages))
    }

    pub(super) fn free(&mut self, address: usize, bytes: usize) {
        let (index, range) = self.find(address, bytes);
        self.count_free(index, &range);
        self.survivors.note_free(address);
        self.segments[index].holes.free(range.clone());
        if self.counters.is_none() {
            // Nothing will reuse these pages.
            self.segments[index].release_hole(range.start);
            self.segments.retain(|it| !it.holes.is_all_free());
        }
    }

    /// Gives the most bytes that were alive in the cycle. It frees no allocation.
    pub(super) fn end_cycle(&mut self, has_routed: bool) -> usize {
        if has_routed {
            self.survivors.end_cycle();
            self.release_outgrown_pages();
        } else {
            self.stats.spilled_bytes = 0;
        }
        mem::take(&mut self.cycle).peak.max(self.stats.live_bytes)
    }

    /// The first cycles are placed with no knowledge of what survives. If that has left a fifth more
    /// than was ever alive, what the latest cycles did not reach goes back.
    fn release_outgrown_pages(&mut self) {
        self.review.cycles_since += 1;
        if self.bounds.is_frozen || self.review.cycles_since < 2 << self.review.releases.min(60) {
            return;
        }
        self.review.cycles_since = 0;
        let (held, peak) = (self.stats.capacity, self.most_live);
        for segment in &mut self.segments {
            let top = mem::take(&mut segment.recent_top);
            if held > peak + peak / 5 && !segment.is_for_state {
                let kept = top.max(peak).max(self.bounds.least);
                segment.release_free_pages(kept.next_multiple_of(segment.page));
            }
        }
        self.settle();
        self.review.releases += u32::from(self.stats.capacity < held);
    }

    /// A pointer to the live allocation at `address`, from its mapping.
    pub(super) fn pointer_to(&self, address: usize) -> NonNull<u8> {
        let (index, range) = self.find(address, 0);
        self.segments[index].at(range.start)
    }

    /// Holds the first `bytes`, as far as the bounds allow.
    pub(super) fn reserve(&mut self, bytes: usize, owner: *const Router) -> Option<()> {
        let bytes = bytes.min(self.stats.capacity.saturating_add(self.room()));
        let bytes = Some(bytes - bytes % pages::page_size()).filter(|&bytes| bytes > 0)?;
        let index = self.segments.iter().position(|it| !it.is_for_state);
        let index = index.or_else(|| {
            self.add_segment(bytes, false, owner)?;
            Some(self.segments.len() - 1)
        })?;
        self.hold_exactly(index, &(0..bytes.min(self.segments[index].len())))
    }

    pub(super) fn prefault_free_pages(&mut self) {
        (self.segments.iter_mut()).for_each(RoutedSegment::prefault_free_pages);
    }

    /// Returns to the system the pages that no allocation uses, but for the first `kept` bytes.
    pub(super) fn trim(&mut self, kept: usize) {
        let mut floor = kept;
        self.segments.retain_mut(|segment| {
            let floor = if segment.is_for_state {
                0
            } else {
                mem::take(&mut floor)
            };
            segment.release_free_pages(floor);
            floor > 0 || !segment.holes.is_all_free()
        });
        self.settle();
    }

    pub(super) fn table_bytes(&self) -> usize {
        self.segments.iter().map(RoutedSegment::table_bytes).sum()
    }

    fn best_fit(&self, size: usize, align: usize, is_state: bool) -> Option<(usize, usize)> {
        let fits = self.segments.iter().enumerate();
        let fits = fits.filter(|(_, segment)| segment.is_for_state == is_state);
        let fits = fits.filter_map(|(index, segment)| {
            Some((index, segment.holes.best_fit(size, segment.base(), align)?))
        });
        let (index, fit) = fits.min_by_key(|(_, fit)| fit.room)?;
        Some((index, fit.offset))
    }

    fn add_segment(
        &mut self,
        least: usize,
        is_for_state: bool,
        owner: *const Router,
    ) -> Option<()> {
        if self.bounds.is_frozen {
            return None;
        }
        self.segments.try_reserve(1).ok()?;
        let room_for = |bytes: usize| bytes.saturating_mul(if CAN_DISCARD { 4 } else { 1 });
        let len = room_for(least).max(SEGMENT.min(room_for(self.bounds.most)));
        let map = |len| RoutedSegment::new(len, self.bounds.residence, owner);
        let mut segment = map(len).or_else(|| map(least))?;
        segment.is_for_state = is_for_state;
        self.segments.push(segment);
        Some(())
    }

    /// Takes the pages that `range` lacks, and says whether there were any.
    fn hold(&mut self, index: usize, range: &Range<usize>) -> Option<bool> {
        if self.segments[index].cost_of(range) == 0 {
            return Some(false);
        }
        let is_large = range.end >= GROWS_BY_HUGE_PAGES;
        let rounded = range.start..range.end.next_multiple_of(HUGE_PAGE);
        let held = is_large.then(|| self.hold_exactly(index, &rounded));
        let held = held.flatten().or_else(|| self.hold_exactly(index, range));
        held.or_else(|| self.hold_instead_of_free_pages(index, range))?;
        Some(true)
    }

    /// At a bound, the pages of holes that are too small make way.
    fn hold_instead_of_free_pages(&mut self, index: usize, range: &Range<usize>) -> Option<()> {
        let free = self.stats.capacity.saturating_sub(self.stats.live_bytes);
        if self.bounds.is_frozen || range.len() > free.saturating_add(self.room()) {
            return None;
        }
        (self.segments.iter_mut()).for_each(|segment| segment.release_free_pages(0));
        self.settle();
        self.hold_exactly(index, range)
    }

    fn hold_exactly(&mut self, index: usize, range: &Range<usize>) -> Option<()> {
        if self.segments[index].cost_of(range) > self.room() {
            return None;
        }
        self.segments[index].hold(range)?;
        self.settle();
        Some(())
    }

    /// How many more bytes of pages the bounds allow.
    fn room(&self) -> usize {
        let Some(counters) = self.counters.as_ref().filter(|_| !self.bounds.is_frozen) else {
            return 0;
        };
        let taken = counters.held().saturating_add(counters.cached());
        let own = self.bounds.most.saturating_sub(self.stats.capacity);
        own.min(self.bounds.limit.saturating_sub(taken))
    }

    /// Tells the workspace's counters of the pages that were taken or returned.
    fn settle(&mut self) {
        let held = self.segments.iter().map(RoutedSegment::held_bytes).sum();
        let before = mem::replace(&mut self.stats.capacity, held);
        let Some(counters) = &self.counters else {
            return;
        };
        if held < before {
            drop(counters.resume_charge(before - held));
        } else if let Some(charge) = counters.charge(held - before) {
            charge.keep();
        }
    }

    fn grant(&mut self, index: usize, range: Range<usize>, took_pages: bool) -> RoutedGrant {
        let (extent, size) = (self.extent(index, &range), range.len());
        self.record(RoutedEvent::Take(extent));
        let (stats, cycle) = (&mut self.stats, &mut self.cycle);
        stats.live_bytes += size;
        self.most_live = self.most_live.max(stats.live_bytes);
        cycle.peak = cycle.peak.max(stats.live_bytes);
        cycle.sum = cycle.sum.saturating_add(size);
        stats.peak_live_bytes = stats.peak_live_bytes.max(stats.live_bytes);
        stats.cycle_bytes = stats.cycle_bytes.max(cycle.sum);
        let segment = &mut self.segments[index];
        let required = (extent.offset + size).next_multiple_of(segment.page);
        stats.required_bytes = stats.required_bytes.max(required);
        if took_pages {
            stats.spills += 1;
            stats.spilled_bytes = stats.spilled_bytes.saturating_add(size);
        }
        let used_before = segment.untouched.saturating_sub(range.start).min(size);
        segment.recent_top = segment.recent_top.max(range.end);
        segment.untouched = segment.untouched.max(range.end);
        RoutedGrant {
            start: segment.at(range.start),
            used_before,
            took_pages,
        }
    }

    fn count_free(&mut self, index: usize, range: &Range<usize>) {
        self.stats.live_bytes -= range.len();
        self.record(RoutedEvent::Free(self.extent(index, range)));
    }

    fn record(&mut self, event: RoutedEvent) {
        if let Some(log) = &mut self.log {
            log.push(event);
        }
    }

    /// Its offset is as if the used parts of the segments lay end to end.
    fn extent(&self, index: usize, range: &Range<usize>) -> Extent {
        let below: usize = self.segments[..index].iter().map(|it| it.untouched).sum();
        Extent {
            address: self.segments[index].base() + range.start,
            offset: below + range.start,
            size: range.len(),
        }
    }

    /// The segment and the offsets of a live allocation.
    fn find(&self, address: usize, bytes: usize) -> (usize, Range<usize>) {
        let mut segments = self.segments.iter().enumerate();
        let found = segments.find_map(|(index, it)| Some((index, it.offset_of(address)?)));
        let (index, offset) = found.expect("a segment lives as long as its allocations");
        (index, offset..offset + bytes.next_multiple_of(UNIT))
    }
}
