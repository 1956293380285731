//! Integer arithmetic on shapes and strides. Nothing here touches an element.
#![forbid(unsafe_code)]

mod axes;
mod layout;
mod runs;
mod shape;
mod tiles;

pub use axes::Axes;
pub(crate) use axes::AxisSet;
pub(crate) use layout::Layout;
pub(crate) use runs::{Runs, StridedRun};
pub use shape::{MAX_RANK, Shape};
pub(crate) use tiles::{StridedBlock, Tiles};
