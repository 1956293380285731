//! Times work that a user's unoptimised crate could slow down: `cargo bench --bench dependent`.
//!
//! Generic code is compiled in the crate that calls it, whatever the profile says of dependencies.
//! `revisions.py` builds this file as such a crate, so it stands alone and uses only the released API.

use std::{
    hint::black_box,
    time::{Duration, Instant},
};

use ndspace::prelude::*;

fn main() -> Result<()> {
    ndspace::set_threads(1);
    mlp()?;
    strided()?;
    planning()
}

/// Prints the median time of `step`.
fn report(name: &str, mut step: impl FnMut() -> Result<()>) -> Result<()> {
    let (start, mut times) = (Instant::now(), Vec::new());
    while times.len() < 5 || start.elapsed() < Duration::from_millis(200) {
        let before = Instant::now();
        step()?;
        times.push(before.elapsed());
    }
    times.sort();
    let median = times[times.len() / 2];
    println!("{name}: {:.1} µs", median.as_secs_f64() * 1e6);
    Ok(())
}

fn mlp() -> Result<()> {
    let (init, rng) = (&mut Init::new(0, &Device::cpu()), &mut Rng::seed(0));
    let mut model = Sequential::new()
        .then(Linear::new(784, 256, init)?)
        .then(Relu)
        .then(Linear::new(256, 128, init)?)
        .then(Relu)
        .then(Linear::new(128, 10, init)?);
    let x = Array::randn([64, 784], rng)?;
    let labels = Array::from_fn([64], |_| rng.below(10) as u32)?;
    let (mut grads, mut adam) = (Grads::new(&model)?, Adam::new(&model, 1e-5)?);
    let workspace = Workspace::new(&Config::planned())?;
    report("MLP step", || {
        workspace.scoped(|scope| {
            let scores = model.forward(&Tape::train(scope).input(&x))?;
            scores.cross_entropy(&labels)?.backward(&mut grads)
        })?;
        adam.step(&mut model, &mut grads)
    })
}

fn strided() -> Result<()> {
    let rng = &mut Rng::seed(0);
    let square = Array::<f32>::rand([256, 256], rng)?;
    let rows = Array::from_fn([256], |_| rng.below(256) as u32)?;
    let workspace = Workspace::new(&Config::learning())?;
    let op = |name, op: &dyn Fn(&Array) -> Result<usize>| {
        report(name, || {
            workspace.scoped(|scope| op(&square.within(scope)).map(|len| _ = black_box(len)))
        })
    };
    op("a + a.t()", &|a| Ok((a + &a.t()).len()))?;
    op("exp of a slice", &|a| Ok(a.slice(1, 8..200)?.exp()?.len()))?;
    op("sum_axis of a slice", &|a| {
        Ok(a.slice(1, 8..200)?.t().sum_axis(1)?.len())
    })?;
    op("cast of a.t()", &|a| Ok(a.t().cast::<f64>()?.len()))?;
    op("take from a.t()", &|a| Ok(a.t().take(0, &rows)?.len()))
}

/// A new workspace records a cycle of 2,000 buffers, plans it and replays it.
fn planning() -> Result<()> {
    report("planning a cycle", || {
        let workspace = Workspace::new(&Config::planned())?;
        for _ in 0..2 {
            let (scope, rng) = (workspace.enter(), &mut Rng::seed(0));
            let mut live = [const { None }; 32];
            for _ in 0..2000 {
                let array = Array::<f32>::zeros_in([1 + rng.below(1024)], &scope)?;
                live[rng.below(32)] = Some(array);
            }
            black_box(&live);
        }
        Ok(())
    })
}
