//! Element-wise expressions that run in one pass.
//!
//! An [`Expression`] lists its operations in order, and its gradient is another expression. Either
//! compiles to a [`FusedProgram`] for a machine with one accumulator, which the CPU and a GPU both
//! interpret. All of these have a fixed capacity, and live on the stack.

mod expression;
mod gradient;
mod kernel;
mod program;

pub use expression::{Entry, EntryId, Expression, MAX_FUSED_INPUTS, MAX_FUSED_STEPS, Operation};
pub use kernel::{Evaluate, run_fused};
pub use program::{ACCUMULATOR, FusedProgram, Instruction, MAX_PROGRAM_INPUTS};
