//! Workspaces, scopes and placement for ndspace. This crate knows bytes, not arrays.
//! Depend on `ndspace`: only what it re-exports from here is stable.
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
//! # Why it is sound
//!
//! 1. Whatever points into a cycle borrows one of its guards, and a guard keeps its workspace
//!    alive. So when the last guard closes, all that is left was forgotten and can be reclaimed.
//! 2. Only the owning thread touches a workspace's state. Another thread reads the fields that
//!    never change, and gives buffers back through an atomic list.
//! 3. A ring's buffer can outlive everything else, so it holds its own block and that list, and
//!    its bytes are reused only after it has come back.
//! 4. No subscriber and no [`BlockSource`] runs while a workspace's state is borrowed.
//! 5. A plan is checked for overlaps when it is made, and used only while the cycle has done
//!    what it recorded.

mod arena;
mod blocks;
mod buffers;
mod config;
mod debug;
mod draft;
mod error;
mod events;
mod named;
pub mod pack;
mod placement;
mod plan;
mod recording;
mod report;
mod stats;
mod sync;
mod thread;
mod workspace;

pub use blocks::memory::{BlockSource, Memory};
pub use buffers::scratch::Scratch;
pub use config::{Config, Learning, Spill};
pub use debug::DebugMode;
pub use error::{Error, ErrorKind, Result};
pub use plan::PlanStats;
pub use recording::Recording;
pub use report::{Report, ReportEntry};
pub use stats::Stats;
pub use workspace::{Scope, Workspace};

/// The byte-level interface on which the other ndspace crates build. It may change in any release.
#[doc(hidden)]
pub mod raw {
    pub use crate::buffers::buffer::{Buffer, Request};
    pub use crate::buffers::home::Home;
    pub use crate::buffers::records::Records;
    pub use crate::draft::Draft;
}
