//! The ops: each checks its operands, picks a site, and calls a kernel.

mod attention;
mod dropout;
mod elementwise;
mod gather;
mod layer_norm;
mod logic;
mod matmul;
mod operand;
mod operators;
mod power;
mod reduce;
mod softmax;
mod update;

pub use attention::Mask;
pub use operand::Operand;

pub(crate) mod raw {
    pub use super::{
        attention::attention_grad,
        dropout::dropout,
        elementwise::{add_to, binary, scale, unary, unary_grad},
        gather::{scatter_add, take_in},
        layer_norm::layer_norm_grad,
        matmul::{linear, matmul_into},
        operators::or_panic,
        reduce::{keep_axes, sum_to},
        softmax::cross_entropy,
        update::{adam, sgd},
    };
}
