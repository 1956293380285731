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
//!         self.out.forward(&self.hidden.forward(x)?.relu()?)
//!     }
//! }
//!
//! let init = &mut Init::new(0, &Device::cpu());
//! let model = Mlp { hidden: Linear::new(4, 8, init)?, out: Linear::new(8, 2, init)? };
//! assert_eq!(model.param_count(), 58);
//! # Ok::<(), Error>(())
//! ```

mod activation;
mod init;
mod linear;
mod mean;
mod module;
mod name;
mod sequential;
mod state;

pub use activation::{Gelu, Relu, Sigmoid, Swish, Tanh};
pub use init::Init;
pub use linear::Linear;
pub use mean::Mean;
pub use module::{Layer, Module};
pub(crate) use module::{try_visit, try_visit_mut};
pub use name::Name;
pub use sequential::Sequential;
pub use state::State;
