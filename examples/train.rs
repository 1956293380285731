//! Trains a classifier, by default on handwritten digits, with no heap allocation in a steady step.
//!
//! ```text
//! cargo run --release --example train
//! cargo run --release --example train -- --help
//! ```
//!
//! # Saving and resuming
//!
//! `--resume` compares the data with what the checkpoint notes of it.
//!
//! | Case | What `train` does |
//! |---|---|
//! | Other columns, classes or image sizes | It stops, and gives the first difference |
//! | A column that holds what another held, or whose mean moved by more than a deviation, or whose deviation changed tenfold | It stops, and names the column |
//! | Other rows, or a table with another `--seed` | It warns that test rows may have been trained on. A table is standardised by its new training rows |
//! | A checkpoint without notes on its table | It warns that it cannot compare them |
//! | `--save` or `--report` names the data, a folder, or a file in a folder that cannot be written; `--report` names a checkpoint | It stops before training |
//! | `--save` names an existing file other than that of `--resume` | It prints a note, and replaces the file |
//! | After an epoch, a weight, a moment or the loss on one batch is not finite | It stops, and keeps the last checkpoint |
//!
//! The notes are `data.columns`, `data.classes`, `data.shape` and `data.scaling`, as JSON, and
//! `data.digest`, a hash of the values.

#[path = "shared/exit.rs"]
mod exit;
#[path = "shared/flags.rs"]
mod shared_flags;
#[path = "shared/size.rs"]
mod size;
mod train {
    pub mod data;
    pub mod divergence;
    pub mod flags;
    pub mod model;
    pub mod output;
    pub mod report;
    pub mod resume;
    pub mod targets;
}

use std::{process::ExitCode, sync::Mutex, time::Instant};

use ndspace::{Process, files::Labelled, prelude::*};
use train::{
    data::Data, divergence, flags::Flags, output::Output, report::Report, resume, targets,
};

fn main() -> ExitCode {
    exit::exit_code(launch())
}

fn launch() -> Result<()> {
    let (flags, checkpoint) = Flags::read()?;
    let mut data = train::data::load(&flags)?;
    if let (Some(file), Some(checkpoint)) = (&flags.resume, &checkpoint) {
        let warning = resume::check(file, checkpoint.progress(), &data, flags.seed)?;
        data.notes.extend(warning);
    }
    let checkpoint = checkpoint.map(Mutex::new);
    let work = |replica: &Replica| run(replica, &flags, data.clone(), checkpoint.as_ref());
    if flags.mpi {
        parallel::mpi(work)
    } else {
        parallel::threads(flags.workers, work).map(drop)
    }
}

/// One replica's whole run. Without `--workers` or `--mpi`, it is the only one.
fn run(
    replica: &Replica,
    flags: &Flags,
    mut data: Data,
    checkpoint: Option<&Mutex<Checkpoint>>,
) -> Result<()> {
    if let Some(threads) = flags.threads {
        ndspace::set_threads(threads);
    }
    if replica.rank() == 0 {
        data.notes.extend(targets::check(flags)?);
    }
    let device = replica.device(&flags.device)?;
    let init = &mut Init::new(flags.seed, &device);
    let mut model = train::model::build(flags, &mut data.split, init)?;
    let mut grads = Grads::new(&model)?;
    let mut adam = Adam::new(&model, flags.lr)?;
    let first_epoch = match checkpoint {
        Some(file) => file
            .lock()
            .expect("no worker panics here")
            .restore(&mut model, &mut adam)?,
        None => 0,
    };
    adam.set_lr(flags.lr);
    replica.broadcast(&mut model)?;
    replica.agree("the flags", flags.shared(first_epoch, adam.steps()))?;

    // The workspace plans its memory from the first step, and every later step reuses it.
    // The loaders keep their batches in circular workspaces of their own.
    let mut config = Config::planned();
    if let Some(bytes) = flags.budget {
        config = config.budget(bytes);
    }
    let replicas_fill_the_cores = replica.count() > 1 && device.is_cpu();
    let mut train = Loader::new(data.split.train.clone(), flags.batch, &device)?
        .shuffle(flags.seed)
        .workers(if replicas_fill_the_cores { 0 } else { 1 })
        .shard(replica)?;
    let mut test = Loader::new(data.split.test.clone(), flags.batch, &device)?.shard(replica)?;
    if flags.no_workspace {
        (config, train, test) = (
            Config::bypass(),
            train.without_workspace(),
            test.without_workspace(),
        );
    }
    let workspace = Workspace::named("train", &config.on(&device))?;
    let mut output = Output::start(replica, flags, &device, &data, &model, first_epoch)?;
    let mut report = Report::new(replica, flags, data.split.train.1.len());

    for epoch in first_epoch..flags.epochs {
        let mut mean_loss = Mean::default();
        for batch in train.epoch(epoch) {
            let (inputs, labels) = batch?;
            report.before_step(&workspace, labels.len());
            let start = Instant::now();
            // Nothing that is computed in the scope can outlive it: that would not compile.
            workspace.scoped(|scope| {
                let scores = Tape::train(scope).input(&inputs).through(&model)?;
                let loss = scores.then(|scores| scores.cross_entropy(&labels))?;
                mean_loss.add(loss.item()?, labels.len());
                loss.backward(&mut grads)
            })?;
            replica.average(&model, &mut grads, labels.len())?;
            adam.step(&mut model, &mut grads)?;
            output.step(start.elapsed());
            report.after_step(&workspace, labels.len(), || {
                let process = Process::new().model(&model).grads(&grads).optimizer(&adam);
                let sets = [&data.split.train, &data.split.test].into_iter();
                sets.fold(process, |process, (x, y)| process.array(x).array(y))
            })?;
        }

        let loss = replica.mean(&mean_loss)?;
        if !loss.is_finite() {
            let message = format!("the loss of epoch {} is {loss}; lower --lr", epoch + 1);
            return Err(Error::new(ErrorKind::Gradient, message));
        }
        if !divergence::still_computes(&model, &data.split.train, flags.batch, &device)?
            || flags.save.is_some() && !divergence::is_finite(&model, &adam)?
        {
            let message = format!(
                "after epoch {}, the loss or a weight is not finite; lower --lr",
                epoch + 1
            );
            return Err(Error::new(ErrorKind::Gradient, message));
        }
        if let (Some(file), 0) = (&flags.save, replica.rank()) {
            let progress = resume::with_notes_on(&data, flags.progress(epoch + 1));
            Checkpoint::save(file, &model, &adam, progress)?;
        }
        let accuracy = accuracy(replica, &model, &mut test, &workspace)?;
        output.epoch(epoch + 1, loss, accuracy, &workspace.stats())?;
    }
    output.finish(&workspace.stats())
}

/// The share of `examples` that `model` gets right.
fn accuracy(
    replica: &Replica,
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
    let [right, seen] = replica.sum([right as f64, seen as f64])?;
    Ok(right / seen)
}
