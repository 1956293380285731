//! Shares large kernels among threads.
//!
//! A kernel gathers a [`Team`] for its cost, cuts its output into parts, and has the team compute
//! them. No value may depend on where the cuts fall. `pool` holds the threads.

mod pool;
mod sync;

use std::cell::Cell;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, TryLockError};
use std::time::{Duration, Instant};

pub use pool::helped_parts;
use pool::{Parts, Pool, Work, compute};

use crate::Element;

const MAX_THREADS: usize = 256;
/// The least cost that repays handing a part to another thread.
const GRAIN: usize = 12_000;
/// A worker keeps its scratch for good, so a kernel that needs more than this is not shared.
const MAX_SCRATCH_BYTES: usize = 64 << 20;
/// Callers that have met are taken to be busy for this long, between their large kernels too.
const CONTENTION_MEMORY: Duration = Duration::from_millis(5);

static POOL: Mutex<Pool> = Mutex::new(Pool::new());
/// The setting, or 0 until the default is needed.
static THREADS: AtomicUsize = AtomicUsize::new(0);
/// How many callers are inside a large kernel.
static CALLERS: AtomicUsize = AtomicUsize::new(0);
static LAST_CONTENTION: Mutex<Option<Instant>> = Mutex::new(None);

thread_local! {
    /// Set on workers and on callers with a team, so that a kernel within a part stays whole.
    static IN_TEAM: Cell<bool> = const { Cell::new(false) };
}

/// Sets how many threads a large op on the CPU may use, its caller included, for the whole process.
///
/// 0 restores the default (see [`threads`]), and more than 256 counts as 256. Neither results nor
/// a workspace's need depend on it.
pub fn set_threads(count: usize) {
    THREADS.store(count.min(MAX_THREADS), Relaxed);
}

/// How many threads a large op on the CPU may use, its caller included.
///
/// Unless [`set_threads`] says otherwise, it is the value of `NDSPACE_THREADS`, or else the number
/// of CPUs that the process may use. A value that is not a number above 0 is logged and ignored.
#[inline]
pub fn threads() -> usize {
    match THREADS.load(Relaxed) {
        0 => choose_threads(),
        count => count,
    }
}

#[cold]
fn choose_threads() -> usize {
    let request = std::env::var_os("NDSPACE_THREADS").unwrap_or_default();
    let request = request.to_string_lossy();
    let request = request.trim();
    let granted = request.parse().ok().filter(|&count: &usize| count > 0);
    let cpus = || std::thread::available_parallelism().map_or(1, usize::from);
    let count = granted.unwrap_or_else(cpus).min(MAX_THREADS);
    if let Err(chosen) = THREADS.compare_exchange(0, count, Relaxed, Relaxed) {
        return chosen;
    }
    if granted.is_none() && !request.is_empty() {
        tracing::warn!(
            "NDSPACE_THREADS={request} is ignored and {count} is used: \
             set it to a whole number above 0"
        );
    }
    count
}

/// While it lives, its thread shares no kernel with the pool.
#[derive(Debug)]
pub struct SingleThreaded {
    was_in_team: bool,
    same_thread: PhantomData<*const ()>,
}

impl SingleThreaded {
    /// For a thread that is one of several which fill the cores between them.
    pub fn begin() -> Self {
        Self {
            was_in_team: IN_TEAM.replace(true),
            same_thread: PhantomData,
        }
    }
}

impl Drop for SingleThreaded {
    fn drop(&mut self) {
        IN_TEAM.set(self.was_in_team);
    }
}

/// The threads that one kernel may use: its caller, and the pool's workers if they are free.
#[derive(Debug)]
pub struct Team {
    size: usize,
    pool: Option<MutexGuard<'static, Pool>>,
    /// Whether this team counts among the [`CALLERS`].
    counted: bool,
}

impl Team {
    /// Whether work of this cost may be shared. It lets small kernels skip all else.
    #[inline(always)]
    pub fn suits(cost: usize) -> bool {
        cost >= 2 * GRAIN && threads() > 1
    }

