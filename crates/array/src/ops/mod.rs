//! The ops: each checks its operands, picks a home for its result, and runs one or more calls.

mod along_axis;
mod attention;
mod bit_mask;
mod chain;
mod cumsum;
mod dropout;
mod elementwise;
mod equality;
pub(crate) mod flat;
mod fuse;
mod gather;
mod grouped_norm;
mod image;
mod integer_abs;
mod layer_norm;
mod logic;
mod logsumexp;
mod matmul;
mod multinomial;
mod operand;
mod operators;
mod power;
mod rearrange;
mod reduce;
mod rotary;
mod softmax;
mod sort;
mod tiled_loss;
mod update;

pub use attention::Mask;
pub use fuse::{Condition, Term, TermOperand};
pub use image::{ConvOptions, Pair, PoolOptions};
pub use integer_abs::IntegerAbs;
pub use multinomial::Replacement;
pub(crate) use operand::Arg;
pub use operand::Operand;
pub use sort::SortOrder;

/// Every public function of an op's module is one of the raw forms.
pub(crate) mod raw {
    pub use super::fuse::raw::*;
    pub use super::{along_axis::*, cumsum::*, rearrange::*, sort::first_in_order};
    pub use super::{
        attention::*, bit_mask::*, dropout::*, elementwise::*, gather::*, image::*, layer_norm::*,
        matmul::*, operators::*, reduce::*, softmax::*, tiled_loss::*, update::*,
    };
    pub use super::{grouped_norm::*, rotary::*};
}
