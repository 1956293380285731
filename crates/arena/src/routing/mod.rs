//! Serves the large heap allocations of any code from a workspace.
//!
//! | Module | Its job |
//! |---|---|
//! | `allocator` | [`Routed`], which chooses between the workspace and the inner allocator |
//! | `this_thread` | Where this thread's allocations go |
//! | `router` | A workspace's routed memory, behind a lock and kept alive by its allocations |
//! | `memory`, `log` | Where an allocation goes, the bounds and the counters; a recorded cycle's events |
//! | `segment`, `holes` | A mapping with the pages that it holds, and its free offsets |
//! | `survivors` | Which allocations are likely to outlive their cycle |
//! | `owners` | From an address to its router, on any thread |
//! | `steady`, `place` | The check that a loop does not allocate, and where it did |
//!
//! Routed memory is apart from the block that scopes use. A scope's buffers end with their cycle,
//! while nothing but `dealloc` ends a routed one. So the allocator never touches an `Arena`, which
//! may be borrowed, gone or another thread's. `arena::routed` joins the two between calls.

mod allocator;
mod holes;
mod log;
mod memory;
mod owners;
mod place;
mod router;
mod segment;
mod steady;
mod survivors;
mod this_thread;

use std::panic::Location;

pub use self::allocator::Routed;
pub(crate) use self::memory::Bounds;
pub(crate) use self::router::Router;
pub(crate) use self::segment::Residence;
pub use self::steady::check_steady;
use self::this_thread::Route;
use crate::Workspace;

/// Smaller allocations stay with the inner allocator, which reuses them without system calls.
const SMALLEST: usize = 16 << 10;
/// Every routed allocation is aligned to this, and counts rounded up to it.
const UNIT: usize = 64;

impl Workspace {
    /// Runs `body` as one cycle, in which this thread's heap allocations of 16 KiB or more come
    /// from the workspace. The code needs no change: it may use ndarray, faer or plain `Vec`s.
    ///
    /// ```
    /// # use ndspace_arena as ndspace;
    /// use ndspace::{Config, Routed, Workspace};
    ///
    /// #[global_allocator]
    /// static HEAP: Routed = Routed::new(std::alloc::System);
    ///
    /// let workspace = Workspace::new(&Config::learning())?;
    /// let mut u = vec![1.0f32; 1 << 16];
    /// for _ in 0..5 {
    ///     u = workspace.route(|| u.iter().map(|x| x * 0.5).collect());
    /// }
    /// assert_eq!(workspace.stats().spilled_bytes, 0); // the last turn took no new memory
    /// drop(workspace);
    /// assert_eq!(u[0], 1.0 / 32.0);
    /// # Ok::<(), ndspace::Error>(())
    /// ```
    ///
    /// An allocation lives until it is freed, on any thread, also after the workspace is gone.
    /// [`trim`](Self::trim) returns the pages that none uses.
    ///
    /// An allocator cannot report an error. So what the workspace has no room for goes to the inner
    /// allocator, and counts as a [heap fallback](crate::Stats::heap_fallbacks). So does everything,
    /// if the workspace has a budget or is not in the host's ordinary memory.
    ///
    /// | Setting | In a route |
    /// |---|---|
    /// | `learning`, `planned` | The memory grows on demand. There are no plans |
    /// | `strict(n)`, `max_size(n)`, `limit(n)` | At most `n` bytes are routed. A `limit` caps routes and scopes together, which take the pages from each other |
    /// | `trim`, `shrink_after` | Unused pages go back, down to the initial size. On other systems than Linux, only a mapping that is wholly free does |
    /// | `prefault`, `lock_in_memory` | They apply to routed pages. A lock that the system refuses is a heap fallback |
    /// | `freeze` | The memory never grows again. What does not fit, and what is small, still reaches the heap |
    /// | A pool's workspace | Call `scope.workspace().route`. What outlives the loan no longer counts against the pool |
    /// | `bypass`, and the `bypass` and `spill` debug modes | Nothing is routed or counted |
    ///
    /// [`stats`](Self::stats) shows the sums of routes and scopes. An allocation that outlives its
    /// workspace counts nowhere. One that is reallocated moves to where a new one would go.
    ///
    /// # Panics
    ///
    /// If the program's global allocator is not a [`Routed`]. [`Routed::is_installed`] tells.
    #[track_caller]
    pub fn route<R>(&self, body: impl FnOnce() -> R) -> R {
        assert!(Routed::is_installed(), "{}", not_installed("route"));
        let scope = self.enter();
        let _route = Route::begin(scope.arena().begin_route(Location::caller()));
        body()
    }
}

/// Runs `body` with no route, so that a workspace's own blocks are not counted in another.
pub(crate) fn unrouted<R>(body: impl FnOnce() -> R) -> R {
    let _route = this_thread::wants(SMALLEST).then(|| Route::begin(None));
    body()
}

fn not_installed(function: &str) -> String {
    format!(
        "`{function}` needs `Routed` as the program's global allocator; add `#[global_allocator] \
         static HEAP: ndspace::Routed = ndspace::Routed::new(std::alloc::System);`"
    )
}
