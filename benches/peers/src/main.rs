//! One library's side of `compare.py`: `ndspace-peers LIBRARY MODEL FILE`.
//!
//! `FILE` holds the model's first weights and its batches. Each line of input is a number of steps
//! to take, answered with their seconds and the last loss, or `memory`, answered with byte counts.

mod candle;
mod heap;
mod ours;

use std::{env, error::Error, io, time::Instant};

use ndspace::Config;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// The sizes that the file's shapes do not give. `models.py` has the same.
const HEADS: usize = 4;
const LEARNING_RATE: f64 = 1e-3;

trait Trainer {
    /// One Adam step on the next batch. Returns its loss.
    fn step(&mut self) -> Result<f32>;

    /// The bytes that a step needs beyond parameters and optimiser state.
    fn memory(&mut self) -> Result<Vec<usize>>;
}

fn main() -> Result<()> {
    ndspace_peers::tune_process();
    let [_, library, model, file] = &env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: ndspace-peers ndspace|no-workspace|candle MODEL FILE".into());
    };
    let mut trainer: Box<dyn Trainer> = match library.as_str() {
        "ndspace" => Box::new(ours::Ours::new(model, file, &Config::planned())?),
        "no-workspace" => Box::new(ours::Ours::new(model, file, &Config::bypass())?),
        "candle" => Box::new(candle::Candle::new(model, file)?),
        other => return Err(format!("unknown library {other}").into()),
    };
    for line in io::stdin().lines() {
        match line?.as_str() {
            "memory" => println!("{:?}", trainer.memory()?),
            steps => {
                let (steps, begun): (u32, _) = (steps.parse()?, Instant::now());
                let loss = (0..steps).try_fold(0.0, |_, _| trainer.step())?;
                println!("[{}, {loss}]", begun.elapsed().as_secs_f64());
            }
        }
    }
    Ok(())
}
