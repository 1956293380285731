//! Workspace memory for loops, without arrays. `ndspace` builds on it, and exports the same types.
//!
//! A [`Workspace`] takes a block of memory once and hands it out again on every turn of a loop.
//! A turn is a *cycle*: it begins when the first [`Scope`] opens and ends when the last closes.
//!
//! ```
//! use ndspace_arena::{Config, Workspace};
//!
//! let workspace = Workspace::new(&Config::strict(1 << 20))?;
//! for _ in 0..3 {
//!     let _scope = workspace.enter();
//! }
//! assert_eq!(workspace.stats().cycles, 3);
//! # Ok::<(), ndspace_arena::Error>(())
//! ```
//!
//! | To | See |
//! |---|---|
//! | Take slices | [`Scope::scratch`] |
//! | Keep collections in a scope | [`allocator_api2`] |
//! | Choose a size and a limit | [`Config`], [`Stats`] |
//! | Share one bound among threads | [`WorkspacePool`] |
//! | Serve other code's allocations | [`Routed`], [`Workspace::route`] |
//! | Meet deadlines | [`Workspace::freeze`] |
//! | Supply the memory yourself | [`BlockSource`] |
//! | Pack buffers of known lifetimes | [`pack`] |
//!
//! # Features
//!
//! None is on by default.
//!
//! | Feature | Adds |
//! |---|---|
//! | `mapped-files` | `Config::map_temp_file` and `Config::map_file` |
//! | `reports` | A [`Recording`] as a page or a picture: `to_html`, `to_svg` and `save` |
//! | `tracing` | A span for each cycle, and events for spills, resizes and plans |
//! | `serde` | `Serialize` for [`Stats`], [`PlanStats`], [`PoolStats`] and [`Report`] |
//!
//! # Stability
//!
//! What these pages show keeps working in later releases. That does not cover the wording of
//! messages or hidden items. A release may add items, and variants or fields to what is
//! `#[non_exhaustive]`.

// How it is laid out
//
// Start at `arena`, whose head shows the ways that an allocation can go.
//
// | Module | Its job |
// |---|---|
// | `workspace`, `config`, `stats` | What users hold, set and read |
// | `buffers` | The counted handle, its header, and its way back from any thread |
// | `arena` | A workspace's state: cycles, the fast and slow paths, spills and resizing |
// | `ledger` | Which memory each live buffer uses, and the counters |
// | `strategy` | The choice of offsets: online, planned or ring |
// | `placer`, `plan`, `pack` | The online placer; plans and their replay; the packer |
// | `sizing` | How large the block should be |
// | `blocks`, `bookkeeping` | Where the memory for arrays comes from, and that for bookkeeping |
// | `recording` | One cycle, buffer by buffer, as a page or a picture |
// | `pool` | Workspaces that threads and tasks share under one bound |
// | `routing` | The global allocator that serves other code from a workspace, and the check for steady loops |
// | `registry` | Workspaces by name, and the table of all threads' counters |
// | `events`, `messages`, `refusals` | What `tracing` is told, the text of errors, and errors made ahead |
//
// Why it is sound
//
// 1. Whatever points into a cycle borrows one of its guards, and a guard keeps its workspace
//    alive. So when the last guard closes, all that is left was forgotten and can be reclaimed.
// 2. Only the owning thread touches a workspace's state. Another thread reads the fields that
//    never change, and gives buffers back through an atomic list.
// 3. A ring's buffer can outlive everything else, so it holds its own block and that list, and
//    its bytes are reused only after it has come back.
// 4. No subscriber and no `BlockSource` runs while a workspace's state is borrowed.
// 5. A plan is checked for overlaps when it is made, and used only while the cycle has done
//    what it recorded.
// 6. A routed allocation ends only when it is freed, and keeps its own memory alive.

mod arena;
mod attachments;
mod blocks;
mod bookkeeping;
mod budget;
mod buffers;
#[cfg(all(target_os = "linux", not(miri)))]
mod code_pages;
mod config;
mod debug;
#[cfg(feature = "reports")]
mod draft;
mod error;
mod events;
mod eviction;
mod ledger;
mod messages;
mod out_of_memory;
pub mod pack;
mod placer;
mod plan;
mod pool;
#[cfg_attr(not(feature = "reports"), allow(dead_code))]
mod recording;
mod refusals;
mod registry;
mod routing;
mod shortage;
mod sizing;
mod stats;
mod strategy;
mod sync;
mod table;
mod thread;
mod workspace;

/// Collections that can live in a [`Scope`].
pub use allocator_api2;
pub use blocks::memory::{BlockSource, Memory};
pub use buffers::scratch::Scratch;
pub use config::{Config, Learning, Spill};
pub use debug::DebugMode;
pub use error::{Error, ErrorKind, Result};
pub use plan::PlanStats;
pub use pool::WorkspacePool;
pub use pool::pooled::{PooledScope, PooledWorkspace};
pub use pool::stats::PoolStats;
pub use recording::{ArrayGroup, Footprint, Recording, Tradeoff};
pub use registry::report::{Report, ReportEntry};
pub use routing::{Routed, check_steady};
pub use stats::Stats;
pub use workspace::{Scope, Workspace};

/// The byte-level interface on which the other ndspace crates build. It may change in any release.
#[doc(hidden)]
pub mod raw {
    pub use crate::arena::Labeller;
    pub use crate::attachments::{attachment, cycle_id};
    pub use crate::bookkeeping::node_allocator::NodeAllocator;
    pub use crate::buffers::buffer::SharedBuffer;
    pub use crate::buffers::home::Home;
    pub use crate::buffers::request::Request;
    pub use crate::buffers::scratch::scratch_buffer;
    #[cfg(feature = "reports")]
    pub use crate::draft::Draft;
    pub use crate::eviction::tracker::{Repeating, Role, Tracked, Tracker};
    pub use crate::recording::{Label, LayerHint, describe};
}
