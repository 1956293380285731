//! ndspace's side of `peers/compare.py`, which starts it with `serve POLICY`. The GPU kit adds a device.

#[path = "ours/dcgan.rs"]
mod dcgan;
#[path = "shared/expressions.rs"]
mod expressions;
#[path = "ours/fused.rs"]
mod fused;
#[allow(dead_code)]
#[path = "../examples/gpt2/model/mod.rs"]
mod gpt2;
#[path = "shared/job.rs"]
mod job;
#[path = "gpu-kit/jobs.rs"]
mod kit;
mod ours;
#[path = "shared/patterns.rs"]
mod patterns;
#[path = "ours/pretrained.rs"]
mod pretrained;
#[path = "shared/serve.rs"]
mod serve;
#[path = "ours/sweep.rs"]
mod sweep;

use ndspace::{files::Safetensors, prelude::*};

use job::{Job, Outcome, boxed, time};
use ours::training::{Problem, train};
use ours::{arrays, memory};

/// Gives each parameter the file's tensor of its name.
fn load_weights(model: &mut dyn Module, file: &mut Safetensors, device: &Device) -> Result<()> {
    let mut outcome = Ok(());
    model.visit_mut(Name::ROOT, &mut |name, param| {
        if outcome.is_ok() {
            let weight = file.read(&name.to_string(), device);
            outcome = weight.and_then(|weight| param.assign(weight));
        }
    });
    outcome
}

/// The model with the file's weights and batches.
fn load(name: &str, file: &str) -> Outcome<Problem> {
    let (mut problem, mut file) = (Problem::new(name)?, Safetensors::open(file)?);
    let cpu = &Device::cpu();
    load_weights(problem.module(), &mut file, cpu)?;
    match &mut problem {
        Problem::Regression(_, x, y) => {
            (*x, *y) = (file.read("inputs", cpu)?, file.read("targets", cpu)?);
        }
        Problem::Classifier(_, x, y) => {
            (*x, *y) = (file.read("inputs", cpu)?, file.read("targets", cpu)?);
        }
        Problem::Lstm(_, windows, _) | Problem::Transformer(_, windows) => {
            *windows = file.read("windows", cpu)?;
        }
    }
    Ok(problem)
}

/// The file's two matrices, each transposed if its letter in `form` is `T`.
fn factors(file: &str, form: &str) -> Result<[Array<'static>; 2]> {
    let mut file = Safetensors::open(file)?;
    let mut read = |name, transposed| {
        let stored = file.read(name, &Device::cpu());
        stored.map(|x: Array| if transposed { x.t() } else { x })
    };
    Ok([
        read("a", form.starts_with('T'))?,
        read("b", form.ends_with('T'))?,
    ])
}

/// Generates `length` tokens from `first`, one a step, and then starts again.
fn generate(config: &Config, folder: &str, first: u32, length: usize) -> Outcome<Box<dyn Job>> {
    let model = gpt2::Gpt2::load(folder.as_ref(), ndspace::DType::F32, &Device::cpu())?;
    let workspace = Workspace::new(config)?;
    // The cache outlasts each request, so its scope stays open for the life of the process.
    let outer = &*Box::leak(Box::new(Workspace::new(&Config::bypass())?.enter()));
    let (mut cache, mut position, mut token) = (model.cache(1, length, outer)?, 0, first);
    boxed(move |steps| {
        let time = time(steps, || {
            if position == length {
                (cache, position, token) = (model.cache(1, length, outer)?, 0, first);
            }
            token = workspace.scoped(|scope| model.next_token(&[token], &mut cache, scope))?;
            position += 1;
            Result::<_>::Ok(())
        })?;
        Ok((time, token.into()))
    })
}

fn make(config: &Config, words: &[&str]) -> Outcome<Box<dyn Job>> {
    match *words {
        ["train", model, file] => train(config, load(model, file)?),
        ["matmul", file, form] => arrays::matmul(config, factors(file, form)?),
        ["generate", folder, first, length] => {
            generate(config, folder, first.parse()?, length.parse()?)
        }
        ["sweep", dtype, op, axis, a, b] => {
            sweep::case(config, &Device::cpu(), dtype, [op, axis, a, b])
        }
        ["pretrained", kind, file, ref rest @ ..] => pretrained::make(config, kind, file, rest),
        ["dcgan", width, weights, batch] => dcgan::train(config, width.parse()?, [weights, batch]),
        ["add", len] => arrays::add(config, len.parse()?),
        ["eight", function, len, way] => fused::eight(config, function, len.parse()?, way),
        ["chain", len, "fused"] => fused::chain(config, len.parse()?),
        ["chain", len, way] => arrays::chain(config, len.parse()?, way == "in-place"),
        ["allocate", bytes, live] => memory::allocate(config, bytes.parse()?, live.parse()?),
        _ => Err(format!("unknown job {words:?}").into()),
    }
}

fn main() -> Outcome<()> {
    let args: Vec<_> = std::env::args().skip(1).collect();
    let config = match args.iter().take(2).map(String::as_str).collect::<Vec<_>>()[..] {
        ["serve", "planned"] => Config::planned(),
        ["serve", "learning"] => Config::learning(),
        ["serve", "bypass"] => Config::bypass(),
        // `cargo bench` starts every target.
        _ => {
            eprintln!("This worker runs under benches/peers/compare.py.");
            return Ok(());
        }
    };
    let device = args.get(2).map(|name| Device::parse(name)).transpose()?;
    serve::serve("ndspace", |words| match &device {
        Some(device) => kit::make(&config, device, words),
        None => make(&config, words),
    })
}
