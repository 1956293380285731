//! Scoped workspace memory for array compute: a loop takes its memory once and reuses it on every
//! turn, and an array that would outlive its scope is a compile error.
//!
//! ```
//! use ndspace::prelude::*;
//!
//! let workspace = Workspace::new(&Config::learning())?;
//! let mut state = Array::full([1000], 1.0f32)?;
//! for _ in 0..10 {
//!     let scope = workspace.enter();
//!     let next = (state.within(&scope) * 0.5 + 1.0).sqrt()?;
//!     state.assign(&next)?;
//! }
//! assert_eq!(workspace.stats().spilled_bytes, 0);
//! # Ok::<(), Error>(())
//! ```
//!
//! | To | See |
//! |---|---|
//! | Manage memory | [`Workspace`], [`Config`], [`Scope`], [`Stats`] |
//! | Share one bound among threads and tasks | [`WorkspacePool`] |
//! | Serve other crates' arrays, or test that a loop is steady | [`Routed`], [`check_steady`] |
//! | Find where memory goes | [`Recording`], [`Process`] |
//! | Meet deadlines | [`Workspace::freeze`], [`single_threaded`] |
//! | Pack buffers of known lifetimes | [`pack`] |
//! | Compute | [`Array`], [`Device`], [`set_threads`] |
//! | Train | [`autograd`], [`nn`], [`optim`], [`data`] |
//! | Train on several threads, GPUs or machines | [`parallel`] |
//! | Save and load | [`checkpoint`], [`files`] |
//!
//! # Features
//!
//! | Feature | Adds |
//! |---|---|
//! | `cuda`, the default | NVIDIA GPUs. It needs no toolkit to build, and the API is the same without it |
//! | `ndarray` | Views to and from ndarray 0.17, without a copy |
//! | `serde` | `Serialize` for [`Stats`], [`PlanStats`], [`PoolStats`] and [`Report`] |
//! | `mpi` | What [`parallel::mpi`] needs. It links an MPI library |
//!
//! # Stability
//!
//! What these pages show keeps working in later releases. That does not cover the wording of
//! messages, the last bits of computed floats, hidden items, or the `ndspace-*` crates used directly,
//! other than `ndspace-arena`.
//! A release may add items, also to the [`prelude`], and variants or fields to what is
//! `#[non_exhaustive]`.

pub mod autograd;
pub mod checkpoint;
pub mod data;
mod metric;
mod model;
pub mod nn;
pub mod optim;
pub mod parallel;
mod process;
mod single_threaded;

/// Collections that can live in a [`Scope`].
pub use allocator_api2;
#[doc(inline)]
pub use ndspace_arena::pack;
pub use ndspace_arena::{
    ArrayGroup, BlockSource, Config, DebugMode, Error, ErrorKind, Footprint, Learning, Memory,
    PlanStats, Recording, Report, ReportEntry, Result, Routed, Scope, Scratch, Spill, Stats,
    Tradeoff, Workspace, check_steady,
};
pub use ndspace_arena::{PoolStats, PooledScope, PooledWorkspace, WorkspacePool};
pub use ndspace_array::{
    AnyArray, Array, Axes, DType, Device, Element, Float, GpuInfo, MAX_RANK, Mask, Number, Operand,
    Rng, ViewMut, bf16, f16, set_threads, threads,
};
pub use ndspace_array::{Condition, IntegerAbs, Term, TermOperand};
pub use ndspace_array::{Replacement, SortOrder};
#[doc(inline)]
pub use ndspace_files as files;
pub use process::Process;
pub use single_threaded::single_threaded;

/// What most programs need: `use ndspace::prelude::*`.
pub mod prelude {
    #[doc(no_inline)]
    pub use crate::{
        Array, Config, DType, DebugMode, Device, Error, ErrorKind, Float, Learning, Mask, Result,
        Rng, Scope, Spill, Stats, Workspace,
        autograd::{CrossEntropyOptions, Grads, Param, Tape, Var},
        checkpoint::Checkpoint,
        data::{Dataset, Loader},
        module,
        nn::{
            AvgPool2d, BatchNorm, Conv1d, Conv2d, ConvOptions, ConvTranspose2d, Dropout, Embedding,
            Flatten, Gelu, GroupNorm, Init, Lambda, Layer, LayerNorm, Linear, LstmCell, MaxPool2d,
            Mean, Mode, Module, MultiHeadAttention, Name, PoolOptions, Recompute, Relu, RmsNorm,
            Rotary, Sequential, Sigmoid, State, Swish, Tanh, Upsample,
        },
        optim::{Adam, Cosine, MultiStep, Optimizer, Schedule, Sgd},
        parallel::{self, Replica},
    };
    #[doc(no_inline)]
    pub use crate::{IntegerAbs, Replacement, SortOrder};
}
