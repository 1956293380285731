//! Autograd, optimisers and the loader, as a user sees them.

mod autograd;
mod gradients;
mod images;
mod loader;
mod optimisers;
mod recompute;
mod sequences;

use ndspace::prelude::*;

fn scope() -> Scope {
    Workspace::new(&Config::learning()).unwrap().enter()
}

/// Asserts that `result` is an error of `kind` that mentions each of `facts`.
#[track_caller]
fn assert_fails<T>(result: Result<T>, kind: ErrorKind, facts: &[&str]) {
    let error = result.err().expect("it should fail");
    assert_eq!(error.kind(), kind, "{error}");
    for fact in facts {
        assert!(
            error.to_string().contains(fact),
            "{fact:?} is missing from: {error}"
        );
    }
}
