//! Files made by hand, and a watch on memory.
#![allow(unsafe_code)]

use std::{
    alloc::{GlobalAlloc, Layout, System},
    cell::Cell,
    fmt::Debug,
    io::{Cursor, Write},
};

use ndspace_arena::Result;
use ndspace_files::Source;

pub fn source(bytes: impl AsRef<[u8]>) -> Source {
    Source::bytes("the.file", bytes.as_ref().to_vec())
}

pub fn fixture(name: &str) -> String {
    format!("{}/tests/fixtures/{name}", env!("CARGO_MANIFEST_DIR"))
}

pub fn safetensors(header: &str, data: &[u8]) -> Vec<u8> {
    [
        &(header.len() as u64).to_le_bytes(),
        header.as_bytes(),
        data,
    ]
    .concat()
}

pub fn npy(version: u8, descr: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}, }}\n");
    let len = &(header.len() as u32).to_le_bytes()[..if version == 1 { 2 } else { 4 }];
    [
        b"\x93NUMPY",
        &[version, 0][..],
        len,
        header.as_bytes(),
        data,
    ]
    .concat()
}

/// An archive whose one member is `x.npy`.
pub fn npz(member: &[u8], method: zip::CompressionMethod) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let options = zip::write::SimpleFileOptions::default().compression_method(method);
    archive.start_file("x.npy", options).unwrap();
    archive.write_all(member).unwrap();
    archive.finish().unwrap().into_inner()
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// Checks that `read` fails with one line that names the file and holds `cause`, and that it took
/// little memory to find out.
#[track_caller]
pub fn assert_refused<T: Debug>(cause: &str, read: impl FnOnce() -> Result<T>) {
    let (result, bytes) = allocated(read);
    let message = result.expect_err(cause).to_string();
    assert!(
        message.starts_with("the.file: ") && !message.contains('\n'),
        "{message}"
    );
    assert!(message.contains(cause), "{cause:?} is not in: {message}");
    assert!(bytes < 1 << 20, "{bytes} bytes for: {message}");
}

/// The result of `body`, and the sum of the bytes that it asked for.
pub fn allocated<R>(body: impl FnOnce() -> R) -> (R, usize) {
    ALLOCATED.set(0);
    (body(), ALLOCATED.get())
}

thread_local!(static ALLOCATED: Cell<usize> = const { Cell::new(0) });

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATED.set(ALLOCATED.get().saturating_add(layout.size()));
        // SAFETY: the caller's duties are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(start, layout) }
    }
}
