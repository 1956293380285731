//! The counters of a workspace that every thread may read.
//!
//! They guard no memory, so all accesses are relaxed.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::{panic, thread};

use thread_local::ThreadLocal;

use crate::{Config, ReportEntry, Stats};

type Boards = Mutex<Vec<Weak<Board>>>;

/// A list per thread, so that threads make workspaces without contention. A dead thread's list
/// goes to the next thread, which is harmless: each board names its own thread.
static LISTS: ThreadLocal<Boards> = ThreadLocal::new();

/// It lives as long as its workspace or any of that one's blocks, which leases can prolong.
pub(crate) struct Board {
    /// The order of creation.
    serial: u64,
    id: Option<String>,
    thread: String,
    memory: String,
    held: AtomicUsize,
    counts: [AtomicU64; 4],
    sizes: [AtomicUsize; 6],
}

impl Board {
    pub(crate) fn register(id: Option<&str>, config: &Config) -> Arc<Self> {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let thread = thread::current();
        let board = Arc::new(Self {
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
            counts: Default::default(),
            sizes: Default::default(),
        });
        if let Some(list) = own_list() {
            let mut list = lock(list);
            if list.len() == list.capacity() {
                list.retain(|board| board.strong_count() > 0);
            }
            list.push(Arc::downgrade(&board));
        }
        board
    }

    /// Every board in the process, oldest first.
    pub(crate) fn all() -> Vec<Arc<Self>> {
        let mut boards = Vec::new();
        for list in &LISTS {
            boards.extend(lock(list).iter().filter_map(Weak::upgrade));
        }
        boards.sort_by_key(|board| board.serial);
        boards
    }

    /// The bytes of the workspace's blocks and spills that are not yet freed.
    pub(crate) fn held(&self) -> usize {
        self.held.load(Relaxed)
    }

    /// Counts `bytes` as held until the charge is dropped, unless the sum overflows.
    pub(crate) fn charge(self: &Arc<Self>, bytes: usize) -> Option<Charge> {
        // Only the owning thread adds, so the sum cannot rise in between.
        self.held().checked_add(bytes)?;
        self.held.fetch_add(bytes, Relaxed);
        let board = Arc::clone(self);
        Some(Charge { board, bytes })
    }

    #[inline]
    pub(crate) fn publish(&self, stats: &Stats) {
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
            held_bytes: _,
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
        ];
        for (cell, size) in self.sizes.iter().zip(sizes) {
            cell.store(size, Relaxed);
        }
    }

    pub(crate) fn entry(&self) -> ReportEntry {
        let count = |index: usize| self.counts[index].load(Relaxed);
        let size = |index: usize| self.sizes[index].load(Relaxed);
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
                held_bytes: self.held(),
            },
        }
    }
}

/// Bytes that count against a workspace.
pub(crate) struct Charge {
    board: Arc<Board>,
    bytes: usize,
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.board.held.fetch_sub(self.bytes, Relaxed);
    }
}

/// The `thread_local` crate panics once its own destructor has run, so it is asked only once. A
/// thread that makes its first workspace that late goes unlisted.
fn own_list() -> Option<&'static Boards> {
    thread_local!(static OWN: Cell<Option<&'static Boards>> = const { Cell::new(None) });
    if OWN.get().is_none() {
        OWN.set(panic::catch_unwind(|| LISTS.get_or_default()).ok());
    }
    OWN.get()
}

fn lock(list: &Boards) -> MutexGuard<'_, Vec<Weak<Board>>> {
    list.lock().unwrap_or_else(PoisonError::into_inner)
}
