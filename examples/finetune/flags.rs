//! The command line.

use std::path::{Path, PathBuf};

use clap::{ArgGroup, CommandFactory, Parser, ValueEnum};
use ndspace::{checkpoint::Progress, optim, prelude::*};

use super::folder::CHECKPOINT;
use crate::{
    frozen::Frozen,
    model::adapters::Lora,
    shared_flags::{count, parse},
};

/// Fine-tunes a GPT-2 model with AdamW.
#[derive(Parser)]
#[command(
    name = "finetune",
    allow_negative_numbers = true,
    args_override_self = true
)]
#[command(group = ArgGroup::new("data").required(true))]
pub struct Flags {
    /// A Hugging Face folder with config.json and safetensors weights, such as distilbert/distilgpt2
    #[arg(long, value_name = "DIR", required_unless_present = "resume")]
    weights: Option<PathBuf>,
    /// Text in UTF-8, UTF-16 or Latin-1, which is cut into rows of 128 tokens, or of the model's context if that is shorter; the folder also needs vocab.json and merges.txt
    #[arg(long, value_name = "FILE", group = "data")]
    pub text: Option<PathBuf>,
    /// Integer rows of context + 1 ids, which are taken in order
    #[arg(long, value_name = "FILE.npy", group = "data")]
    pub tokens: Option<PathBuf>,
    /// Rows in a step
    #[arg(long, value_name = "N", default_value = "4", value_parser = count)]
    pub batch: usize,
    /// Steps in total, those before a --resume included; after its last row the data starts again
    #[arg(long, value_name = "N", default_value = "100", value_parser = |n: &str| count(n).map(|n| n as u64))]
    pub steps: u64,
    /// The constant learning rate [default: 5e-5, or 5e-4 with --lora]
    #[arg(long, value_name = "RATE", value_parser = not_negative)]
    lr: Option<f64>,
    /// AdamW's decay, of everything that trains
    #[arg(long, value_name = "RATE", default_value = "0.01", value_parser = not_negative)]
    pub weight_decay: f64,
    /// Dropout on the embeddings and on each block's two branches, but not on attention's weights
    #[arg(long, value_name = "RATE", default_value = "0", value_parser = probability)]
    pub dropout: f64,
    /// Fit a step in this much memory, such as 48MiB, by recomputing; results do not depend on it. The model and the optimiser are beside it
    #[arg(long, value_name = "SIZE", value_parser = crate::size::bytes, allow_hyphen_values = true)]
    pub budget: Option<usize>,
    /// How Adam's moments are stored
    #[arg(long, value_name = "TYPE", default_value = "f32", ignore_case = true)]
    pub moments: Moments,
    /// Freeze the model, and train adapters of this rank on every linear layer, with alpha equal to the rank
    #[arg(long, value_name = "RANK", value_parser = count)]
    lora: Option<usize>,
    /// How the matrices that --lora freezes are stored
    #[arg(long, value_name = "TYPE", default_value = "f32", ignore_case = true)]
    pub frozen: Frozen,
    /// Write a folder for `gpt2 --weights` and --resume, at the end and every ten minutes
    #[arg(long, value_name = "DIR")]
    pub save: Option<PathBuf>,
    /// Go on from a saved folder, whose settings become the defaults
    #[arg(long, value_name = "DIR")]
    pub resume: Option<PathBuf>,
    /// Print one JSON object per step, with `step`, `loss` and `seconds`, and the rest on standard error
    #[arg(long)]
    pub json: bool,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Moments {
    F32,
    /// A quarter of the memory
    #[value(name = "8bit")]
    EightBit,
}

impl From<Moments> for optim::Moments {
    fn from(moments: Moments) -> Self {
        match moments {
            Moments::F32 => Self::Full,
            Moments::EightBit => Self::EightBit,
        }
    }
}

impl Flags {
    /// The flags, and the checkpoint in the folder that `--resume` names.
    pub fn read() -> Result<(Self, Option<Checkpoint>)> {
        let mut flags: Self = parse(Self::command())?;
        let mut checkpoint = None;
        if let Some(folder) = flags.resume.clone() {
            let saved = checkpoint.insert(Checkpoint::open(folder.join(CHECKPOINT))?);
            flags = Self::resuming(saved.progress(), &folder)?;
        }
        if flags.frozen != Frozen::F32 && flags.lora.is_none() {
            let message = "--frozen bf16 needs --lora, since otherwise no weight is frozen";
            return Err(Error::new(ErrorKind::Argument, message));
        }
        Ok((flags, checkpoint))
    }

    fn resuming(saved: &Progress, folder: &Path) -> Result<Self> {
        let mut command = Self::command();
        for (flag, value) in &saved.notes {
            if command.get_arguments().any(|known| known.get_id() == flag) {
                command = command.mut_arg(flag, |flag| flag.default_value(value));
            }
        }
        let flags: Self = parse(command)?;
        let now = flags.progress(0)?;
        for flag in ["lora", "moments"] {
            let (then, now) = (saved.notes.get(flag), now.notes.get(flag));
            if then != now {
                let then = then.map_or(format!("no --{flag}"), |then| format!("--{flag} {then}"));
                let message = format!(
                    "{}: the run had {then}, which cannot change",
                    folder.display()
                );
                return Err(Error::new(ErrorKind::Argument, message));
            }
        }
        Ok(flags)
    }

    /// The folder with the model's settings and its tokenizer.
    pub fn base(&self) -> &Path {
        let folder = self.weights.as_deref().or(self.resume.as_deref());
        folder.expect("the command line asks for one of them")
    }

    pub fn lr(&self) -> f64 {
        self.lr
            .unwrap_or(if self.lora.is_some() { 5e-4 } else { 5e-5 })
    }

    pub fn lora(&self) -> Result<Option<Lora>> {
        let base = std::path::absolute(self.base())?;
        Ok(self.lora.map(|rank| Lora {
            base,
            rank,
            alpha: rank as f64,
        }))
    }

    /// What a checkpoint keeps of the flags. Each note is named after its flag.
    pub fn progress(&self, steps_done: u64) -> Result<Progress> {
        let progress = Progress::at(steps_done)
            .note("batch", self.batch)
            .note("lr", self.lr())
            .note("weight_decay", self.weight_decay)
            .note("dropout", self.dropout)
            .note("moments", name(self.moments))
            .note("frozen", name(self.frozen));
        Ok(match self.lora()? {
            Some(lora) => progress
                .note("lora", lora.rank)
                .note("weights", lora.base.display()),
            None => progress,
        })
    }
}

fn name(value: impl ValueEnum) -> String {
    let value = value.to_possible_value().expect("no value is hidden");
    value.get_name().into()
}

fn not_negative(text: &str) -> Result<f64, &'static str> {
    let rate = text
        .trim()
        .parse()
        .ok()
        .filter(|rate| (0.0..f64::INFINITY).contains(rate));
    rate.ok_or("expected a number from 0 on, such as 1e-4")
}

fn probability(text: &str) -> Result<f64, &'static str> {
    let rate = not_negative(text).ok().filter(|&rate| rate < 1.0);
    rate.ok_or("expected a number from 0 to below 1, such as 0.1")
}
