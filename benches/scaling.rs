//! What replicas gain on a step, and what averaging costs. `docs/scaling.md` has the figures.
//!
//! ```text
//! cargo bench --bench scaling [-- WORKERS]
//! CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_RUNNER="mpirun -n 2" cargo bench --bench scaling --features mpi -- --mpi
//! ```
//!
//! The GPU kit takes fewer rounds with `--brief` or `--tiny`, and the median gains alone with `--json`.

#[path = "ours/networks.rs"]
mod networks;

use std::{
    thread,
    time::{Duration, Instant},
};

use ndspace::prelude::*;

const BATCH: usize = 64;
/// The last has no averaging, and so shows what the machine allows.
const WAYS: [&str; 3] = ["sharing one batch", "with a batch each", "each on its own"];

fn has_flag(flag: &str) -> bool {
    std::env::args().any(|argument| argument == flag)
}

/// The rounds, and the most steps in a turn.
fn extent() -> (usize, usize) {
    match (has_flag("--tiny"), has_flag("--brief")) {
        (true, _) => (1, 1),
        (_, true) => (11, 20),
        _ => (101, usize::MAX),
    }
}

fn main() -> Result<()> {
    ndspace::set_threads(1);
    if has_flag("--mpi") {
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
    let (count, (rounds, most_steps), json) = (replica.count(), extent(), has_flag("--json"));
    for (name, model, steps) in [("CNN", cnn as fn() -> _, 8), ("MLP", mlp, 50)] {
        let steps = most_steps.min(steps);
        let mut ways = [
            (trainer(Some(replica), model()?, steps, BATCH)?, 1),
            (
                trainer(Some(replica), model()?, steps, BATCH * count)?,
                count,
            ),
            (trainer(None, model()?, steps, BATCH)?, count),
        ];
        let mut alone = trainer(None, model()?, steps, BATCH)?;
        let (best, gains) = gains(replica, rounds, &mut alone, &mut ways)?;
        if json {
            let median =
                |(way, gains): (&&str, &Vec<f64>)| format!("{way:?}: {}", gains[gains.len() / 2]);
            let medians: Vec<_> = WAYS.iter().zip(&gains).map(median).collect();
            report(format!("[{name:?}, {{{}}}]", medians.join(", ")));
            continue;
        }
        report(format!("{name}: {:.2?} a step alone", best / steps as u32));
        for (way, gains) in WAYS.iter().zip(gains) {
            let [low, median, high] = [1, 2, 3].map(|quartile| gains[quartile * gains.len() / 4]);
            report(format!(
                "  {count} replicas {way}: {median:.2}x (quartiles {low:.2} and {high:.2})"
            ));
        }
    }
    if json {
        return Ok(());
    }
    for power in 3..=8 {
        let time = averaging(replica, 10usize.pow(power))?;
        report(format!("averaging 10^{power} parameters: {time:.1?}"));
    }
    Ok(())
}

fn init() -> Init {
    Init::new(0, &Device::cpu())
}

fn cnn() -> Result<Sequential> {
    networks::cnn(&mut init())
}

fn mlp() -> Result<Sequential> {
    Ok(Sequential::new()
        .then(Flatten)
        .then(networks::mlp(&mut init())?))
}

/// A closure that times an epoch of `steps` steps: together with the others, or alone.
fn trainer(
    replica: Option<&Replica>,
    mut model: Sequential,
    steps: usize,
    batch: usize,
) -> Result<impl FnMut() -> Result<Duration>> {
    let rng = &mut Rng::seed(0);
    let images = Array::rand([steps * batch, 1, 28, 28], rng)?;
    let labels = Array::from_fn([steps * batch], |_| rng.below(10) as u32)?;
    let mut loader = Loader::new((images, labels), batch, &Device::cpu())?.shuffle(0);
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

/// The best time of rank 0 alone, and each way's sorted gains in throughput, over rounds in which they
/// take turns. A way comes with the batches that all replicas together train on in a step.
fn gains<F: FnMut() -> Result<Duration>>(
    replica: &Replica,
    rounds: usize,
    alone: &mut F,
    ways: &mut [(F, usize); 3],
) -> Result<(Duration, [Vec<f64>; 3])> {
    let (mut best, mut gains) = (alone()?, [const { Vec::new() }; 3]);
    for _ in 0..rounds {
        // An MPI rank polls while it waits, which could slow the one that is being timed.
        let one = match replica.rank() {
            0 => alone()?,
            _ => {
                thread::sleep(best);
                best
            }
        };
        best = best.min(one);
        for ((together, batches), gains) in ways.iter_mut().zip(&mut gains) {
            replica.sum([])?;
            let start = Instant::now();
            together()?;
            // The slowest counts.
            replica.sum([0.0])?;
            gains.push(one.div_duration_f64(start.elapsed()) * *batches as f64);
        }
    }
    gains
        .iter_mut()
        .for_each(|gains| gains.sort_by(f64::total_cmp));
    Ok((best, gains))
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
