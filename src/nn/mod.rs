//! Layers, and the traits that make a struct of them a model.
//!
//! ```
//! use ndspace::prelude::*;
//!
//! struct Mlp {
//!     hidden: Linear,
//!     out: Linear,
//! }
//! module!(Mlp { hidden, out });
//!
//! impl Layer for Mlp {
//!     fn forward<'s>(&'s self, x: &Var<'s>) -> Result<Var<'s>> {
//!         self.hidden.forward(x)?.into_relu()?.through(&self.out)
//!     }
//! }
//!
//! let init = &mut Init::new(0, &Device::cpu());
//! let model = Mlp { hidden: Linear::new(4, 8, init)?, out: Linear::new(8, 2, init)? };
//! assert_eq!(model.param_count(), 58);
//! # Ok::<(), Error>(())
//! ```

mod activation;
mod attention;
mod batch_norm;
mod blend;
mod conv;
mod conv1d;
mod dropout;
mod embedding;
mod group_norm;
mod init;
mod lambda;
mod layer;
mod layer_norm;
mod linear;
mod lora;
mod lstm;
mod pool;
mod recompute;
mod rms_norm;
mod rotary;
mod sequential;
mod tuples;
mod upsample;

pub use activation::{Gelu, Relu, Sigmoid, Swish, Tanh};
pub use attention::MultiHeadAttention;
pub use batch_norm::BatchNorm;
pub use blend::{blend_model, copy_model};
pub use conv::Conv2d;
pub use conv1d::Conv1d;
pub use dropout::Dropout;
pub use embedding::Embedding;
pub use group_norm::GroupNorm;
pub use init::Init;
pub use lambda::Lambda;
pub use layer::Layer;
pub use layer_norm::LayerNorm;
pub use linear::Linear;
pub use lora::Adapters;
pub use lstm::LstmCell;
pub use ndspace_array::{ConvOptions, Pair, PoolOptions};
pub use pool::{AvgPool2d, Flatten, MaxPool2d};
pub use recompute::Recompute;
pub use rms_norm::RmsNorm;
pub use rotary::Rotary;
pub use sequential::Sequential;
pub use upsample::{ConvTranspose2d, Upsample};

pub(crate) use crate::model::{try_visit, try_visit_mut, try_visit_state};
pub use crate::{
    metric::Mean,
    model::{Mode, Module, Name, State},
};
