//! Joins a workspace to its [routed memory](crate::routing), outside the allocator.
//!
//! A fixed size serves whichever of the two is in use. A route sets the idle block aside and takes
//! its size, and a scope that then needs the block takes it back.

use std::cell::{Cell, OnceCell};
use std::panic::Location;
use std::sync::Arc;

use super::Arena;
use crate::config::WorkspaceKind;
use crate::routing::{Bounds, Residence, Router};
use crate::{Learning, Memory, Spill, Stats};

#[derive(Default)]
pub(super) struct Routing {
    router: OnceCell<Arc<Router>>,
    /// The open cycle has had a route.
    has_routed: Cell<bool>,
    /// The block, or part of it, has been given up for routed pages.
    is_block_aside: Cell<bool>,
    /// How many cycles in a row have needed at most half of the routed memory.
    quiet_cycles: Cell<u64>,
}

impl Drop for Routing {
    fn drop(&mut self) {
        if let Some(router) = self.router.get() {
            router.close();
        }
    }
}

impl Arena {
    /// The router for a call in the open cycle, unless every allocation is meant for the heap.
    pub(crate) fn begin_route(&self, caller: &'static Location<'static>) -> Option<Arc<Router>> {
        if self.kind == WorkspaceKind::Bypass || self.debug.spills_everything {
            return None;
        }
        let is_new = self.routing.router.get().is_none();
        let new = || Router::new(&self.blocks.counters, self.debug.poisons);
        let router = self.routing.router.get_or_init(new);
        let (bounds, is_first) = (self.routed_bounds(), !self.routing.has_routed.replace(true));
        let is_recorded = self.recording.borrow().recorder.is_some();
        router.begin(bounds, is_first, is_recorded.then_some(caller));
        let has_its_size = self.routing.is_block_aside.get() && self.capacity() == 0;
        if bounds.most > 0 && !bounds.is_frozen && !has_its_size {
            self.reserve_routed(router, is_new);
        }
        Some(Arc::clone(router))
    }

    fn routed_bounds(&self) -> Bounds {
        let config = &self.config;
        let is_plain = config.memory == Memory::host() && config.file.is_none();
        let most = if !is_plain || config.budget.is_some() {
            0
        } else if config.learning == Learning::Off && config.spill != Spill::Reallocate {
            config.initial_capacity()
        } else {
            config.capped(usize::MAX)
        };
        Bounds {
            least: self.routed_floor(),
            most,
            limit: config.limit.unwrap_or(usize::MAX),
            is_frozen: self.is_frozen(),
            residence: match (config.locks, config.prefaults) {
                (true, _) => Residence::Locked,
                (false, true) => Residence::Prefaulted,
                (false, false) => Residence::OnFirstUse,
            },
        }
    }

    /// The routed bytes that are held from the start, and that `trim` leaves.
    fn routed_floor(&self) -> usize {
        self.config.learned_capacity(self.config.initial_capacity())
    }

    /// Gives the router its first pages, and again after a scope has taken them under a limit.
    fn reserve_routed(&self, router: &Arc<Router>, is_new: bool) {
        let floor = self.routed_floor();
        let missing = floor.saturating_sub(router.stats().capacity);
        if missing == 0 {
            return;
        }
        if (is_new || missing > self.blocks.room()) && self.is_first_block_idle() {
            self.routing.is_block_aside.set(true);
            self.install(None);
        }
        router.reserve(floor);
    }

    /// A block that has grown past its first size is one that scopes need.
    fn is_first_block_idle(&self) -> bool {
        (1..=self.config.initial_capacity()).contains(&self.capacity()) && self.has_no_buffer()
    }

    fn has_no_buffer(&self) -> bool {
        self.collect_mail();
        self.release_parked();
        self.ledger.borrow().stats.live_bytes == 0
    }

    /// Makes way for a scope's request of `size` bytes that does not fit. Says whether there is a
    /// new block, which under a limit is shorter by the routed allocations that are alive.
    pub(super) fn take_back_from_routing(&self, size: usize) -> bool {
        let Some(router) = self.routing.router.get() else {
            return false;
        };
        let whole = self.config.initial_capacity();
        let is_due =
            self.routing.is_block_aside.get() && self.capacity() < whole && self.has_no_buffer();
        if is_due {
            self.install(None);
        }
        let wanted = if is_due { whole } else { 0 };
        if self.blocks.room() < wanted.max(size) {
            router.trim(0);
        }
        let Ok(block @ Some(_)) = self.new_block(wanted.min(self.blocks.room())) else {
            return false;
        };
        self.install(block);
        self.routing.is_block_aside.set(self.capacity() < whole);
        true
    }

    /// Ends the cycle for the routed memory, whose allocations all live on.
    #[inline]
    pub(super) fn end_routed_cycle(&self) {
        if let Some(router) = self.routing.router.get() {
            self.end_cycle_of(router);
        }
    }

    #[inline(never)]
    fn end_cycle_of(&self, router: &Router) {
        let (peak, log) = router.end_cycle(self.routing.has_routed.take());
        if let (Some(log), Some(recorder)) = (log, &mut self.recording.borrow_mut().recorder) {
            log.replay(recorder, self.capacity());
        }
        if let Some(length) = self.config.shrink_after {
            let quiet_cycles = &self.routing.quiet_cycles;
            let is_quiet = peak <= router.stats().capacity / 2;
            quiet_cycles.update(|count| if is_quiet { count + 1 } else { 0 });
            if quiet_cycles.get() >= length {
                quiet_cycles.set(0);
                router.trim(self.routed_floor().max(peak));
            }
        }
    }

    pub(super) fn trim_routed(&self) {
        if let Some(router) = self.routing.router.get() {
            router.trim(self.routed_floor());
            self.publish();
        }
    }

    pub(super) fn prefault_routed(&self) {
        if let Some(router) = self.routing.router.get() {
            router.prefault_free_pages();
        }
    }

    pub(super) fn reset_routed_peaks(&self) {
        if let Some(router) = self.routing.router.get() {
            router.reset_peaks();
        }
    }

    /// Shows these counters of the scopes, and the routed memory, to the process-wide report.
    #[inline]
    pub(super) fn publish_with_routed(&self, stats: &Stats, bookkeeping_bytes: usize) {
        let counters = &self.blocks.counters;
        if self.routing.router.get().is_none() {
            return counters.publish(stats, bookkeeping_bytes);
        }
        let stats = self.with_routed(Stats {
            bookkeeping_bytes,
            ..*stats
        });
        counters.publish(&stats, stats.bookkeeping_bytes);
    }

    /// Adds the routed memory to the counters of the scopes.
    #[inline]
    pub(super) fn with_routed(&self, stats: Stats) -> Stats {
        match self.routing.router.get() {
            Some(router) => add(stats, &router.stats()),
            None => stats,
        }
    }
}

fn add(mut stats: Stats, routed: &Stats) -> Stats {
    let sizes = [
        (&mut stats.capacity, routed.capacity),
        (&mut stats.live_bytes, routed.live_bytes),
        (&mut stats.peak_live_bytes, routed.peak_live_bytes),
        (&mut stats.required_bytes, routed.required_bytes),
        (&mut stats.cycle_bytes, routed.cycle_bytes),
        (&mut stats.spilled_bytes, routed.spilled_bytes),
        (&mut stats.bookkeeping_bytes, routed.bookkeeping_bytes),
    ];
    for (size, more) in sizes {
        *size = size.saturating_add(more);
    }
    stats.spills += routed.spills;
    stats.heap_fallbacks += routed.heap_fallbacks;
    stats
}
