//! Runs a few lines of PTX on the simulated driver, with none of the library between.
#![allow(unsafe_code)]

use std::{
    ffi::{CString, c_int, c_void},
    mem, ptr,
};

use ndspace::prelude::*;

use crate::support::*;

/// Calls a function of the driver, which must succeed.
macro_rules! call {
    ($name:literal, $($value:expr => $type:ty),*) => {{
        // SAFETY: each use gives the function's own types, and pointers to live values.
        let function: extern "C" fn($($type),*) -> c_int = unsafe { mem::transmute(symbol($name)) };
        assert_eq!(function($($value),*), 0, "{:?}", $name);
    }};
}

type Handle = *mut c_void;

/// The words in the buffer that a snippet is given.
const WORDS: usize = 256;

/// What a snippet starts with. `%r0` is `threadIdx.x`. `%out` points at a buffer of zeros, and
/// `%my_out` at its word `%r0`. `%tile` and `%my_tile` do likewise for 64 words of shared memory.
const PRELUDE: &str = "
.version 8.0
.target sm_80
.address_size 64
.visible .entry snippet(.param .u64 buffer) {
.reg .pred %p<4>;
.reg .b16 %h<4>;
.reg .b32 %r<8>;
.reg .b64 %rd<4>, %out, %my_out, %tile, %my_tile;
.shared .align 16 .b8 tile[256];
.local .align 4 .b8 depot[8];
mov.u32 %r0, %tid.x;
ld.param.u64 %out, [buffer];
mov.u64 %tile, tile;
mad.wide.u32 %my_out, %r0, 4, %out;
mad.wide.u32 %my_tile, %r0, 4, %tile;
";

/// Makes the first device's context current on this thread.
pub fn enter() -> Result<()> {
    Device::cuda(0)?;
    let mut context = ptr::null_mut();
    call!(c"cuDevicePrimaryCtxRetain", &mut context => *mut Handle, 0 => c_int);
    call!(c"cuCtxPushCurrent_v2", context => Handle);
    Ok(())
}

/// Decodes these entry points of a module.
pub fn load(ptx: &str, entries: &[&str]) -> Vec<Handle> {
    let (mut module, ptx) = (ptr::null_mut(), CString::new(ptx).unwrap());
    call!(c"cuModuleLoadData", &mut module => *mut Handle, ptx.as_ptr().cast() => *const u8);
    let find = |entry: &&str| {
        let (mut function, entry) = (ptr::null_mut(), CString::new(*entry).unwrap());
        call!(c"cuModuleGetFunction", &mut function => *mut Handle, module => Handle,
            entry.as_ptr().cast() => *const u8);
        function
    };
    entries.iter().map(find).collect()
}

#[derive(Clone, Copy)]
pub struct Snippet<'a> {
    pub code: &'a str,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    /// Frees the buffer while the launch is still queued.
    pub frees_early: bool,
}

impl<'a> Snippet<'a> {
    pub fn new(blocks: u32, threads: u32, code: &'a str) -> Self {
        Self {
            code,
            grid: [blocks, 1, 1],
            block: [threads, 1, 1],
            frees_early: false,
        }
    }

    /// The buffer after the launch.
    pub fn run(self) -> Result<[u32; WORDS]> {
        enter()?;
        let function = load(&format!("{PRELUDE}{}\n}}", self.code), &["snippet"])[0];
        let (mut stream, mut buffer, mut words) = (ptr::null_mut(), 0, [0; WORDS]);
        let (bytes, grid, block) = (size_of_val(&words), self.grid, self.block);
        call!(c"cuStreamCreate", &mut stream => *mut Handle, 0 => u32);
        call!(c"cuMemAlloc_v2", &mut buffer => *mut u64, bytes => usize);
        call!(c"cuMemsetD8Async", buffer => u64, 0 => u8, bytes => usize, stream => Handle);
        call!(c"cuStreamSynchronize", stream => Handle);
        call!(c"cuLaunchKernel", function => Handle, grid[0] => u32, grid[1] => u32, grid[2] => u32,
            block[0] => u32, block[1] => u32, block[2] => u32, 0 => u32, stream => Handle,
            &ptr::from_ref(&buffer) => *const *const u64, ptr::null_mut() => Handle);
        if self.frees_early {
            call!(c"cuMemFree_v2", buffer => u64);
        }
        call!(c"cuMemcpyDtoHAsync_v2", words.as_mut_ptr() => *mut u32, buffer => u64,
            bytes => usize, stream => Handle);
        call!(c"cuStreamSynchronize", stream => Handle);
        Ok(words)
    }
}

impl Snippet<'static> {
    /// Checks that the driver stops it with this fact, in either order of threads.
    #[track_caller]
    pub fn is_stopped(self, fact: &str) {
        for order in ["0", "1"] {
            let process = simulated().set("SIM_REVERSE", order).set("CODE", self.code);
            process.is_stopped(&["in snippet", fact], || self.run().map(drop));
        }
    }
}
