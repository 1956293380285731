//! Training steps under budgets: `cargo bench --bench budget -- MODEL [MIB...]`.
//!
//! With `serve MODEL MIB` it takes a step for each line of its input and answers in JSON, so that
//! `peers/budget.py` can give each budget a process of its own and time them in turns. A budget of 0
//! is none. With `curve MODEL` it prints what a recording predicts.

#[path = "budget/models.rs"]
mod models;
#[path = "models/resnet.rs"]
mod resnet;

use std::{fs, io, time::Instant};

use ndspace::prelude::*;
use serde_json::json;

use self::models::Model;

const MIB: f64 = (1 << 20) as f64;

struct Trainer {
    model: Model,
    grads: Grads,
    workspace: Workspace,
}

impl Trainer {
    fn new(name: &str, mib: f64) -> Result<Self> {
        let (model, config) = (Model::new(name)?, Config::planned());
        let config = if mib > 0.0 {
            config.budget((mib * MIB) as usize)
        } else {
            config
        };
        Ok(Self {
            grads: Grads::new(model.module())?,
            workspace: Workspace::new(&config)?,
            model,
        })
    }

    /// The seconds of the two passes, and of closing the scope, which is when a cycle is planned.
    fn step(&mut self) -> Result<[f64; 2]> {
        let (start, scope) = (Instant::now(), self.workspace.enter());
        self.model
            .loss(Tape::train(&scope))?
            .backward(&mut self.grads)?;
        let passes = start.elapsed();
        drop(scope);
        self.grads.clear();
        Ok([passes, start.elapsed() - passes].map(|time| time.as_secs_f64()))
    }
}

/// A figure of `/proc/self/status`, in bytes.
fn status(key: &str) -> Result<usize> {
    let status = fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find_map(|line| line.strip_prefix(key));
    let kib = line.and_then(|line| line.split_whitespace().next()?.parse::<usize>().ok());
    Ok(kib.ok_or_else(|| Error::other(format!("no {key} in /proc/self/status")))? << 10)
}

fn serve(name: &str, mib: f64) -> Result<()> {
    let mut trainer = Trainer::new(name, mib)?;
    // From here on, the peak is that of the steps.
    fs::write("/proc/self/clear_refs", "5")?;
    let before = status("VmRSS:")?;
    for line in io::stdin().lines() {
        line?;
        let ([seconds, closing], stats) = (trainer.step()?, trainer.workspace.stats());
        let answer = json!({
            "seconds": seconds,
            "closing": closing,
            "resident": status("VmHWM:")?.saturating_sub(before),
            "held": stats.held_bytes,
            "bookkeeping": stats.bookkeeping_bytes,
            "recomputed": stats.recomputed_bytes,
            "spilled": stats.spilled_bytes,
            "replayed": trainer.workspace.plans().map(|plans| plans.replayed_cycles),
        });
        println!("{answer}");
    }
    Ok(())
}

fn curve(name: &str) -> Result<()> {
    let mut trainer = Trainer::new(name, 0.0)?;
    trainer.workspace.record();
    trainer.step()?;
    let points = trainer.workspace.take_recording()?.curve();
    let points: Vec<_> = points.iter().map(|it| (it.budget, it.extra_work)).collect();
    println!("{}", json!(points));
    Ok(())
}

/// Prints the third step under each budget.
fn table(name: &str, budgets: &[f64]) -> Result<()> {
    for &mib in budgets {
        let mut trainer = Trainer::new(name, mib)?;
        let [.., [seconds, _]] = [trainer.step()?, trainer.step()?, trainer.step()?];
        println!(
            "{name} in {mib} MiB: {seconds:.3} s; {}",
            trainer.workspace.stats()
        );
    }
    Ok(())
}

fn main() -> Result<()> {
    ndspace::set_threads(1);
    let args: Vec<_> = std::env::args()
        .skip(1)
        .filter(|arg| arg != "--bench")
        .collect();
    let number = |text: &&str| text.parse::<f64>().map_err(Error::other);
    match &Vec::from_iter(args.iter().map(String::as_str))[..] {
        ["serve", name, mib] => serve(name, number(mib)?),
        ["curve", name] => curve(name),
        [name, budgets @ ..] if !budgets.is_empty() => table(
            name,
            &budgets.iter().map(number).collect::<Result<Vec<_>>>()?,
        ),
        _ => table("transformer", &[0.0, 97.0, 21.0, 14.0]),
    }
}
