//! Kernels on several threads. The pool belongs to the process, so these tests take turns.

mod bits;
mod pool;
#[allow(dead_code, unused_imports, unused_macros)]
#[path = "../kernels/support.rs"]
mod support;

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

fn turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Repeats `attempt` until it succeeds, since a busy machine may keep a worker waiting.
#[track_caller]
fn eventually(what: impl std::fmt::Debug, mut attempt: impl FnMut() -> bool) {
    let start = Instant::now();
    while !attempt() {
        assert!(start.elapsed() < Duration::from_secs(30), "never: {what:?}");
    }
}
