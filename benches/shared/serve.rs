//! A worker's end of the line protocol that `peers/harness/workers.py` describes.

use std::io;

use crate::job::{Job, Outcome};

/// Answers requests until the input ends.
pub fn serve(version: &str, make: impl Fn(&[&str]) -> Outcome<Box<dyn Job>>) -> Outcome<()> {
    let mut jobs = Vec::new();
    for line in io::stdin().lines() {
        let line = line?;
        match line.split('\t').collect::<Vec<_>>()[..] {
            ["version"] => println!("{version:?}"),
            ["new", ref words @ ..] => {
                jobs.push(make(words)?);
                println!("{}", jobs.len() - 1);
            }
            ["run", job, steps] => {
                let (time, result) = jobs[job.parse::<usize>()?].run(steps.parse()?)?;
                println!("[{}, {result}]", time.as_secs_f64());
            }
            ["memory", job] => println!("{:?}", jobs[job.parse::<usize>()?].memory()?),
            _ => return Err(format!("unknown request {line:?}").into()),
        }
    }
    Ok(())
}
