//! Kernels of sequence models: attention, layer normalisation and dropout.

mod attention;
mod dropout;
mod layer_norm;
mod self_attention;

pub use {attention::*, dropout::*, layer_norm::*, self_attention::*};
