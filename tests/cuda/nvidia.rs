//! NVIDIA's own libraries, on a machine without a GPU. Each must have every symbol that we use.

use crate::support::*;

fn with_library(directory: &str) -> Process {
    Process::with_libraries(&[prepared("NDSPACE_NVIDIA", directory)])
}

#[test]
fn the_stub_library_is_named() {
    with_library("targets/x86_64-linux/lib/stubs").run(|| unavailable(&["stub library", "34"]));
}

#[test]
fn the_real_driver_finds_no_gpu() {
    // An identifier that no GPU has, so that the driver itself answers alike on every machine.
    let process = with_library("cuda-compat").set("CUDA_VISIBLE_DEVICES", "GPU-none");
    process.run(|| unavailable(&["finds no GPU", "GPU-none"]));
}
