//! Checks of an error's kind and facts.

use ndspace::{ErrorKind, Result};

/// Asserts that `result` is an error of `kind` that mentions each of `facts`.
#[track_caller]
pub fn assert_fails<T>(result: Result<T>, kind: ErrorKind, facts: &[&str]) {
    let error = result.err().expect("it should fail");
    assert_eq!(error.kind(), kind, "{error}");
    for fact in facts {
        assert!(error.to_string().contains(fact), "no {fact:?} in: {error}");
    }
}
