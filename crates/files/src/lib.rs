//! The file formats of [ndspace](https://docs.rs/ndspace), which re-exports this crate as
//! `ndspace::files`.
//!
//! | Format | Read | Write |
//! |---|---|---|
//! | safetensors, whole or in shards | [`Safetensors::open`] | [`Safetensors::save`] |
//! | `.npy` | [`read_npy`] | [`save_npy`] |
//! | `.npz` | [`Npz::open`] | [`Npz::save`], [`Npz::save_compressed`] |
//! | IDX | [`read_idx`], [`Split::from_idx_folder`] | |
//! | CSV | [`Csv::read`] | |
//!
//! Files hold no device. A reader takes a [`Source`], usually a path, and a [`Place`]: a `&Device`
//! or a `&Scope`. It checks what a header claims before it reserves memory, and its errors name
//! the file.
//!
//! # Conversions
//!
//! The caller chooses the element type. Anything reads as a float, `f16` and `bf16` included,
//! rounded if need be and converted a piece at a time.
//! Integers and booleans read as any integer type that their values fit. The rest is an error.
//!
//! # Saving
//!
//! Every save is atomic and durable. If it fails or the process dies, the old file stays whole.
//! Once it returns, the new file is on the disk. A save goes through a symbolic link, also to a
//! file that does not exist yet. Where a network share refuses macOS's full flush, a plain `fsync`
//! takes its place.

mod atomic;
mod csv;
mod encode;
mod idx;
mod numpy;
mod place;
mod safetensors;
mod source;
mod split;
mod stored;
mod text;

pub use csv::{Csv, Decimal, Table};
pub use idx::read_idx;
pub use numpy::{Npz, read_npy, save_npy};
pub use place::Place;
pub use safetensors::Safetensors;
pub use source::Source;
pub use split::{Labelled, Split};
pub use stored::{Info, Stored};
pub use text::read_text;

/// The cells of a CSV file as text, for the `pack` example. It may change in any release.
#[doc(hidden)]
pub mod raw {
    pub use crate::csv::rows::{Sheet, SheetRow};
}
