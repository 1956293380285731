//! The ops: each checks its operands, picks a site, and calls a kernel.

mod elementwise;
mod gather;
mod logic;
mod matmul;
mod operand;
mod operators;
mod reduce;
mod softmax;
mod update;

pub use operand::Operand;

pub(crate) mod raw {
    pub use super::{
        elementwise::{add_to, binary, scale, unary, unary_grad},
        gather::{scatter_add, take_in},
        matmul::{linear, matmul_into},
        operators::or_panic,
        reduce::{keep_axes, sum_to},
        softmax::cross_entropy,
        update::{adam, sgd},
    };
}
