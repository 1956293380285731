//! What a run prints.

use std::{
    fmt, fs,
    io::{self, Write},
    time::Duration,
};

use indicatif::{HumanCount, ProgressBar, ProgressFinish, ProgressStyle};
use ndspace::{Process, prelude::*};

use super::{data::Rows, flags::Flags, trainer::Trainer};

pub struct Output<'a> {
    flags: &'a Flags,
    bar: ProgressBar,
}

impl<'a> Output<'a> {
    pub fn start(flags: &'a Flags, trainer: &Trainer, rows: &Rows) -> Result<Self> {
        let done = trainer.adam.steps();
        if done >= flags.steps {
            note(&format!(
                "{done} steps are done already; --steps is the total"
            ));
        }
        let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} steps, {eta} left");
        let bar = ProgressBar::new(flags.steps.saturating_sub(done))
            .with_style(style.expect("the template is valid"))
            .with_finish(ProgressFinish::AndClear);
        let output = Self { flags, bar };
        let count = |count: usize| HumanCount(count as u64);
        output.prose(&format!(
            "Training {} of {} parameters on {} rows of {} tokens, {} rows a step",
            count(trainer.model.param_count()),
            count(trainer.model.0.param_count()),
            count(rows.len()),
            rows.context(),
            flags.batch,
        ))?;
        Ok(output)
    }

    pub fn step(&self, step: u64, loss: f32, time: Duration) -> Result<()> {
        let seconds = time.as_secs_f64();
        self.bar.inc(1);
        if self.flags.json {
            self.line(format_args!(
                r#"{{"step":{step},"loss":{loss:?},"seconds":{seconds:.6}}}"#
            ))
        } else {
            self.line(format_args!(
                "step {step:>4}  loss {loss:.4}  {seconds:.2} s"
            ))
        }
    }

    pub fn finish(self, trainer: &Trainer, rows: &Rows) -> Result<()> {
        self.bar.finish_and_clear();
        if let Some(folder) = &self.flags.save {
            self.prose(&format!(
                "Saved in {}, for `gpt2 --weights` and --resume",
                folder.display()
            ))?;
        }
        let process = Process::new()
            .model(&trainer.model.0)
            .optimizer(&trainer.adam);
        let held = process.footprint(&trainer.workspace);
        let known = held.total() + rows.bytes();
        let peak = peak_resident_bytes();
        let parts = [
            ("Weights", held.parameters),
            ("Adam's moments", held.optimizer),
            (
                "Gradients outside the workspace",
                held.gradients.or(Some(0)),
            ),
            ("Workspace", Some(held.workspace + held.bookkeeping)),
            ("Tokens", Some(rows.bytes())),
            (
                "The program and the rest",
                peak.map(|peak| peak.saturating_sub(known)),
            ),
            ("Peak resident memory", peak),
        ];
        self.prose("Where the memory went:")?;
        for (part, bytes) in parts {
            if let Some(bytes) = bytes {
                self.prose(&format!(
                    "  {part:<32}{:>9.1} MiB",
                    bytes as f64 / f64::from(1 << 20)
                ))?;
            }
        }
        Ok(())
    }

    /// A line for people, which `--json` keeps off the standard output.
    fn prose(&self, text: &str) -> Result<()> {
        if !self.flags.json {
            return self.line(format_args!("{text}"));
        }
        let _ = self.bar.suspend(|| writeln!(io::stderr(), "{text}"));
        Ok(())
    }

    /// Unlike `println!`, this does not panic when the reader has gone.
    fn line(&self, text: fmt::Arguments<'_>) -> Result<()> {
        let written = self.bar.suspend(|| writeln!(io::stdout(), "{text}"));
        written.map_err(|error| {
            Error::new(ErrorKind::Io, "cannot write the output").with_source(error)
        })
    }
}

/// Tells the user something, apart from the results.
pub fn note(text: &str) {
    let _ = writeln!(io::stderr(), "note: {text}");
}

/// Only Linux tells it this way.
fn peak_resident_bytes() -> Option<usize> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let kib = status.split_once("VmHWM:")?.1.split_whitespace().next()?;
    Some(kib.parse::<usize>().ok()? << 10)
}
