//! The command line.

use std::path::PathBuf;

use clap::{CommandFactory, Parser, ValueEnum};
use ndspace::{checkpoint::Progress, files::Decimal, prelude::*};

use crate::shared_flags::{count, parse};

/// Trains a classifier, by default on handwritten digits.
#[derive(Parser)]
#[command(
    name = "train",
    allow_negative_numbers = true,
    args_override_self = true
)]
pub struct Flags {
    /// A folder of IDX files under MNIST's names, gzipped or not, or a CSV file
    #[arg(long, value_name = "PATH")]
    pub data: Option<PathBuf>,
    /// The CSV file's column of labels: its name, or its number counted from 1
    #[arg(long, value_name = "COLUMN", requires = "data")]
    pub label: Option<String>,
    /// CSV columns to leave out
    #[arg(
        long,
        value_name = "COLUMNS",
        value_delimiter = ',',
        requires = "label"
    )]
    pub ignore: Vec<String>,
    /// The CSV file's decimal mark, if its cells do not tell: point or comma
    #[arg(long, value_name = "MARK", value_parser = decimal, requires = "label")]
    pub decimal: Option<Decimal>,
    /// Passes over the data in total, those before a --resume included
    #[arg(long, value_name = "N", default_value = "30", value_parser = |n: &str| count(n).map(|n| n as u64))]
    pub epochs: u64,
    /// Examples in a step, over all workers
    #[arg(long, value_name = "N", default_value = "64", value_parser = count)]
    pub batch: usize,
    /// The kind of network
    #[arg(long, value_name = "KIND", default_value = "mlp", ignore_case = true)]
    pub model: Model,
    /// Widths of the hidden linear layers, or "" for none [default: 256,128, or 128 in a CNN]
    #[arg(long, value_name = "WIDTHS", value_parser = widths)]
    hidden: Option<Widths>,
    /// Adam's learning rate
    #[arg(long, value_name = "RATE", default_value = "1e-3", value_parser = rate)]
    pub lr: f64,
    /// Decides the first weights, the order of examples and a table's test rows
    #[arg(long, value_name = "N", default_value = "0")]
    pub seed: u64,
    /// Where to compute: cpu, cuda, cuda:N, or auto for a GPU if there is one
    #[arg(long, value_name = "DEVICE", default_value = "cpu")]
    pub device: String,
    /// Threads for large ops on the CPU; results do not depend on it [default: NDSPACE_THREADS, or one per CPU]
    #[arg(long, value_name = "N", value_parser = count)]
    pub threads: Option<usize>,
    /// Threads that each train on a share of every batch: on one core each, or on a GPU each with --device cuda
    #[arg(long, value_name = "N", default_value = "1", value_parser = count)]
    pub workers: usize,
    /// Be one rank of an MPI job, as in `mpirun -n 2 train --mpi`. Needs a build with `--features mpi`
    #[arg(long, conflicts_with = "workers")]
    pub mpi: bool,
    /// Write a checkpoint after every epoch
    #[arg(long, value_name = "FILE")]
    pub save: Option<PathBuf>,
    /// Go on from a checkpoint, whose --model, --batch, --hidden, --lr and --seed become the defaults
    #[arg(long, value_name = "FILE")]
    pub resume: Option<PathBuf>,
    /// Do the same computation with every array on the heap
    #[arg(long)]
    pub no_workspace: bool,
    /// Fit each worker's step in this much memory, such as 48MiB, by recomputing; results do not depend on it. The model, the optimiser and the data are beside it
    #[arg(long, value_name = "SIZE", value_parser = crate::size::bytes, allow_hyphen_values = true, conflicts_with = "no_workspace")]
    pub budget: Option<usize>,
    /// Write a page that shows where the process's and a step's memory goes, or its picture if FILE ends in .svg
    #[arg(long, value_name = "FILE", conflicts_with = "no_workspace")]
    pub report: Option<PathBuf>,
    /// Print one JSON object per epoch, and nothing else
    #[arg(long)]
    pub json: bool,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Model {
    /// Linear layers
    Mlp,
    /// Two convolutions with pooling, then linear layers. For images
    Cnn,
}

#[derive(Clone)]
struct Widths(Vec<usize>);

impl Flags {
    /// The flags, and the checkpoint that `--resume` names.
    pub fn read() -> Result<(Self, Option<Checkpoint>)> {
        let flags = parse::<Self>(Self::command())?;
        let Some(file) = &flags.resume else {
            return Ok((flags, None));
        };
        let checkpoint = Checkpoint::open(file)?;
        let (saved, mut command) = (checkpoint.progress(), Self::command());
        for flag in flags.progress(0).notes.keys() {
            if let Some(value) = saved.notes.get(flag) {
                command = command.mut_arg(flag, |flag| flag.default_value(value));
            }
        }
        if let Some(seed) = saved.seed {
            command = command.mut_arg("seed", |flag| flag.default_value(seed.to_string()));
        }
        let blame = |error| Error::new(ErrorKind::Format, format!("{}: {error}", file.display()));
        Ok((parse(command).map_err(blame)?, Some(checkpoint)))
    }

    /// The widths of the hidden linear layers.
    pub fn hidden(&self) -> &[usize] {
        match (&self.hidden, self.model) {
            (Some(widths), _) => &widths.0,
            (None, Model::Mlp) => &[256, 128],
            (None, Model::Cnn) => &[128],
        }
    }

    /// What a checkpoint keeps of the flags. Each note is named after its flag.
    pub fn progress(&self, epochs_done: u64) -> Progress {
        let hidden: Vec<_> = self.hidden().iter().map(usize::to_string).collect();
        Progress::at(epochs_done)
            .seed(self.seed)
            .note("model", format!("{:?}", self.model).to_lowercase())
            .note("batch", self.batch)
            .note("hidden", hidden.join(","))
            .note("lr", self.lr)
    }

    /// What replicas must have in common, beside their models and data.
    pub fn shared(&self, epochs_done: u64, steps_done: u64) -> String {
        let Self { epochs, lr, .. } = self;
        format!("--epochs {epochs}\n--lr {lr}\n{epochs_done} epochs and {steps_done} steps done")
    }
}

fn widths(text: &str) -> Result<Widths, &'static str> {
    let widths = text
        .split_terminator(',')
        .map(count)
        .collect::<Result<_, _>>();
    widths
        .map(Widths)
        .map_err(|_| "expected whole numbers above 0, such as 256,128")
}

fn rate(text: &str) -> Result<f64, &'static str> {
    let rate = text
        .parse()
        .ok()
        .filter(|rate: &f64| rate.is_finite() && *rate > 0.0);
    rate.ok_or("expected a number above 0, such as 0.001")
}

fn decimal(text: &str) -> Result<Decimal, &'static str> {
    match text {
        "point" | "." => Ok(Decimal::Point),
        "comma" | "," => Ok(Decimal::Comma),
        _ => Err("expected point or comma"),
    }
}
