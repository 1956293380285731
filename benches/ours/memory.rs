//! Buffers alone, without arrays.

use std::panic::Location;

use ndspace::{Config, Memory, Workspace};
use ndspace_arena::raw::{Home, Request, SharedBuffer};

use crate::job::{Job, Outcome, boxed};
use crate::patterns::churn;

/// Frees and allocates `bytes` within one cycle, as an array does.
pub fn allocate(config: &Config, bytes: usize, live: usize) -> Outcome<Box<dyn Job>> {
    let workspace = Workspace::new(config)?;
    let request = Request {
        bytes,
        op: "allocate",
        shape: &[],
        caller: Location::caller(),
        heap_is_asked_for: false,
    };
    let run = move |steps| {
        let scope = workspace.enter();
        let allocate = || SharedBuffer::allocate(Home::of(&scope), Memory::host(), &request);
        Ok((churn(steps, live, allocate)?, 0.0))
    };
    // A workspace that learns does so here.
    run(2 * live as u64)?;
    boxed(run)
}
