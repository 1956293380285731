//! The `train` example, run as its users run it.

mod bad_input;
mod cnn;
mod data;
mod resume;
mod runs;
mod support;