    /// A team for work that takes one thread about `cost` nanoseconds, where each member needs
    /// `scratch` elements of working space. The caller is alone if the work is small, or if other
    /// threads are computing too.
    pub fn gather<T: Element>(cost: usize, scratch: usize) -> Self {
        let mut team = Self {
            size: 1,
            pool: None,
            counted: false,
        };
        if !Self::suits(cost) || IN_TEAM.get() || is_forked() {
            return team;
        }
        IN_TEAM.set(true);
        team.counted = true;
        let bytes = scratch.saturating_mul(size_of::<T>());
        if !is_contended(CALLERS.fetch_add(1, Relaxed))
            && bytes <= MAX_SCRATCH_BYTES
            && let Some(mut pool) = take_pool()
        {
            team.size += pool.prepare(threads().min(cost / GRAIN) - 1, bytes);
            team.pool = Some(pool);
        }
        team
    }

    /// The number of threads, the caller included.
    pub fn size(&self) -> usize {
        self.size
    }

    /// Cuts `0..len` at multiples of `unit`, into at most one range per thread.
    pub fn ranges(&self, len: usize, unit: usize) -> impl Iterator<Item = Range<usize>> + use<> {
        even_ranges(len, unit, self.size)
    }

    /// Calls `work` once for each of `parts`, with the scratch of the thread that takes it. The
    /// caller's is `scratch`, and a worker's is at least as long as the team was gathered for.
    ///
    /// # Panics
    /// If `work` does on any thread, once all have stopped.
    pub fn share<T: Element, P>(
        mut self,
        mut parts: impl Iterator<Item = P> + Send,
        scratch: &mut [MaybeUninit<T>],
        work: impl Fn(P, &mut [MaybeUninit<T>]) + Sync,
    ) {
        // Both are called through pointers, so that each is compiled once.
        let (parts, work): (&mut Parts<'_, P>, &Work<'_, T, P>) = (&mut parts, &work);
        match &mut self.pool {
            Some(pool) if self.size > 1 => pool.share(self.size - 1, parts, scratch, work),
            _ => compute(&mut || parts.next(), scratch, work),
        }
    }

    /// [`share`](Self::share), for work that needs no scratch.
    pub fn for_each<P>(self, parts: impl Iterator<Item = P> + Send, work: impl Fn(P) + Sync) {
        self.share::<u8, P>(parts, &mut [], |part, _| work(part));
    }
}

impl Drop for Team {
    fn drop(&mut self) {
        if self.counted {
            self.pool = None;
            CALLERS.fetch_sub(1, Relaxed);
            IN_TEAM.set(false);
        }
    }
}

/// The pool, unless somebody has it.
fn take_pool() -> Option<MutexGuard<'static, Pool>> {
    match POOL.try_lock() {
        Ok(pool) => Some(pool),
        Err(TryLockError::Poisoned(pool)) => Some(pool.into_inner()),
        Err(TryLockError::WouldBlock) => None,
    }
}

/// Whether other callers are computing, or were a moment ago.
fn is_contended(others: usize) -> bool {
    let Ok(mut last) = LAST_CONTENTION.try_lock() else {
        return true;
    };
    if others > 0 {
        *last = Some(Instant::now());
    }
    others > 0 || last.is_some_and(|last| last.elapsed() < CONTENTION_MEMORY)
}

/// Whether the pool belongs to an ancestor. A forked child has its memory, but not its threads.
fn is_forked() -> bool {
    static OWNER: AtomicU32 = AtomicU32::new(0);
    let process = std::process::id();
    (OWNER.compare_exchange(0, process, Relaxed, Relaxed)).is_err_and(|owner| owner != process)
}

/// Cuts `0..len` at multiples of `unit` into at most `count` ranges, as even as they can be.
pub(crate) fn even_ranges(
    len: usize,
    unit: usize,
    count: usize,
) -> impl Iterator<Item = Range<usize>> {
    let units = len.div_ceil(unit);
    let count = count.min(units);
    let cut = move |n: usize| len.min((units / count * n + n.min(units % count)) * unit);
    (0..count).map(move |n| cut(n)..cut(n + 1))
}

/// Removes the first `len` elements of `rest`, and returns them.
#[inline]
pub(crate) fn take<'a, T>(rest: &mut &'a mut [T], len: usize) -> &'a mut [T] {
    rest.split_off_mut(..len).expect("the parts fit the whole")
}
