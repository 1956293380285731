//! The handles that users hold.

use std::fmt;
use std::rc::Rc;

use crate::arena::Arena;
use crate::sizing::SizeRequest;
use crate::{Config, PlanStats, Recording, Result, Stats, events, thread};

/// Memory that is taken once and reused on every cycle. It belongs to the thread that made it.
///
/// A clone is another handle to the same workspace.
///
/// ```
/// # use ndspace_arena::*;
/// let workspace = Workspace::new(&Config::learning())?;
/// for _ in 0..10 {
///     let scope = workspace.enter();
///     let mut squares = scope.scratch_with(1024, |i| (i * i) as f32)?;
///     squares.reverse();
/// }
/// let stats = workspace.stats();
/// assert_eq!((stats.capacity, stats.spills), (4096, 1)); // only the first cycle allocated
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
pub struct Workspace(pub(crate) Rc<Arena>);

impl Workspace {
    /// Makes an unnamed workspace, which lives as long as its handles and guards.
    ///
    /// # Errors
    ///
    /// [`Config`](crate::ErrorKind::Config) if the config contradicts itself, and
    /// [`OutOfMemory`](crate::ErrorKind::OutOfMemory) or [`Io`](crate::ErrorKind::Io) if its block or its
    /// file cannot be had.
    pub fn new(config: &Config) -> Result<Self> {
        Self::with_id(None, config)
    }

    pub(crate) fn with_id(id: Option<&str>, config: &Config) -> Result<Self> {
        Ok(Self(Rc::new(Arena::new(id, config)?)))
    }

    /// The workspace whose open cycle began last on this thread, if any is open.
    pub fn current() -> Option<Self> {
        thread::newest_open().map(Self)
    }

    /// Opens a scope. It begins a cycle, or joins the one that is open.
    pub fn enter(&self) -> Scope {
        let begun = self.0.open();
        let scope = Scope(Guard(self.clone()));
        if let Some(cycle) = begun.filter(|_| !self.is_frozen()) {
            self.0.span.set(events::cycle(&self.0, cycle));
        }
        scope
    }

    /// Runs `body` in a scope.
    ///
    /// The result cannot borrow the scope: return a number, or an array after `detach`.
    ///
    /// ```
    /// # use ndspace_arena::*;
    /// let workspace = Workspace::new(&Config::learning())?;
    /// let total: usize = workspace.scoped(|scope| Ok(scope.scratch_with(4, |i| i)?.iter().sum()))?;
    /// assert_eq!(total, 6);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn scoped<R>(&self, body: impl FnOnce(&Scope) -> Result<R>) -> Result<R> {
        body(&self.enter())
    }

    /// As [`scoped`](Self::scoped), with an error type of your own.
    ///
    /// ```
    /// # use ndspace_arena::*;
    /// fn first_byte(workspace: &Workspace, text: &str) -> Result<u8, Box<dyn std::error::Error>> {
    ///     workspace.try_scoped(|scope| Ok(scope.scratch(16, text.parse::<u8>()?)?[0]))
    /// }
    /// assert!(first_byte(&Workspace::new(&Config::learning())?, "ten").is_err());
    /// # Ok::<(), Error>(())
    /// ```
    pub fn try_scoped<R, E>(&self, body: impl FnOnce(&Scope) -> Result<R, E>) -> Result<R, E> {
        body(&self.enter())
    }

    /// The name given to [`named`](Self::named), unless the workspace is unnamed.
    #[doc(alias = "name")]
    pub fn id(&self) -> Option<&str> {
        self.0.id()
    }

    /// The counters as they stand now.
    pub fn stats(&self) -> Stats {
        self.0.stats()
    }

    /// How its plans serve it, if it is [planned](Config::planned) and has a block.
    pub fn plans(&self) -> Option<PlanStats> {
        self.0.plans()
    }

    /// Records the next cycle to begin, for [`take_recording`](Self::take_recording).
    ///
    /// That cycle is placed as it would be otherwise, but it is slower and uses the heap. A
    /// [frozen](Self::freeze) workspace records nothing. In any other cycle, an op only tests a flag.
    pub fn record(&self) {
        self.0.record_next_cycle();
    }

    /// Hands over the latest cycle that was [recorded](Self::record) to its end. It is an error if
    /// there is none.
    pub fn take_recording(&self) -> Result<Recording> {
        self.0.take_recording()
    }

    /// The config that the workspace was made with.
    pub fn config(&self) -> &Config {
        &self.0.config
    }

    /// Whether a cycle is open.
    pub fn is_open(&self) -> bool {
        self.0.guards.get() > 0
    }

    /// Ends learning, and grows the block to what the cycles so far required, under any policy.
    ///
    /// In an open cycle it acts when that ends. If the memory cannot be had, the old size stays.
    pub fn learn(&self) -> Result<()> {
        self.0.request_size(SizeRequest::Learn)
    }

    /// Shrinks the block to what the latest cycle required, and returns the rest to the system.
    /// It does not go below the initial size or [`min_size`](Config::min_size). A planned workspace
    /// is left with a plan for that cycle alone.
    ///
    /// In an open cycle it acts when that ends. Leases keep the old block until they drop.
    pub fn trim(&self) -> Result<()> {
        self.0.request_size(SizeRequest::Trim)
    }

    /// Readies a warmed-up workspace for deadlines. From now on it never allocates, frees, resizes,
    /// plans, waits or logs.
    ///
    /// It ends learning, makes the block resident, and reserves resident bookkeeping for twice the
    /// buffers that were alive at once, or for [`reserve_buffers`](Config::reserve_buffers). On Linux
    /// it also maps the program's code.
    ///
    /// After that, a request that does not fit and a heap fallback are errors, which were made
    /// ahead. Neither making nor dropping one allocates. Up to eight that are alive at once have the
    /// op, the shape, the line and the sizes; further ones only name the workspace.
    ///
    /// A cycle that differs from its plans is placed online. [`learn`](Self::learn) and
    /// [`trim`](Self::trim) fail. A debug mode that leaves the workspace no block also leaves it
    /// unfrozen.
    ///
    /// ```
    /// # use ndspace_arena::*;
    /// let workspace = Workspace::new(&Config::learning())?;
    /// drop(workspace.enter().scratch(512, 0.0f32)?); // the largest cycle
    /// workspace.freeze()?;
    ///
    /// let scope = workspace.enter();
    /// assert!(scope.scratch(512, 0.0f32).is_ok());
    /// assert_eq!(scope.scratch(513, 0.0f32).unwrap_err().kind(), ErrorKind::WorkspaceFull);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If a cycle is open or a lease is out, if the block is missing or too small for the cycles so
    /// far, or if the workspace is a bypass, has a budget or maps a file. It stays usable.
    pub fn freeze(&self) -> Result<()> {
        self.0.freeze()
    }

    /// Whether it has been [frozen](Self::freeze).
    #[inline]
    pub fn is_frozen(&self) -> bool {
        self.0.is_frozen()
    }
}

