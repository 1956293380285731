//! `Array` through its public interface.

mod bad_input;
mod display;
mod empty;
mod homes;
mod model;
mod properties;
mod strided;
