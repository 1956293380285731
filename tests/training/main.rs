//! Autograd, optimisers and the loader, as a user sees them.

mod arrays;
mod autograd;
mod backward_step;
mod bad_input;
mod budgets;
#[path = "../common/errors.rs"]
mod errors;
mod fuse;
mod gradients;
mod halves;
mod images;
mod layers;
mod layouts;
mod loader;
mod lora;
mod losses;
mod models;
mod modes;
mod numerics;
mod optimiser_state;
mod optimisers;
mod padding;
mod recompute;
mod reports;
mod saved;
mod sequences;
mod tapes;
mod user_ops;

use errors::assert_fails;
use ndspace::prelude::*;

fn scope() -> Scope {
    Workspace::new(&Config::learning()).unwrap().enter()
}
