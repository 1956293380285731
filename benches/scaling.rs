//! What replicas gain on a step, and what averaging costs. `docs/scaling.md` has the figures.
//!
//! ```text
//! cargo bench --bench scaling [-- WORKERS]
//! CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_RUNNER="mpirun -n 2" cargo bench --bench scaling --features mpi -- --mpi
//! ```

use std::{
    thread,
    time::{Duration, Instant},
};

use ndspace::prelude::*;

const BATCH: usize = 64;
const ROUNDS: usize = 21;

fn main() -> Result<()> {
    ndspace::set_threads(1);
    if std::env::args().any(|argument| argument == "--mpi") {
        return parallel::mpi(measure);
    }
    let count = std::env::args().find_map(|argument| argument.parse().ok());
    parallel::threads(count.unwrap_or(2), measure).map(drop)
}

fn measure(replica: &Replica) -> Result<()> {
    let report = |line: String| {
        if replica.rank() == 0 {
            println!("{line}");
        }
    };
    for (name, model, steps) in [("CNN", cnn as fn() -> _, 8), ("MLP", mlp, 50)] {
        let (alone, gains) = gains(replica, model, steps)?;
        let [low, median, high] = [1, 2, 3].map(|quartile| gains[quartile * ROUNDS / 4]);
        report(format!(
            "{name}: {alone:.2?} a step alone; {} replicas gain {median:.2}x (quartiles {low:.2} and {high:.2})",
            replica.count()
        ));
    }
    for power in 3..=8 {
        let time = averaging(replica, 10usize.pow(power))?;
        report(format!("averaging 10^{power} parameters: {time:.1?}"));
    }
    Ok(())
}

fn cnn() -> Result<Sequential> {
    let (init, padded) = (
        &mut Init::new(0, &Device::cpu()),
        ConvOptions::new().padding(1),
    );
    let mut model = Sequential::new();
    for (inputs, outputs) in [(1, 16), (16, 32)] {
        let conv = Conv2d::new(inputs, outputs, 3, padded, init)?;
        model = model.then(conv).then(MaxPool2d::new(2)).then(Relu);
    }
    head(model, &[32 * 7 * 7, 128], init)
}

fn mlp() -> Result<Sequential> {
    head(
        Sequential::new(),
        &[784, 256, 128],
        &mut Init::new(0, &Device::cpu()),
    )
}

fn head(model: Sequential, widths: &[usize], init: &mut Init) -> Result<Sequential> {
    let mut model = model.then(Flatten);
    for pair in widths.windows(2) {
        model = model.then(Linear::new(pair[0], pair[1], init)?).then(Relu);
    }
    Ok(model.then(Linear::new(widths[widths.len() - 1], 10, init)?))
}

/// A closure that times an epoch of `steps` steps: together with the others, or alone.
fn trainer(
    replica: Option<&Replica>,
    mut model: Sequential,
    steps: usize,
) -> Result<impl FnMut() -> Result<Duration>> {
    let rng = &mut Rng::seed(0);
    let images = Array::rand([steps * BATCH, 1, 28, 28], rng)?;
    let labels = Array::from_fn([steps * BATCH], |_| rng.below(10) as u32)?;
    let mut loader = Loader::new((images, labels), BATCH, &Device::cpu())?.shuffle(0);
    if let Some(replica) = replica {
        loader = loader.shard(replica)?;
    }
    let (mut grads, mut adam) = (Grads::new(&model)?, Adam::new(&model, 1e-3)?);
    let workspace = Workspace::new(&Config::planned())?;
    Ok(move || {
        let start = Instant::now();
        for batch in loader.epoch(adam.steps()) {
            let (x, y) = batch?;
            workspace.scoped(|scope| {
                let scores = model.forward(&Tape::train(scope).input(&x))?;
                scores.cross_entropy(&y)?.backward(&mut grads)
            })?;
            if let Some(replica) = replica {
                replica.average(&model, &mut grads, y.len())?;
            }
            adam.step(&mut model, &mut grads)?;
        }
        Ok(start.elapsed())
    })
}

/// The best time of a step on rank 0 alone, and the sorted gains of rounds that take turns with it.
fn gains(
    replica: &Replica,
    model: fn() -> Result<Sequential>,
    steps: usize,
) -> Result<(Duration, Vec<f64>)> {
    let mut alone = trainer(None, model()?, steps)?;
    let mut together = trainer(Some(replica), model()?, steps)?;
    together()?;
    let (mut best, mut gains) = (alone()?, Vec::new());
    for _ in 0..ROUNDS {
        // An MPI rank polls while it waits, which could slow the one that is being timed.
        let one = match replica.rank() {
            0 => alone()?,
            _ => {
                thread::sleep(best);
                best
            }
        };
        best = best.min(one);
        replica.sum([])?;
        gains.push(one.div_duration_f64(together()?));
    }
    gains.sort_by(f64::total_cmp);
    Ok((best / steps as u32, gains))
}

/// The median time of `average` on a model of `len` parameters.
fn averaging(replica: &Replica, len: usize) -> Result<Duration> {
    let model = Param::new(Array::<f32>::ones([len])?);
    let mut grads = Grads::new(&model)?;
    Workspace::new(&Config::bypass())?
        .scoped(|scope| Tape::train(scope).param(&model).sum()?.backward(&mut grads))?;
    let mut times = Vec::new();
    for _ in 0..(100_000_000 / len).clamp(7, 501) {
        let start = Instant::now();
        replica.average(&model, &mut grads, 1)?;
        times.push(start.elapsed());
    }
    times.sort();
    Ok(times[times.len() / 2])
}
