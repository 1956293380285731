//! Solves a 2-D Poisson problem by conjugate gradients: a cyclic job with no learning in it.
//!
//! `cargo run --release --example solver -- --size 256`

mod solver {
    pub mod poisson;
}

use std::f64::consts::PI;

use clap::Parser;
use ndspace::prelude::*;
use solver::poisson::ConjugateGradients;

/// Solves -Δu = f on the unit square, with u = 0 on its edge.
#[derive(Parser)]
struct Flags {
    /// Grid points along each side, the edge not counted
    #[arg(long, default_value_t = 128, value_parser = clap::value_parser!(u16).range(1..))]
    size: u16,
    /// cpu, cuda, cuda:N or auto
    #[arg(long, default_value = "cpu")]
    device: String,
}

fn main() -> Result<()> {
    let flags = Flags::parse();
    let (n, device) = (usize::from(flags.size), Device::parse(&flags.device)?);

    // The answer is known: u = x (1 - x) sin(3πy), so f = (2 + 9π² x (1 - x)) sin(3πy).
    let h = 1.0 / (n + 1) as f64;
    let grid = |value: &dyn Fn(f64, f64) -> f64| {
        let at = |i| value((i % n + 1) as f64 * h, (i / n + 1) as f64 * h);
        Array::from_fn([n, n], at)?.to_device(&device)
    };
    let exact = grid(&|x, y| x * (1.0 - x) * (3.0 * PI * y).sin())?;
    let source =
        grid(&|x, y| h * h * (2.0 + 9.0 * PI * PI * x * (1.0 - x)) * (3.0 * PI * y).sin())?;

    let workspace = Workspace::new(&Config::learning().on(&device))?;
    let mut solver = ConjugateGradients::new(&source)?;
    let goal = 1e-10 * solver.residual_norm();
    let mut iterations = 0;
    while solver.residual_norm() > goal {
        workspace.scoped(|scope| solver.iterate(scope))?;
        iterations += 1;
    }

    let error = (&solver.solution - &exact).into_abs()?.max()?;
    println!("{n} x {n} points: {iterations} iterations, largest error {error:.2e}");
    println!("workspace: {}", workspace.stats());
    Ok(())
}
