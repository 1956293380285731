//! A parallel loop with a workspace per worker: `cargo run --release --example rayon`.
//!
//! The work is a median filter on plain slices, so it shows workspaces without arrays.

use ndspace::prelude::*;
use rayon::prelude::*;

const WINDOW: usize = 31;

/// The largest distance between a sample and the median of its window.
fn largest_outlier(signal: &[f32]) -> Result<f32> {
    // Names are per thread, so each worker makes its own on first use and shares it with nobody.
    // If work stealing runs this task inside another that has it open, it joins that cycle.
    let scope = Workspace::named("FILTER", &Config::learning())?.enter();
    let mut window = scope.scratch(WINDOW, 0.0)?;
    let medians = scope.scratch_with(signal.len() - WINDOW + 1, |start| {
        window.copy_from_slice(&signal[start..][..WINDOW]);
        *window.select_nth_unstable_by(WINDOW / 2, f32::total_cmp).1
    })?;
    // Other workers may read what this one allocated.
    let pairs = medians.par_iter().zip(&signal[WINDOW / 2..]);
    Ok(pairs
        .map(|(median, sample)| (median - sample).abs())
        .reduce(|| 0.0, f32::max))
}

fn main() -> Result<()> {
    let signals = Array::<f32>::randn([512, 4096], &mut Rng::seed(1))?;
    let signals = signals.as_slice()?.par_chunks(4096);
    let largest = signals
        .map(largest_outlier)
        .try_reduce(|| 0.0, |a, b| Ok(a.max(b)))?;
    println!("the largest outlier is {largest:.2}\n");
    println!("{}", Workspace::report());
    Ok(())
}
