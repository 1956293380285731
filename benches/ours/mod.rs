//! ndspace's jobs, for both the criterion suite and the comparison with peers.

pub mod arrays;
pub mod memory;
mod networks;
pub mod training;
