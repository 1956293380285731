//! Workspaces as users meet them, through arrays.

mod borrowing;
mod nd4j_scopes;
mod nd4j_sizing;
mod nd4j_weaknesses;
mod programs;
mod rules;
mod steady;
mod stealing;
mod support;
mod tasks;
