//! Models and checkpoints in files. The formats themselves are tested in `crates/files`.

mod checkpoints;
mod downloads;
mod kills;
mod models;
mod python;
mod reader;
mod support;
mod version_2;
