//! Checks ndspace on a real GPU: compares every op with the CPU, trains a classifier, and times a
//! step with and without workspaces. `--only` also offers checks of the card's limits.
//!
//! `cargo run --release --example gpu_check -- [cuda[:N]]`

mod gpu_cases;
mod gpu_check {
    pub mod limits;
    pub mod training;
}

use std::{env, process::Command};

use clap::{Parser, ValueEnum};
use gpu_check::{limits, training::train};
use ndspace::{GpuInfo, prelude::*};

/// Lets the project's own tests run this program. Its timings mean nothing then.
const ALLOW_SIMULATED: &str = "NDSPACE_ALLOW_SIMULATED";

/// Compares a GPU with the CPU and trains on it, with cuBLAS and without.
#[derive(Parser)]
struct Flags {
    /// cuda or cuda:N
    #[arg(default_value = "cuda")]
    name: String,
    /// The same, as the other examples take it
    #[arg(long, value_name = "NAME", conflicts_with = "name")]
    device: Option<String>,
    /// Runs just these checks, once
    #[arg(long, value_delimiter = ',')]
    only: Vec<Check>,
    /// Compares just the ops' cases whose names contain this
    #[arg(long, value_name = "TEXT")]
    cases: Option<String>,
    /// Stays far below the limits, to try the checks themselves
    #[arg(long)]
    tiny: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Check {
    /// Only names the card and its cuBLAS
    Card,
    /// Every op against the CPU
    Ops,
    /// A classifier, with workspaces and without
    Training,
    /// Arrays of over 2^31 elements, in 19 GiB
    LargeArrays,
    /// Batches of over 65,535 products and images
    LargeBatches,
    /// Takes all the card's free memory for a moment
    OutOfMemory,
    /// Two threads on one card
    Threads,
}

fn failure<T>(message: impl Into<String>) -> Result<T> {
    Err(Error::new(ErrorKind::Device, message))
}

fn main() -> Result<()> {
    let flags = Flags::parse();
    let device = &Device::parse(flags.device.as_ref().unwrap_or(&flags.name))?;
    let gpu = real_gpu(device)?;
    let (major, minor) = gpu.cuda_version;
    let matmul = match device.cublas() {
        Ok(path) => format!("cuBLAS from {}", path.display()),
        Err(error) => format!("our own kernel: {error}"),
    };
    println!("{gpu}; driver for CUDA {major}.{minor}; matmul by {matmul}");

    let checks = match &flags.only[..] {
        [] => &[Check::Ops, Check::Training],
        named => named,
    };
    for check in checks {
        match check {
            Check::Card => {}
            Check::Ops => ops(device, flags.cases.as_deref().unwrap_or_default())?,
            Check::Training => {
                let (with, without) = (train(device, true)?, train(device, false)?);
                println!("a step takes {with:.0} µs with workspaces and {without:.0} µs without");
            }
            Check::LargeArrays => limits::large_arrays(device, &gpu, flags.tiny)?,
            Check::LargeBatches => limits::large_batches(device, flags.tiny)?,
            Check::OutOfMemory => limits::out_of_memory(device, &gpu)?,
            Check::Threads => limits::two_threads(device, flags.tiny)?,
        }
    }
    if flags.only.is_empty() && device.uses_cublas() {
        again_without_cublas()?;
    }
    Ok(())
}

fn real_gpu(device: &Device) -> Result<GpuInfo> {
    if device.is_cpu() {
        let reason = device.fallback_reason();
        return failure(reason.unwrap_or("gpu_check needs a GPU, not the CPU"));
    }
    let mut gpus = Device::list()?.into_iter();
    let gpu = gpus
        .find(|gpu| format!("cuda:{}", gpu.ordinal) == device.to_string())
        .expect("it is open");
    if gpu.name.starts_with("Simulated") && env::var_os(ALLOW_SIMULATED).is_none() {
        return failure(format!("{} is not a real device", gpu.name));
    }
    Ok(gpu)
}

/// Compares the cases whose names contain `text` with the CPU.
fn ops(device: &Device, text: &str) -> Result<()> {
    let chosen = || gpu_cases::CASES.iter().filter(|case| case.0.contains(text));
    if chosen().count() == 0 {
        return failure(format!("no case has {text:?} in its name"));
    }
    let mut failures = 0;
    for &(name, case) in chosen() {
        match gpu_cases::compare(case, device) {
            Ok(results) => println!("ok      {name} ({results} results)"),
            Err(error) => {
                println!("FAILED  {name}: {error}");
                failures += 1;
            }
        }
    }
    if failures > 0 {
        return failure(format!("{failures} cases differ from the CPU"));
    }
    Ok(())
}

/// A process chooses its matmul once, so the other one needs a new process.
fn again_without_cublas() -> Result<()> {
    let run = |program| {
        Command::new(program)
            .args(env::args_os().skip(1))
            .env("NDSPACE_CUBLAS", "0")
            .status()
    };
    match env::current_exe().and_then(run) {
        Ok(status) if status.success() => Ok(()),
        Ok(_) => failure("the check failed without cuBLAS"),
        Err(error) => failure(format!("cannot run again without cuBLAS: {error}")),
    }
}
