//! Allocation-free CPU kernels for ndspace.
//!
//! Every kernel works on borrowed slices, and is written once over a small SIMD abstraction.
//! The instruction set is chosen at run time (see [`Isa`]), so no `RUSTFLAGS` are needed.
//!
//! All kernels keep these promises:
//!
//! - They do not allocate: the output and any scratch are passed in. Large ones share their work
//!   with a pool of [`threads`], which allocates only to start a worker or to enlarge its scratch.
//! - They write all of their output, and return it as an initialised slice. So a caller needs no
//!   `unsafe` to read it.
//! - Results depend on the values, the shapes, the strides and the instruction set, never on
//!   addresses or on the number of threads.
//! - Lengths that do not fit together are a bug in the caller, and panic.
//!
//! ```
//! use ndspace_ops::{Binary, Dst, Formula, Src, Unary};
//!
//! let mut x = [-2.0_f32, 0.5, 3.0];
//! Binary::Mul.run([Src::Dst, Src::Scalar(2.0)], Dst::Init(&mut x));
//! Unary::Relu.run([Src::Dst], Dst::Init(&mut x));
//! assert_eq!(x, [0.0, 1.0, 6.0]);
//! ```
//!
//! Every kernel is compiled for each instruction set and float type, which is much of a first build.
//! So code that only plans or loops depends on the element type alone, and only `f32` gets extra
//! copies of a loop for rare shapes. A build without optimisation warns once, through `tracing`.
//!
//! Element-wise ops and optimiser updates are formulas over [`Arithmetic`] and [`Real`].
//! Another back end implements those traits and calls `eval` to get the same ops.

mod adam_8bit;
mod bit_mask;
mod cast;
mod cumsum;
mod element;
mod formula;
mod fuse;
mod image;
mod isa;
mod kernels;
mod matmul;
mod operand;
mod optim;
mod reduce;
mod sequence;
mod share;
mod simd;
mod softmax;
mod strided;
mod threads;
mod tiled_loss;

// Every public item of a family of kernels is exported, so that a new one needs no line here.
pub use {
    bit_mask::*, image::*, matmul::*, optim::*, reduce::*, sequence::*, softmax::*, tiled_loss::*,
};

pub use adam_8bit::*;
pub use cast::cast;
pub use cumsum::{Summand, cumsum};
pub use element::{DType, Element, Float, Number};
pub use formula::{Arithmetic, Binary, Formula, Keeps, MulAdd, Pow, Real, Unary, UnaryGrad};
pub use fuse::*;
pub use half::{bf16, f16};
pub use isa::Isa;
pub use operand::{Dst, Src};
pub use strided::*;
pub use threads::{SingleThreaded, Team, helped_parts, set_threads, threads};
