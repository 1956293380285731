//! Datasets, and a loader that serves their batches from a circular workspace.

mod dataset;
mod loader;
mod seed;
mod staging;

pub use dataset::Dataset;
pub use loader::{Epoch, Loader};
pub use seed::EpochSeed;
