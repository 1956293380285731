//! Deliberate faults. `.ci/sanitizers` fails unless each is reported, so a silent run means something.
#![allow(unsafe_code)]

use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use ndspace_arena::{Config, DebugMode};

use crate::support::*;

#[test]
#[ignore = "reads out of bounds, for AddressSanitizer to find"]
fn address() {
    let scope = workspace(Config::strict(MIB).debug(DebugMode::SpillEverything)).enter();
    let buffer = stamped(&scope, 100, 1);
    // SAFETY: there is none.
    black_box(unsafe { buffer.as_ptr().add(100).read() });
}

#[test]
#[ignore = "races, for ThreadSanitizer to find"]
fn thread() {
    let lease = lease(&workspace(Config::circular(64)), 1, 1);
    let has_read = AtomicBool::new(false);
    thread::scope(|threads| {
        // Dropping the handle of a finished thread would order its read before the write.
        let _reader = threads.spawn(|| {
            assert_stamp(&lease, 1);
            has_read.store(true, Relaxed);
        });
        while !has_read.load(Relaxed) {
            thread::yield_now();
        }
        // SAFETY: there is none.
        unsafe { lease.as_ptr().write(2) };
    });
}