impl fmt::Debug for Workspace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Workspace")
            .field("id", &self.id())
            .field("stats", &self.stats())
            .finish()
    }
}

/// A guard that keeps a cycle open and its workspace alive. Arrays made in it borrow it.
///
/// Guards may close in any order. The cycle ends when its last guard drops, by a panic too.
///
/// Tasks that take turns on one thread can each open a guard before the last has closed, so that
/// the cycle never ends. The workspace still learns: after every eighth guard that closes, a block
/// that has proved too small grows, if the config allows growth and the limit has room for both
/// blocks. The old block is freed with its last array. Shrinking, making a plan and reclaiming
/// forgotten arrays wait for the end of the cycle, when the block gets the size that it would have
/// had with a single guard.
///
/// ```
/// # use ndspace_arena::*;
/// let workspace = Workspace::new(&Config::strict(1 << 20))?;
/// {
///     let scope = workspace.enter();
///     let _bytes = scope.scratch(256, 0u8)?;
///     assert_eq!(workspace.stats().live_bytes, 256);
/// }
/// assert!(!workspace.is_open());
/// # Ok::<(), Error>(())
/// ```
#[must_use = "the scope closes when its guard is dropped"]
pub struct Scope(Guard);

/// A field of its own, so that the cycle ends even if a subscriber panics in `Scope::drop`.
struct Guard(Workspace);

impl Scope {
    /// The workspace that this scope holds open.
    #[inline]
    pub fn workspace(&self) -> &Workspace {
        &self.0.0
    }

    #[inline]
    pub(crate) fn arena(&self) -> &Arena {
        &self.workspace().0
    }
}

impl Drop for Scope {
    fn drop(&mut self) {
        // The span ends while the cycle is still open. A subscriber that enters the workspace
        // then joins this cycle, instead of beginning one span after another.
        if self.arena().guards.get() == 1 {
            self.arena().span.set(None);
        }
    }
}

impl Drop for Guard {
    #[allow(unsafe_code)]
    fn drop(&mut self) {
        // SAFETY: `enter` called `open` for this guard, and what is being dropped is not borrowed.
        unsafe { self.0.0.close() }
    }
}

impl fmt::Debug for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Scope").field(self.workspace()).finish()
    }
}
