//! The differentiable ops. Each keeps its method, its forward rule and its backward rule together.

mod arithmetic;
mod attention;
mod batch_norm;
mod dropout;
mod gather;
mod image;
mod layer_norm;
mod loss;
mod lstm;
mod matmul;
mod operators;
mod reduce;
mod unary;
mod views;

pub use arithmetic::VarOperand;
