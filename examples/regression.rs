//! Linear regression on random data, with one loader for training and validation.
//!
//! `cargo run --release --example regression`

use ndspace::prelude::*;

fn main() -> Result<()> {
    let device = &Device::cpu();
    let rng = &mut Rng::seed(0);
    let data = (
        Array::rand([10_000, 10], rng)?,
        Array::rand([10_000, 1], rng)?,
    );
    let mut loader = Loader::new(data, 32, device)?.workers(1);

    let mut model = Linear::new(10, 1, &mut Init::new(0, device))?;
    let (mut grads, mut adam) = (Grads::new(&model)?, Adam::new(&model, 1e-3)?);
    let schedule = MultiStep::new(1e-3, &[3, 6], 0.1);
    let workspace = Workspace::new(&Config::learning().on(device))?;

    for epoch in 0..4 {
        adam.set_lr(schedule.at(epoch));
        for batch in loader.epoch(epoch) {
            let (x, y) = batch?;
            workspace.scoped(|scope| {
                let prediction = model.forward(&Tape::train(scope).input(&x))?;
                prediction.mse(&y)?.backward(&mut grads)
            })?;
            adam.step(&mut model, &mut grads)?;
        }

        let mut valid = Mean::default();
        for batch in loader.epoch(epoch) {
            let (x, y) = batch?;
            let loss = workspace
                .scoped(|scope| model.forward(&Tape::eval(scope).input(&x))?.mse(&y)?.item())?;
            // Weighted, because the last batch has 16 rows.
            valid.add(loss, x.shape()[0]);
        }
        println!("epoch {epoch}: valid {:.4}", valid.get());
    }
    println!("workspace: {}", workspace.stats());
    Ok(())
}
