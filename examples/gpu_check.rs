//! Checks ndspace on a real GPU: compares every op with the CPU, trains a classifier, and times a
//! step with and without workspaces.
//!
//! `cargo run --release --example gpu_check -- [cuda[:N]]`

mod gpu_cases;

use std::{env, process::Command, time::Instant};

use ndspace::prelude::*;

/// Lets the project's own tests run this program. Its timings mean nothing then.
const ALLOW_SIMULATED: &str = "NDSPACE_ALLOW_SIMULATED";

fn failure<T>(message: impl Into<String>) -> Result<T> {
    Err(Error::new(ErrorKind::Device, message))
}

fn main() -> Result<()> {
    let name = env::args().skip(1).find(|word| word != "--device");
    let name = name.unwrap_or_else(|| "cuda".into());
    let device = &Device::parse(&name)?;
    if device.is_cpu() {
        return failure(
            device
                .fallback_reason()
                .unwrap_or("gpu_check needs a GPU, not the CPU"),
        );
    }
    let mut gpus = Device::list()?.into_iter();
    let gpu = gpus
        .find(|gpu| format!("cuda:{}", gpu.ordinal) == device.to_string())
        .expect("it is open");
    if gpu.name.starts_with("Simulated") && env::var_os(ALLOW_SIMULATED).is_none() {
        return failure(format!("{} is not a real device", gpu.name));
    }
    let (major, minor) = gpu.cuda_version;
    let matmul = if device.uses_cublas() {
        "cuBLAS"
    } else {
        "our own kernel"
    };
    println!("{gpu}; driver for CUDA {major}.{minor}; matmul by {matmul}");

    let mut failures = 0;
    for &(name, case) in gpu_cases::CASES {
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

    let (with, without) = (train(device, true)?, train(device, false)?);
    println!("a step takes {with:.0} µs with workspaces and {without:.0} µs without");
    if device.uses_cublas() {
        again_without_cublas(&name)
    } else {
        Ok(())
    }
}

/// Trains an MLP to tell ten noisy patterns apart, and gives the last epoch's microseconds per step.
fn train(device: &Device, with_workspaces: bool) -> Result<f64> {
    const ROWS: usize = 640;
    let rng = &mut Rng::seed(0);
    let labels = Array::from_fn([ROWS], |i| i as u32 % 10)?;
    let inputs =
        Array::<f32>::randn([10, 64], rng)?.take(0, &labels)? + Array::randn([ROWS, 64], rng)?;
    let mut loader = Loader::new((inputs, labels), 64, device)?
        .shuffle(0)
        .workers(1);
    let mut config = Config::learning();
    if !with_workspaces {
        (loader, config) = (loader.without_workspace(), Config::bypass());
    }
    let init = &mut Init::new(0, device);
    let mut model = Sequential::new()
        .then(Linear::new(64, 256, init)?)
        .then(Relu)
        .then(Linear::new(256, 10, init)?);
    let (mut grads, mut adam) = (Grads::new(&model)?, Adam::new(&model, 3e-3)?);
    let workspace = Workspace::new(&config.on(device))?;

    let mut start = Instant::now();
    for epoch in 0..3 {
        device.synchronize()?;
        start = Instant::now();
        for batch in loader.epoch(epoch) {
            let (x, y) = batch?;
            workspace.scoped(|scope| {
                let logits = model.forward(&Tape::train(scope).input(&x))?;
                logits.cross_entropy(&y)?.backward(&mut grads)
            })?;
            adam.step(&mut model, &mut grads)?;
        }
    }
    device.synchronize()?;
    let microseconds = start.elapsed().as_secs_f64() * 1e6 / loader.batches() as f64;

    let mut right = 0;
    for batch in loader.epoch(0) {
        let (x, y) = batch?;
        right += workspace.scoped(|scope| {
            let logits = model.forward(&Tape::eval(scope).input(&x))?;
            logits.value().argmax(1)?.count_equal(&y)
        })?;
    }
    if right < ROWS * 98 / 100 {
        return failure(format!(
            "after training, only {right} of {ROWS} rows are right"
        ));
    }
    println!("ok      training ({right} of {ROWS} right)");
    Ok(microseconds)
}

/// A process chooses its matmul once, so the other one needs a new process.
fn again_without_cublas(name: &str) -> Result<()> {
    let run = |program| {
        Command::new(program)
            .arg(name)
            .env("NDSPACE_CUBLAS", "0")
            .status()
    };
    match env::current_exe().and_then(run) {
        Ok(status) if status.success() => Ok(()),
        Ok(_) => failure("the check failed without cuBLAS"),
        Err(error) => failure(format!("cannot run again without cuBLAS: {error}")),
    }
}
