//! Greedy generation with GPT-2: a key-value cache in an outer scope, and one cycle per token.
//!
//! `cargo run --release --example gpt2 -- --weights DIR --prompt "The sea" --tokens 40`

mod gpt2 {
    pub mod frozen;
    // `finetune` uses the rest.
    #[allow(dead_code)]
    pub mod model;
    pub mod tokenizer;
}

use std::{
    io::{self, Write},
    path::PathBuf,
};

use clap::{ArgGroup, Parser};
use gpt2::{
    frozen::Frozen,
    model::{Gpt2, adapters::Lora},
    tokenizer::Tokenizer,
};
use ndspace::prelude::*;

/// Continues a prompt with the likeliest tokens of a GPT-2 model.
#[derive(Parser)]
#[command(group = ArgGroup::new("input").required(true))]
struct Flags {
    /// A Hugging Face folder with config.json and model.safetensors, such as distilbert/distilgpt2, or one that `finetune` saved
    #[arg(long, value_name = "DIR")]
    weights: PathBuf,
    /// The text to continue; the folder also needs vocab.json and merges.txt
    #[arg(long, value_name = "TEXT", group = "input", allow_hyphen_values = true)]
    prompt: Option<String>,
    /// The ids to continue; only the new ids are printed
    #[arg(long, value_name = "1,2,3", group = "input", value_delimiter = ',')]
    token_ids: Vec<u32>,
    /// The most tokens to generate; it stops sooner where the model ends the text
    #[arg(long, value_name = "N", default_value_t = 40)]
    tokens: usize,
    /// How the weight matrices are stored
    #[arg(long, value_name = "TYPE", default_value = "f32", ignore_case = true)]
    frozen: Frozen,
    /// cpu, cuda, cuda:N or auto
    #[arg(long, default_value = "cpu")]
    device: String,
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let Flags {
        weights,
        prompt,
        token_ids: mut ids,
        tokens,
        frozen,
        device,
    } = Flags::parse();
    let device = Device::parse(&device)?;
    let lora = Lora::read(&weights)?;
    let base = lora.as_ref().map_or(&weights, |lora| &lora.base);
    let mut tokenizer = None;
    if let Some(prompt) = &prompt {
        ids = tokenizer.insert(Tokenizer::load(base)?).encode(prompt)?;
    }
    if ids.is_empty() {
        return Err(Error::new(
            ErrorKind::Argument,
            "the prompt is empty; give at least one token",
        )
        .into());
    }
    let mut model = Gpt2::load(base, frozen.dtype(), &device)?;
    if let Some(lora) = &lora {
        // They stay apart from the weights, since a merge into 16 bits would round much of them away.
        model.add_adapters(lora, &mut Init::new(0, &device))?;
        model.load_adapters(&weights)?;
    }

    let outer = Workspace::new(&Config::learning().on(&device))?.enter();
    let mut cache = model.cache(ids.len(), tokens, &outer)?;
    // Attention's scores grow with the text, so leave room beyond what the first cycle needs.
    let per_token = Workspace::new(&Config::learning().overallocate(1.0).on(&device))?;

    let mut out = io::stdout().lock();
    write!(out, "{}", prompt.unwrap_or_default())?;
    for n in 0..tokens {
        let next = per_token.scoped(|scope| model.next_token(&ids, &mut cache, scope))?;
        if model.settings.end_of_text == Some(next.into()) {
            break;
        }
        ids.clear();
        ids.push(next);
        match &tokenizer {
            Some(tokenizer) => out.write_all(tokenizer.decode(next))?,
            None => write!(out, "{}{next}", if n > 0 { "," } else { "" })?,
        }
        out.flush()?;
    }
    Ok(writeln!(out)?)
}
