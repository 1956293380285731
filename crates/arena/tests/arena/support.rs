#![allow(unsafe_code)]

use std::panic::Location;
use std::process::Command;

use ndspace_arena::raw::{Home, Request, SharedBuffer};
use ndspace_arena::{Config, Error, ErrorKind, Memory, Result, Scope, Workspace};

pub const MIB: usize = 1 << 20;

#[track_caller]
pub fn request(bytes: usize) -> Request<'static> {
    Request {
        bytes,
        op: "test",
        shape: &[7, 9],
        caller: Location::caller(),
        heap_is_asked_for: false,
    }
}

pub fn named(id: &str, config: &Config) -> Result<Workspace> {
    crate::callbacks::subscribe();
    Workspace::named(id, config)
}

pub fn workspace(config: Config) -> Workspace {
    crate::callbacks::subscribe();
    Workspace::new(&config).unwrap()
}

#[track_caller]
pub fn try_take(home: Home<'_>, bytes: usize) -> Result<SharedBuffer<'_>> {
    SharedBuffer::allocate(home, Memory::host(), &request(bytes))
}

#[track_caller]
pub fn take(scope: &Scope, bytes: usize) -> SharedBuffer<'_> {
    try_take(Home::of(scope), bytes).unwrap()
}

/// A buffer whose every byte is `stamp`.
pub fn stamped(scope: &Scope, bytes: usize, stamp: u8) -> SharedBuffer<'_> {
    let buffer = take(scope, bytes);
    // SAFETY: the buffer is new, and the tests' memory is the host's.
    unsafe { buffer.as_ptr().write_bytes(stamp, bytes) };
    buffer
}

/// Checks a buffer made by [`stamped`].
#[track_caller]
pub fn assert_stamp(buffer: &SharedBuffer<'_>, stamp: u8) {
    // SAFETY: `stamped` initialised the bytes, and nothing writes to them afterwards.
    let bytes = unsafe { std::slice::from_raw_parts(buffer.as_ptr().as_ptr(), buffer.len()) };
    assert!(bytes.iter().all(|&byte| byte == stamp), "overwritten");
}

pub fn lease(ring: &Workspace, bytes: usize, stamp: u8) -> SharedBuffer<'static> {
    stamped(&ring.enter(), bytes, stamp).lease().unwrap()
}

/// The capacity after each cycle, where each takes one buffer.
pub fn capacities(config: Config, cycles: &[usize]) -> Vec<usize> {
    let workspace = workspace(config);
    let run = |&bytes: &usize| {
        drop(take(&workspace.enter(), bytes));
        workspace.stats().capacity
    };
    cycles.iter().map(run).collect()
}

#[track_caller]
pub fn assert_error(error: &Error, kind: ErrorKind, facts: &[&str]) {
    assert_eq!(error.kind(), kind, "{error}");
    for fact in facts {
        assert!(error.to_string().contains(fact), "{error} lacks {fact}");
    }
}

/// Whether this is the process that [`rerun_alone`] started.
pub fn is_rerun() -> bool {
    std::env::var_os("RERUN").is_some()
}

/// Runs the calling test again in a process of its own, which may change process-wide state.
#[track_caller]
pub fn rerun_alone(variables: &[(&str, &str)]) {
    let output = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", std::thread::current().name().unwrap()])
        .env("RERUN", "1")
        .envs(variables.iter().copied())
        .output()
        .unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(
        output.status.success() && text.contains("1 passed"),
        "{output:?}"
    );
}
