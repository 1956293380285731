//! The ops: each checks its operands, picks a home for its result, and runs one or more calls.

mod attention;
mod bit_mask;
mod chain;
mod composed_attention;
mod dropout;
mod elementwise;
mod equality;
pub(crate) mod flat;
mod fuse;
mod gather;
mod image;
mod integer_abs;
mod layer_norm;
mod logic;
mod matmul;
mod operand;
mod operators;
mod power;
mod reduce;
mod softmax;
mod tiled_loss;
mod update;

pub use attention::Mask;
pub use fuse::{Condition, Term, TermOperand};
pub use image::{ConvOptions, Pair, PoolOptions};
pub use integer_abs::IntegerAbs;
pub(crate) use operand::Arg;
pub use operand::Operand;

/// Every public function of an op's module is one of the raw forms.
pub(crate) mod raw {
    pub use super::fuse::raw::*;
    pub use super::{
        attention::*, bit_mask::*, dropout::*, elementwise::*, gather::*, image::*, layer_norm::*,
        matmul::*, operators::*, reduce::*, softmax::*, tiled_loss::*, update::*,
    };
}
