//! Kernels of sequence models: attention, layer normalisation, rotary positions and dropout.

mod attention;
mod dropout;
mod layer_norm;
mod rotary;
mod self_attention;

pub use {attention::*, dropout::*, layer_norm::*, rotary::*, self_attention::*};
