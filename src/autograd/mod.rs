//! Gradients by reverse-mode differentiation, with the graph inside a scope.
//!
//! A [`Tape`] turns arrays and [`Param`]s into [`Var`]s. Each result owns the graph that made it,
//! and [`Var::backward`] walks that graph, adds to a [`Grads`], and frees what it passes.
//!
//! ```
//! use ndspace::prelude::*;
//!
//! let weight = Param::new(Array::from_slice([2], &[3.0f32, 4.0])?);
//! let mut grads = Grads::new(&weight)?;
//! Workspace::new(&Config::learning())?.scoped(|scope| {
//!     Tape::train(scope).param(&weight).square()?.sum()?.backward(&mut grads)
//! })?;
//! assert_eq!(grads.get(&weight).unwrap().to_vec()?, [6.0, 8.0]);
//! # Ok::<(), Error>(())
//! ```

mod apply;
mod backward;
mod draws;
mod forward;
mod frontier;
mod grads;
mod graph;
mod op;
mod ops;
mod pending;
mod recompute;
mod record;
mod saved;
mod span;
mod subgraph;
mod tape;
mod var;
mod walk;

pub use backward::Backward;
pub use forward::Forward;
pub use grads::Grads;
pub use op::{Extra, Op};
pub use ops::{CrossEntropyOptions, VarOperand};
pub(crate) use pending::HeapGradients;
pub(crate) use span::LayerSpan;
pub(crate) use subgraph::Function;
pub use tape::Tape;
pub use var::Var;
pub(crate) use walk::update_in_backward;

pub use crate::model::Param;
