//! The ops: each checks its operands, picks a site, and calls a kernel.

mod attention;
mod dropout;
mod elementwise;
mod equality;
mod flat;
mod gather;
mod image;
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
pub use image::{ConvOptions, Pair, PoolOptions};
pub use operand::Operand;

pub(crate) mod raw {
    pub use super::{
        attention::{attention_grad, self_attention},
        dropout::dropout,
        elementwise::{add_to, binary, scale, unary, unary_grad},
        gather::{scatter_add, take_in},
        image::{
            avg_pool2d, avg_pool2d_grad, centred_affine, centred_dot, conv2d, conv2d_input_grad,
            conv2d_weight_grad, conv2d_weight_shape, max_pool2d, max_pool2d_grad, per_channel,
            sum_per_channel,
        },
        layer_norm::layer_norm_grad,
        matmul::{linear, matmul_into},
        operators::or_panic,
        reduce::{keep_axes, mean_square, sum_to},
        softmax::cross_entropy,
        update::{adam, sgd},
    };
}
