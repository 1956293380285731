//! `Array` through its public interface.

mod bad_input;
mod display;
mod homes;
mod model;
mod properties;
