//! Greedy generation with GPT-2: a key-value cache in an outer scope, and one cycle per token.
//!
//! `cargo run --release --example gpt2 -- --weights DIR --prompt "The sea" --tokens 40`

mod gpt2 {
    pub mod model;
    pub mod tokenizer;
}

use std::{
    io::{self, Write},
    path::PathBuf,
};

use clap::{ArgGroup, Parser};
use gpt2::{model::Gpt2, tokenizer::Tokenizer};
use ndspace::prelude::*;

/// Continues a prompt with the likeliest tokens of a GPT-2 model.
#[derive(Parser)]
#[command(group = ArgGroup::new("input").required(true))]
struct Flags {
    /// A Hugging Face folder with config.json and model.safetensors, such as distilbert/distilgpt2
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
        device,
    } = Flags::parse();
    let device = Device::parse(&device)?;
    let mut tokenizer = None;
    if let Some(prompt) = &prompt {
        ids = tokenizer
            .insert(Tokenizer::load(&weights)?)
            .encode(prompt)?;
    }
    if ids.is_empty() {
        return Err(Error::new(
            ErrorKind::Argument,
            "the prompt is empty; give at least one token",
        )
        .into());
    }
    let model = Gpt2::load(&weights, &device)?;

    let outer = Workspace::new(&Config::learning().on(&device))?.enter();
    let mut cache = model.cache(ids.len(), tokens, &outer)?;
    // Attention's scores grow with the text, so leave room beyond what the first cycle needs.
    let per_token = Workspace::new(&Config::learning().overallocate(1.0).on(&device))?;

    let mut out = io::stdout().lock();
    write!(out, "{}", prompt.unwrap_or_default())?;
    for n in 0..tokens {
        let next = per_token.scoped(|scope| model.next_token(&ids, &mut cache, scope))?;
        if model.ends_text(next) {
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
