//! The differentiable ops. Each keeps its method, its forward rule and its backward rule together.

mod arithmetic;
mod attention;
mod dropout;
mod gather;
mod layer_norm;
mod loss;
mod matmul;
mod reduce;
mod unary;
mod views;
