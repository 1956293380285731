#![allow(unsafe_code)]

use std::panic::Location;

use ndspace_arena::raw::{Buffer, Home, Request};
use ndspace_arena::{Config, Memory, Result, Scope, Workspace};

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
pub fn try_take(home: Home<'_>, bytes: usize) -> Result<Buffer<'_>> {
    Buffer::allocate(home, Memory::host(), &request(bytes))
}

#[track_caller]
pub fn take(scope: &Scope, bytes: usize) -> Buffer<'_> {
    try_take(Home::of(scope), bytes).unwrap()
}

/// A buffer whose every byte is `stamp`.
pub fn stamped(scope: &Scope, bytes: usize, stamp: u8) -> Buffer<'_> {
    let buffer = take(scope, bytes);
    // SAFETY: the buffer is new, and the tests' memory is the host's.
    unsafe { buffer.as_ptr().write_bytes(stamp, bytes) };
    buffer
}

/// Checks a buffer made by [`stamped`].
#[track_caller]
pub fn assert_stamp(buffer: &Buffer<'_>, stamp: u8) {
    // SAFETY: `stamped` initialised the bytes, and nothing writes to them afterwards.
    let bytes = unsafe { std::slice::from_raw_parts(buffer.as_ptr().as_ptr(), buffer.len()) };
    assert!(bytes.iter().all(|&byte| byte == stamp), "overwritten");
}
