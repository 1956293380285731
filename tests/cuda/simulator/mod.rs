//! The simulated driver itself, on which the other tests rest.

mod accesses;
mod instructions;
mod ptx;
mod races;
mod shipped;
mod traces;
