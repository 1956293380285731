//! The differentiable ops. Each keeps its method, its forward rule and its backward rule together.

mod along_axis;
mod arithmetic;
mod attention;
mod batch_norm;
mod compare;
mod conv1d;
mod dropout;
mod fuse;
mod gather;
mod grouped_norm;
mod image;
mod layer_norm;
mod linear_loss;
mod loss;
mod lstm;
mod masks;
mod matmul;
mod operators;
mod rearrange;
mod reduce;
mod rotary;
mod sums;
mod unary;
mod upsample;
mod views;

pub use arithmetic::VarOperand;
pub use loss::CrossEntropyOptions;

/// The [cost](super::Op::cost) of `each` operations for every element of `x`.
fn per_element<T: crate::Float>(x: &crate::Array<'_, T>, each: usize) -> Option<u64> {
    Some((x.len() as u64).saturating_mul(each as u64))
}
