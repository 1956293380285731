//! The CUDA back end, on the simulated driver and against NVIDIA's own libraries. Run it with
//! `.ci/cuda`.
//!
//! A process loads its driver once, so each test runs in one of its own: see [`support::Process`].

#[path = "../allocations/counter.rs"]
mod counter;
#[path = "../common/examples.rs"]
mod examples;
#[path = "../../examples/gpu_cases/mod.rs"]
mod gpu_cases;
#[path = "../training/numerics.rs"]
mod numerics;

mod bad_input;
mod cublas;
mod files;
mod gate;
mod launches;
mod memory;
mod nvidia;
mod ops;
mod plans;
mod products;
mod programs;
mod replicas;
mod simulator;
mod streams;
mod support;
