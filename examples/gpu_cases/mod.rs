//! Programs that must give the same results on a GPU as on the CPU. The `gpu_check` example and
//! the tests on the simulated driver both run them.
//!
//! To add one, write a function that makes its inputs with [`Run`] and hands it each result, and
//! list it in [`CASES`].

mod arrays;
mod attention;
mod elementwise;
mod fuse;
mod halves;
mod images;
mod layers;
mod long_lanes;
mod losses;
mod products;
mod reductions;
mod run;
mod sequences;
mod training;

use ndspace::{bf16, f16};
pub use run::{Case, Run, compare};

/// Every case, by name.
pub const CASES: &[(&str, Case)] = &[
    ("transfers", elementwise::transfers),
    ("unary f32", elementwise::unary::<f32>),
    ("unary f64", elementwise::unary::<f64>),
    ("bit masks f32", elementwise::bit_masks::<f32>),
    ("bit masks f64", elementwise::bit_masks::<f64>),
    ("fused f32", fuse::expressions::<f32>),
    ("fused f64", fuse::expressions::<f64>),
    ("arithmetic", elementwise::arithmetic),
    ("casts and comparisons", elementwise::logic),
    ("views and writes", elementwise::views),
    ("alignments u8", elementwise::alignments::<u8>),
    ("alignments f32", elementwise::alignments::<f32>),
    ("alignments f64", elementwise::alignments::<f64>),
    ("reductions", reductions::reductions),
    ("long reductions", reductions::long),
    ("long folds u8", long_lanes::folds::<u8>),
    ("long folds i32", long_lanes::folds::<i32>),
    ("long folds f64", long_lanes::folds::<f64>),
    ("long rows of logits f32", long_lanes::softmax::<f32>),
    ("long rows of logits f64", long_lanes::softmax::<f64>),
    ("long norms f32", long_lanes::norms::<f32>),
    ("long norms f64", long_lanes::norms::<f64>),
    ("long sorts u8", long_lanes::sorts::<u8>),
    ("long sorts f64", long_lanes::sorts::<f64>),
    ("long draws", long_lanes::draws),
    ("long scatters i32", long_lanes::scatters::<i32>),
    ("long scatters f32", long_lanes::scatters::<f32>),
    ("softmax f32", reductions::softmax::<f32>),
    ("softmax f64", reductions::softmax::<f64>),
    ("losses f32", losses::cross_entropy::<f32>),
    ("losses f64", losses::cross_entropy::<f64>),
    ("take and scatter", reductions::indexing),
    ("along an axis f32", arrays::along_an_axis::<f32>),
    ("along an axis i64", arrays::along_an_axis::<i64>),
    ("along an axis, with gradients f32", arrays::floats::<f32>),
    ("along an axis, with gradients f64", arrays::floats::<f64>),
    ("along an axis, with bad input", arrays::bad_input),
    ("matmul f32", products::matmul::<f32>),
    ("matmul f64", products::matmul::<f64>),
    ("matmul in tiles f32", products::tiles::<f32>),
    ("matmul in tiles f64", products::tiles::<f64>),
    ("rounding to f16", halves::casts::<f16>),
    ("rounding to bf16", halves::casts::<bf16>),
    ("matmul f16", halves::products::<f16>),
    ("matmul bf16", halves::products::<bf16>),
    ("adapters on 16 bits", halves::lora),
    ("loading", training::loading),
    ("bad labels and indices", training::bad_input),
    ("sequences f32", sequences::kernels::<f32>),
    ("sequences f64", sequences::kernels::<f64>),
    ("padded attention f32", sequences::padded_groups::<f32>),
    ("padded attention f64", sequences::padded_groups::<f64>),
    ("attention in tiles f32", attention::tiles::<f32>),
    ("attention in tiles f64", attention::tiles::<f64>),
    ("attention to a cache f32", attention::cached::<f32>),
    ("attention to a cache f64", attention::cached::<f64>),
    ("convolution f32", images::convolution::<f32>),
    ("convolution f64", images::convolution::<f64>),
    ("convolution in tiles f32", images::tiles::<f32>),
    ("convolution in tiles f64", images::tiles::<f64>),
    ("pooling f32", images::pooling::<f32>),
    ("pooling f64", images::pooling::<f64>),
    ("batch norm f32", images::batch_norm::<f32>),
    ("batch norm f64", images::batch_norm::<f64>),
    ("composed layers f32", layers::composed::<f32>),
    ("composed layers f64", layers::composed::<f64>),
    ("8-bit moments f32", training::eight_bit_moments::<f32>),
    ("8-bit moments f64", training::eight_bit_moments::<f64>),
    ("many tensors f32", training::many_tensors::<f32>),
    ("many tensors f64", training::many_tensors::<f64>),
    ("accumulation", training::accumulation),
    ("training f32", training::steps::<f32>),
    ("training f64", training::steps::<f64>),
];
