//! ndspace's jobs, for both the criterion suite and the comparison with peers.

pub mod arrays;
pub mod memory;
pub mod networks;
pub mod training;
