//! The differentiable ops. Each keeps its method, its forward rule and its backward rule together.

mod arithmetic;
mod gather;
mod loss;
mod matmul;
mod reduce;
mod unary;
mod views;
