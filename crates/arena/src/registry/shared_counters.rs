//! The counters of a workspace that every thread may read.
//!
//! They guard no memory, so all accesses are relaxed.

use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};
use std::thread;

use crate::pool::state::PoolShare;
use crate::{Config, ReportEntry, Stats};

type CounterList = Mutex<Vec<Weak<SharedCounters>>>;

/// Threads take the lists in turn, so that they seldom contend to make a workspace.
static LISTS: [CounterList; 64] = [const { Mutex::new(Vec::new()) }; 64];

/// It lives as long as its workspace or any of that one's blocks, which leases can prolong.
pub(crate) struct SharedCounters {
    /// The order of creation.
    serial: u64,
    id: Option<String>,
    thread: String,
    memory: String,
    held: AtomicUsize,
    cached: AtomicUsize,
    counts: [AtomicU64; 4],
    sizes: [AtomicUsize; 8],
    incidents: [AtomicU64; 4],
    is_pooled: AtomicBool,
    /// The bytes that a pool lent to a workspace which will not come back.
    pool_share: OnceLock<PoolShare>,
}

impl SharedCounters {
    pub(crate) fn register(id: Option<&str>, config: &Config) -> Arc<Self> {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let thread = thread::current();
        let counters = Arc::new(Self {
            serial: NEXT.fetch_add(1, Relaxed),
            id: id.map(str::to_owned),
            thread: match thread.name() {
                Some(name) => name.to_owned(),
                None => format!("{:?}", thread.id()),
            },
            memory: match config.file {
                Some(_) => "file".to_owned(),
                None => config.memory.to_string(),
            },
            held: AtomicUsize::new(0),
            cached: AtomicUsize::new(0),
            counts: Default::default(),
            sizes: Default::default(),
            incidents: Default::default(),
            is_pooled: AtomicBool::new(false),
            pool_share: OnceLock::new(),
        });
        let mut list = lock(&LISTS[crate::thread::id() as usize % LISTS.len()]);
        if list.len() == list.capacity() {
            list.retain(|counters| counters.strong_count() > 0);
            // Room for as many again, so that a nearly full list is not swept every time.
            let len = list.len();
            list.reserve(len);
        }
        list.push(Arc::downgrade(&counters));
        counters
    }

    /// Those of every workspace in the process, oldest first.
    pub(crate) fn all() -> Vec<Arc<Self>> {
        let mut all = Vec::new();
        for list in &LISTS {
            all.extend(lock(list).iter().filter_map(Weak::upgrade));
        }
        all.sort_by_key(|counters| counters.serial);
        all
    }

    /// The bytes of the workspace's blocks and spills that are not yet freed.
    pub(crate) fn held(&self) -> usize {
        self.held.load(Relaxed)
    }

    /// Counts `bytes` as held, unless the sum overflows.
    pub(crate) fn charge(&self, bytes: usize) -> Option<Charge<'_>> {
        // Only the owning thread adds, so the sum cannot rise in between.
        self.held().checked_add(bytes)?;
        self.held.fetch_add(bytes, Relaxed);
        Some(self.resume_charge(bytes))
    }

    /// Takes up `bytes` of a charge that was [kept](Charge::keep).
    pub(crate) fn resume_charge(&self, bytes: usize) -> Charge<'_> {
        let counters = self;
        Charge { counters, bytes }
    }

    /// The bytes of freed spills that are kept for the next ones.
    #[inline]
    pub(crate) fn cached(&self) -> usize {
        self.cached.load(Relaxed)
    }

    pub(crate) fn set_cached(&self, bytes: usize) {
        self.cached.store(bytes, Relaxed);
    }

    #[inline]
    pub(crate) fn publish(&self, stats: &Stats, bookkeeping_bytes: usize) {
        let Stats {
            cycles,
            spills,
            heap_fallbacks,
            outer_copies,
            capacity,
            live_bytes,
            peak_live_bytes,
            required_bytes,
            cycle_bytes,
            spilled_bytes,
            recomputed_bytes,
            held_bytes: _,
            cached_bytes: _,
            bookkeeping_bytes: _,
            refusals: _,
            waits: _,
            timeouts: _,
            resizes: _,
        } = *stats;
        let counts = [cycles, spills, heap_fallbacks, outer_copies];
        for (cell, count) in self.counts.iter().zip(counts) {
            cell.store(count, Relaxed);
        }
        let sizes = [
            capacity,
            live_bytes,
            peak_live_bytes,
            required_bytes,
            cycle_bytes,
            spilled_bytes,
            bookkeeping_bytes,
            recomputed_bytes,
        ];
        for (cell, size) in self.sizes.iter().zip(sizes) {
            cell.store(size, Relaxed);
        }
    }

    /// The counts that [`publish`](Self::publish) leaves out, to spare each cycle the work.
    pub(crate) fn publish_incidents(&self, stats: &Stats) {
        let counts = [stats.refusals, stats.waits, stats.timeouts, stats.resizes];
        for (cell, count) in self.incidents.iter().zip(counts) {
            cell.store(count, Relaxed);
        }
    }

    pub(crate) fn mark_pooled(&self) {
        self.is_pooled.store(true, Relaxed);
    }

    pub(crate) fn is_pooled(&self) -> bool {
        self.is_pooled.load(Relaxed)
    }

    /// Keeps a pool's bytes lent for as long as the workspace or any of its blocks lives.
    pub(crate) fn keep(&self, share: PoolShare) {
        self.pool_share.get_or_init(|| share);
    }

    pub(crate) fn entry(&self) -> ReportEntry {
        let count = |index: usize| self.counts[index].load(Relaxed);
        let size = |index: usize| self.sizes[index].load(Relaxed);
        let incident = |index: usize| self.incidents[index].load(Relaxed);
        ReportEntry {
            thread: self.thread.clone(),
            id: self.id.clone(),
            memory: self.memory.clone(),
            stats: Stats {
                cycles: count(0),
                spills: count(1),
                heap_fallbacks: count(2),
                outer_copies: count(3),
                capacity: size(0),
                live_bytes: size(1),
                peak_live_bytes: size(2),
                required_bytes: size(3),
                cycle_bytes: size(4),
                spilled_bytes: size(5),
                bookkeeping_bytes: size(6),
                recomputed_bytes: size(7),
                refusals: incident(0),
                waits: incident(1),
                timeouts: incident(2),
                resizes: incident(3),
                held_bytes: self.held(),
                cached_bytes: self.cached(),
            },
        }
    }
}

/// Bytes that count against a workspace until this is dropped.
pub(crate) struct Charge<'a> {
    counters: &'a SharedCounters,
    bytes: usize,
}

impl Charge<'_> {
    /// Leaves the bytes counted, for a block to [resume](SharedCounters::resume_charge).
    pub(crate) fn keep(self) {
        std::mem::forget(self);
    }
}

impl Drop for Charge<'_> {
    fn drop(&mut self) {
        self.counters.held.fetch_sub(self.bytes, Relaxed);
    }
}

fn lock(list: &CounterList) -> MutexGuard<'_, Vec<Weak<SharedCounters>>> {
    list.lock().unwrap_or_else(PoisonError::into_inner)
}
