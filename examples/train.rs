//! Trains a classifier, by default on handwritten digits, with no heap allocation in a steady step.
//!
//! ```text
//! cargo run --release --example train
//! cargo run --release --example train -- --help
//! ```

mod train {
    pub mod data;
    pub mod flags;
    pub mod model;
    pub mod output;
    pub mod report;
}

use std::{process::ExitCode, time::Instant};

use ndspace::{files::Labelled, prelude::*};
use train::{
    flags::Flags,
    output::{self, Output},
    report::Report,
};

fn main() -> ExitCode {
    output::exit_code(run())
}

fn run() -> Result<()> {
    let (flags, checkpoint) = Flags::read()?;
    if let Some(threads) = flags.threads {
        ndspace::set_threads(threads);
    }
    let device = Device::parse(&flags.device)?;
    let mut data = train::data::load(&flags)?;

    let init = &mut Init::new(flags.seed, &device);
    let mut model = train::model::build(&flags, &mut data, init)?;
    let mut grads = Grads::new(&model)?;
    let mut adam = Adam::new(&model, flags.lr)?;
    let first_epoch = match checkpoint {
        Some(mut checkpoint) => checkpoint.restore(&mut model, &mut adam)?,
        None => 0,
    };
    adam.set_lr(flags.lr);
    let mut output = Output::start(&flags, &device, &data, &model, first_epoch)?;
    let mut report = Report::new(flags.report.as_deref(), flags.batch.min(data.train.1.len()));

    // The workspace plans its memory from the first step, and every later step reuses it.
    // The loaders keep their batches in circular workspaces of their own.
    let mut config = Config::planned();
    let mut train = Loader::new(data.train, flags.batch, &device)?
        .shuffle(flags.seed)
        .workers(1);
    let mut test = Loader::new(data.test, flags.batch, &device)?;
    if flags.no_workspace {
        (config, train, test) = (
            Config::bypass(),
            train.without_workspace(),
            test.without_workspace(),
        );
    }
    let workspace = Workspace::named("train", &config.on(&device))?;

    for epoch in first_epoch..flags.epochs {
        let mut mean_loss = Mean::default();
        for batch in train.epoch(epoch) {
            let (inputs, labels) = batch?;
            report.before_step(&workspace, labels.len());
            let start = Instant::now();
            // Nothing that is computed in the scope can outlive it: that would not compile.
            workspace.scoped(|scope| {
                let tape = Tape::train(scope).seed(adam.steps());
                let loss = model
                    .forward(&tape.input(&inputs))?
                    .cross_entropy(&labels)?;
                mean_loss.add(loss.item()?, labels.len());
                loss.backward(&mut grads)
            })?;
            adam.step(&mut model, &mut grads)?;
            output.step(start.elapsed());
            report.after_step(&workspace, labels.len())?;
        }

        let loss = mean_loss.get();
        if !loss.is_finite() {
            let message = format!("the loss of epoch {} is {loss}; lower --lr", epoch + 1);
            return Err(Error::new(ErrorKind::Gradient, message));
        }
        if let Some(file) = &flags.save {
            Checkpoint::save(file, &model, &adam, flags.progress(epoch + 1))?;
        }
        let accuracy = accuracy(&model, &mut test, &workspace)?;
        output.epoch(epoch + 1, loss, accuracy, &workspace.stats())?;
    }
    output.finish(&workspace.stats())
}

/// The share of `examples` that `model` gets right.
fn accuracy(
    model: &impl Layer,
    examples: &mut Loader<Labelled>,
    workspace: &Workspace,
) -> Result<f64> {
    let (mut right, mut seen) = (0, 0);
    for batch in examples.epoch(0) {
        let (inputs, labels) = batch?;
        right += workspace.scoped(|scope| {
            let scores = model.forward(&Tape::eval(scope).input(&inputs))?;
            scores.value().argmax(1)?.count_equal(&labels)
        })?;
        seen += labels.len();
    }
    Ok(right as f64 / seen as f64)
}
