//! Two threads over one, in turns: `cargo bench --bench threads`, or with `-- N` for N threads.

#[path = "../examples/char_model/transformer.rs"]
mod transformer;

use std::hint::black_box;
use std::time::{Duration, Instant};

use ndspace::prelude::*;
use transformer::{Size, Transformer};

const ROUNDS: usize = 21;
const BLOCK: Duration = Duration::from_millis(60);

/// The mean milliseconds of a step over one block.
fn time(threads: usize, step: &mut dyn FnMut() -> Result<()>) -> Result<f64> {
    ndspace::set_threads(threads);
    step()?;
    let (start, mut steps) = (Instant::now(), 0.0);
    while start.elapsed() < BLOCK {
        step()?;
        steps += 1.0;
    }
    Ok(start.elapsed().as_secs_f64() * 1e3 / steps)
}

fn compare(
    name: &str,
    threads: usize,
    mut step: impl FnMut(&Workspace) -> Result<()>,
) -> Result<()> {
    let workspace = Workspace::new(&Config::planned())?;
    let step = &mut || step(&workspace);
    let mut columns = [const { Vec::new() }; 3];
    for _ in 0..ROUNDS {
        let (one, many) = (time(1, step)?, time(threads, step)?);
        for (column, value) in columns.iter_mut().zip([one, many, one / many]) {
            column.push(value);
        }
    }
    columns
        .iter_mut()
        .for_each(|column| column.sort_by(f64::total_cmp));
    let [one, many, gain] = columns.each_ref().map(|column| column[ROUNDS / 2]);
    let [low, high] = [ROUNDS / 4, ROUNDS * 3 / 4].map(|rank| columns[2][rank]);
    let kib = workspace.stats().capacity.div_ceil(1024);
    println!("{name:<18} {one:>9.4} {many:>9.4} {gain:>6.2} {low:>6.2}-{high:.2} {kib:>9}");
    Ok(())
}

fn classifier(
    name: &str,
    threads: usize,
    mut model: Sequential,
    inputs: Array<'static>,
) -> Result<()> {
    let rng = &mut Rng::seed(1);
    let labels = Array::from_fn([inputs.shape()[0]], |_| rng.below(10) as u32)?;
    // A low rate keeps the one batch from being learnt, which would change the gradients' sizes.
    let (mut grads, mut adam) = (Grads::new(&model)?, Adam::new(&model, 1e-6)?);
    compare(name, threads, |workspace| {
        workspace.scoped(|scope| {
            let scores = model.forward(&Tape::train(scope).input(&inputs))?;
            scores.cross_entropy(&labels)?.backward(&mut grads)
        })?;
        adam.step(&mut model, &mut grads)
    })
}

fn main() -> Result<()> {
    let threads = std::env::args().find_map(|n| n.parse().ok()).unwrap_or(2);
    let (init, rng) = (&mut Init::new(0, &Device::cpu()), &mut Rng::seed(0));
    println!("Medians on 1 and {threads} threads");
    println!("work                   1, ms     {threads}, ms   gain   quartiles  need, KiB");

    let [a, b]: [Array; 2] = [Array::rand([1024; 2], rng)?, Array::rand([1024; 2], rng)?];
    compare("1024³ matmul", threads, |workspace| {
        workspace.scoped(|scope| {
            a.within(scope)
                .matmul(&b)
                .map(|product| drop(black_box(product)))
        })
    })?;

    let mut cnn = Sequential::new();
    for (inputs, outputs) in [(1, 16), (16, 32)] {
        let conv = Conv2d::new(inputs, outputs, 3, ConvOptions::new().padding(1), init)?;
        cnn = cnn.then(conv).then(MaxPool2d::new(2)).then(Relu);
    }
    let cnn = cnn
        .then(Flatten)
        .then(Linear::new(32 * 7 * 7, 128, init)?)
        .then(Relu)
        .then(Linear::new(128, 10, init)?);
    classifier("CNN step", threads, cnn, Array::rand([64, 1, 28, 28], rng)?)?;

    let size = Size {
        alphabet: 96,
        context: 64,
        width: 128,
        heads: 4,
        blocks: 2,
        recompute: false,
    };
    let mut model = Transformer::new(&size, init)?;
    let mut text = || Array::from_fn([16, 64], |_| rng.below(96) as u32);
    let (ids, next) = (text()?, text()?);
    let (mut grads, mut adam) = (Grads::new(&model)?, Adam::new(&model, 1e-6)?);
    compare("transformer step", threads, |workspace| {
        workspace.scoped(|scope| {
            let scores = model.forward(Tape::train(scope), &ids)?;
            scores.cross_entropy(&next)?.backward(&mut grads)
        })?;
        adam.step(&mut model, &mut grads)
    })?;

    let mlp = Sequential::new()
        .then(Linear::new(784, 256, init)?)
        .then(Relu)
        .then(Linear::new(256, 128, init)?)
        .then(Relu)
        .then(Linear::new(128, 10, init)?);
    classifier("MLP step", threads, mlp, Array::rand([64, 784], rng)?)?;

    let small = Sequential::new().then(Linear::new(10, 10, init)?);
    classifier("10→10 step", threads, small, Array::rand([32, 10], rng)?)
}
