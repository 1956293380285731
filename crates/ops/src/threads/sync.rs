//! Every primitive of the pool's protocol, in one place so that `tests/loom.rs` can replace them.

pub(super) use std::sync::atomic::{AtomicBool, AtomicPtr, fence};
pub(super) use std::sync::{Condvar, Mutex, MutexGuard};
pub(super) use std::thread::{Thread, park};

use std::time::{Duration, Instant};
use std::{hint, io, thread};

/// How long a thread polls before it sleeps: enough to bridge the small ops of a step.
const SPIN: Duration = Duration::from_micros(200);
const STACK_BYTES: usize = 2 << 20;

/// Starts a worker, on which a kernel stays whole.
pub(super) fn spawn(name: String, body: impl FnOnce() + Send + 'static) -> io::Result<Thread> {
    let builder = thread::Builder::new().name(name).stack_size(STACK_BYTES);
    let handle = builder.spawn(|| {
        super::IN_TEAM.set(true);
        body();
    })?;
    Ok(handle.thread().clone())
}

/// Polls for up to [`SPIN`], and gives way to any thread that wants the core.
pub(super) fn spin_until(done: impl Fn() -> bool) -> bool {
    let start = Instant::now();
    while start.elapsed() < SPIN {
        for _ in 0..64 {
            if done() {
                return true;
            }
            hint::spin_loop();
        }
        thread::yield_now();
    }
    false
}
