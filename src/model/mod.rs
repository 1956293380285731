//! What a model is made of: parameters, state, their names, and the trait that lists them.
//!
//! Autograd, layers, optimisers and checkpoints all build on this. Users reach it through
//! [`autograd`](crate::autograd) and [`nn`](crate::nn).

mod mode;
mod module;
mod name;
mod once_array;
mod param;
mod state;
mod value_cell;

pub use mode::Mode;
pub use module::Module;
pub(crate) use module::{try_visit, try_visit_mut, try_visit_state};
pub use name::Name;
pub use param::Param;
pub(crate) use param::{ParamRole, ParamValue};
pub use state::State;
