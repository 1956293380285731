//! Trains a character model on a text file, and samples from it.
//!
//! `cargo run --release --example char_model -- --model transformer --text FILE`

mod char_model {
    pub mod learner;
    pub mod lstm;
    pub mod transformer;
}
#[path = "shared/size.rs"]
mod size;

use std::{
    collections::BTreeSet,
    io::{self, Write},
    path::PathBuf,
};

use char_model::learner::{CONTEXT, Kind, Learner};
use clap::Parser;
use ndspace::{files::read_text, prelude::*};

const MANUAL: &str = concat!(
    include_str!("../README.md"),
    include_str!("../docs/training.md"),
    include_str!("../docs/ops.md"),
);

/// Trains a character model on a text file, and samples from it.
#[derive(Parser)]
struct Flags {
    /// The text to learn [default: ndspace's manual]
    #[arg(long, value_name = "FILE")]
    text: Option<PathBuf>,
    #[arg(long, value_enum, default_value_t = Kind::Lstm)]
    model: Kind,
    /// Updates, each on 16 windows of 64 characters
    #[arg(long, default_value_t = 500)]
    steps: u64,
    /// The size of the model's vectors; a transformer needs a multiple of 4
    #[arg(long, default_value_t = 128)]
    width: usize,
    /// The highest learning rate
    #[arg(long, default_value_t = 5e-3)]
    lr: f64,
    /// Characters to sample
    #[arg(long, default_value_t = 400)]
    sample: usize,
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// cpu, cuda, cuda:N or auto
    #[arg(long, default_value = "cpu")]
    device: String,
    /// Fit each step in this much memory, such as 48MiB, by recomputing; results do not depend on it
    #[arg(long, value_name = "SIZE", value_parser = size::bytes, allow_hyphen_values = true)]
    budget: Option<usize>,
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let flags = Flags::parse();
    let text = flags.text.as_ref().map_or(Ok(MANUAL.into()), read_text)?;
    let alphabet = Vec::from_iter(BTreeSet::from_iter(text.chars()));
    let ids: Vec<u32> = text
        .chars()
        .map(|c| alphabet.partition_point(|&other| other < c) as u32)
        .collect();
    if ids.len() <= CONTEXT {
        let message = format!(
            "the text has {} characters, and training needs more than {CONTEXT}",
            ids.len()
        );
        return Err(Error::new(ErrorKind::Argument, message).into());
    }

    let device = Device::parse(&flags.device)?;
    let mut learner = Learner::new(
        flags.model,
        ids,
        alphabet.len(),
        flags.width,
        flags.seed,
        &device,
    )?;
    if let Some(bytes) = flags.budget {
        learner.workspace = Workspace::new(&Config::planned().budget(bytes).on(&device))?;
    }
    let warm_up = flags.steps / 20;
    let schedule = Cosine::new(flags.lr, flags.lr / 10.0, flags.steps - warm_up).warm_up(warm_up);
    let (mut out, mut loss) = (io::stdout().lock(), Mean::default());
    for step in 1..=flags.steps {
        loss.add(learner.train(schedule.at(step - 1))?, 1);
        if !loss.get().is_finite() {
            let message = format!("the loss of step {step} is {}; lower --lr", loss.get());
            return Err(Error::new(ErrorKind::Gradient, message).into());
        }
        if step % 50 == 0 || step == flags.steps {
            writeln!(
                out,
                "step {step}: loss {:.4}",
                std::mem::take(&mut loss).get()
            )?;
        }
    }
    writeln!(out, "workspace: {}\n", learner.workspace.stats())?;
    for _ in 0..flags.sample {
        write!(out, "{}", alphabet[learner.sample(0.8)? as usize])?;
    }
    Ok(writeln!(out)?)
}
