//! What the run prints: a progress bar on a terminal, then text or JSON.

use std::{
    io::{self, Write},
    time::Duration,
};

use indicatif::{HumanBytes, HumanCount, ProgressBar, ProgressFinish, ProgressStyle};
use ndspace::{Stats, files::Split, prelude::*};

use super::{data::Data, flags::Flags};

const MAX_LISTED_CLASSES: usize = 20;

/// On every rank but 0, it prints nothing.
pub struct Output<'a> {
    replica: &'a Replica,
    flags: &'a Flags,
    device: &'a Device,
    bar: ProgressBar,
    /// Of the current epoch. Reserved once, so that a step allocates nothing here.
    step_times: Vec<Duration>,
}

impl<'a> Output<'a> {
    pub fn start(
        replica: &'a Replica,
        flags: &'a Flags,
        device: &'a Device,
        data: &Data,
        model: &impl Module,
        epochs_done: u64,
    ) -> Result<Self> {
        let (train, test) = (data.split.train.1.len(), data.split.test.1.len());
        let steps = train.div_ceil(flags.batch);
        let mut output = Self {
            replica,
            flags,
            device,
            bar: ProgressBar::hidden(),
            step_times: Vec::with_capacity(steps),
        };
        if replica.rank() > 0 {
            return Ok(output);
        }
        data.notes.iter().for_each(|text| note(text));
        let epochs = flags.epochs.saturating_sub(epochs_done);
        if epochs == 0 {
            note(&format!(
                "{epochs_done} epochs are done already; --epochs is the total"
            ));
        }
        if flags.workers > 1 && flags.threads > Some(1) {
            note("--threads has no effect, because each of several workers uses one");
        }
        if let Some(reason) = device.fallback_reason() {
            let _ = writeln!(io::stderr(), "using the CPU, because {reason}");
        }
        let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} steps, {eta} left");
        output.bar = ProgressBar::new(epochs.saturating_mul(steps as u64))
            .with_style(style.expect("the template is valid"))
            .with_finish(ProgressFinish::AndClear);
        if !flags.json {
            let place = match replica.count() {
                1 => device.to_string(),
                _ => format!("{device}, as {replica}"),
            };
            output.line(&format!(
                "{} training and {} test examples, {} features, {} classes; {} parameters on {place}",
                HumanCount(train as u64),
                HumanCount(test as u64),
                data.split.features(),
                data.split.classes.len(),
                HumanCount(model.param_count() as u64),
            ))?;
            output.line(&format!("classes: {}", classes_with_counts(&data.split)?))?;
        }
        Ok(output)
    }

    pub fn step(&mut self, time: Duration) {
        self.step_times.push(time);
        self.bar.inc(1);
    }

    pub fn epoch(&mut self, epoch: u64, loss: f64, accuracy: f64, stats: &Stats) -> Result<()> {
        let steps = self.step_times.len();
        let step_us = self.step_times.select_nth_unstable(steps / 2).1.as_nanos() as f64 / 1e3;
        self.step_times.clear();
        if self.flags.json {
            let object = serde_json::json!({
                "epoch": epoch,
                "device": self.device.to_string(),
                "workers": self.replica.count(),
                "loss": loss,
                "test_accuracy": accuracy,
                "steps": steps,
                "step_us": step_us,
                "workspace_bytes": stats.capacity,
                "peak_live_bytes": stats.peak_live_bytes,
            });
            return self.line(&object.to_string());
        }
        let percent = 100.0 * accuracy;
        self.line(&format!(
            "epoch {epoch:>3}  loss {loss:.4}  test accuracy {percent:5.1}%  {step_us:.0} µs a step"
        ))
    }

    pub fn finish(self, stats: &Stats) -> Result<()> {
        self.bar.finish_and_clear();
        if self.flags.json || stats.cycles == 0 {
            return Ok(());
        } else if self.flags.no_workspace {
            return self.line("No workspace: every array came from the heap.");
        }
        let bytes = |bytes: usize| HumanBytes(bytes as u64);
        self.line(&format!(
            "The workspace learned a size of {} and served {} cycles.\n\
             At most {} was alive at once; without reuse a step would need {}.\n\
             {} arrays spilled while it learned, and {} results fell back to the heap.",
            bytes(stats.capacity),
            HumanCount(stats.cycles),
            bytes(stats.peak_live_bytes),
            bytes(stats.cycle_bytes),
            stats.spills,
            stats.heap_fallbacks,
        ))
    }

    /// Unlike `println!`, this does not panic when the reader has gone.
    fn line(&self, text: &str) -> Result<()> {
        if self.replica.rank() > 0 {
            return Ok(());
        }
        let written = self.bar.suspend(|| writeln!(io::stdout(), "{text}"));
        written.map_err(|error| {
            Error::new(ErrorKind::Io, "cannot write the output").with_source(error)
        })
    }
}

/// The counts are of training and test examples together.
fn classes_with_counts(split: &Split) -> Result<String> {
    let mut counts = vec![0; split.classes.len()];
    for labels in [&split.train.1, &split.test.1] {
        for &label in labels.as_slice()? {
            counts[label as usize] += 1;
        }
    }
    let classes = split.classes.iter().zip(counts).take(MAX_LISTED_CLASSES);
    let entry = |(name, count)| format!("{name:.80} ({})", HumanCount(count));
    let mut list = Vec::from_iter(classes.map(entry));
    if split.classes.len() > list.len() {
        list.push(format!("and {} more", split.classes.len() - list.len()));
    }
    Ok(list.join(", "))
}

/// Tells the user something, apart from the results.
fn note(text: &str) {
    let _ = writeln!(io::stderr(), "note: {text}");
}
