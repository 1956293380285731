//! Fine-tunes GPT-2 in little more memory than its weights and the optimiser's state take.
//!
//! ```text
//! cargo run --release --example finetune -- --weights DIR --text FILE --budget 48MiB --save tuned
//! cargo run --release --example gpt2 -- --weights tuned --prompt "The sea"
//! ```
//!
//! An id outside the vocabulary, less data than one batch, and a `--save` that would replace a
//! model that no run saved are errors before the first step.

#[path = "shared/exit.rs"]
mod exit;
#[path = "shared/flags.rs"]
mod shared_flags;
#[path = "shared/size.rs"]
mod size;
mod finetune {
    pub mod data;
    pub mod flags;
    pub mod folder;
    pub mod output;
    pub mod trainer;

    use crate::model::Gpt2;
}
#[path = "gpt2/frozen.rs"]
mod frozen;
// The `gpt2` example uses the rest of these two.
#[allow(dead_code)]
#[path = "gpt2/model/mod.rs"]
mod model;
#[allow(dead_code)]
#[path = "gpt2/tokenizer.rs"]
mod tokenizer;

use std::{
    process::ExitCode,
    time::{Duration, Instant},
};

use finetune::{
    data::Rows,
    flags::Flags,
    folder,
    output::{Output, note},
    trainer::{Trainable, Trainer},
};
use model::{Gpt2, settings::Settings};
use ndspace::prelude::*;

/// The most work that a killed run loses.
const SAVE_EVERY: Duration = Duration::from_secs(600);

fn main() -> ExitCode {
    exit::exit_code(run())
}

fn run() -> Result<()> {
    let (flags, mut checkpoint) = Flags::read()?;
    folder::check(&flags)?;
    // The data comes first, so that the tokenizer is gone before the weights arrive.
    let settings = Settings::read(flags.base())?;
    let mut rows = Rows::read(&flags, &settings)?;

    let mut model = Trainable(prepare(&flags, settings)?);
    let mut adam = Adam::with_moments(&model, flags.lr(), flags.moments.into())?;
    if let Some(checkpoint) = &mut checkpoint {
        checkpoint.restore(&mut model, &mut adam)?;
        if !rows.resume(checkpoint.progress()) {
            note("the data differs from that of --resume, so it is read from its start");
        }
    }
    adam.set_lr(flags.lr());
    let adam = adam.weight_decay(flags.weight_decay);
    let mut trainer = Trainer::new(model, adam, flags.budget, flags.dropout)?;

    let output = Output::start(&flags, &trainer, &rows)?;
    let mut last_save = Instant::now();
    for step in trainer.adam.steps() + 1..=flags.steps {
        let start = Instant::now();
        let loss = trainer.step(flags.batch, rows.context(), |row, at| rows.id(row, at))?;
        rows.advance(flags.batch);
        if !loss.is_finite() {
            let message = format!("the loss of step {step} is {loss}; lower --lr");
            return Err(Error::new(ErrorKind::Gradient, message));
        }
        output.step(step, loss, start.elapsed())?;
        if step < flags.steps && last_save.elapsed() > SAVE_EVERY {
            folder::save(&flags, &mut trainer, &rows)?;
            last_save = Instant::now();
        }
    }
    folder::save(&flags, &mut trainer, &rows)?;
    output.finish(&trainer, &rows)
}

/// The model, with what is to be trained unfrozen.
fn prepare(flags: &Flags, settings: Settings) -> Result<Gpt2> {
    let (cpu, lora) = (&Device::cpu(), flags.lora()?);
    if lora.is_none() && flags.resume.is_some() {
        return Gpt2::new(settings, &mut Init::blank(cpu));
    }
    let mut model = Gpt2::load(flags.base(), flags.frozen.dtype(), cpu)?;
    match lora {
        Some(lora) => model.add_adapters(&lora, &mut Init::new(0, cpu))?,
        None => model.unfreeze(),
    }
    Ok(model)
}
