//! Linear regression on random data, with one loader for training and validation.
//!
//! `cargo run --release --example regression -- [--device cpu|cuda[:N]|auto]`

use ndspace::prelude::*;

fn chosen_device() -> Result<Device> {
    const USAGE: &str = "usage: regression [--device cpu|cuda[:N]|auto]";
    let arguments = std::env::args_os().skip(1);
    let words: Vec<_> = arguments
        .map(|word| word.to_string_lossy().into_owned())
        .collect();
    match words
        .iter()
        .flat_map(|word| word.splitn(2, '='))
        .collect::<Vec<_>>()[..]
    {
        [] => Ok(Device::cpu()),
        ["--device", name] => Device::parse(name),
        ["--help" | "-h"] => {
            println!("{USAGE}");
            std::process::exit(0)
        }
        _ => Err(Error::new(ErrorKind::Argument, USAGE)),
    }
}

fn main() -> Result<()> {
    let device = &chosen_device()?;
    match device.fallback_reason() {
        Some(reason) => println!("device: {device} ({reason})"),
        None => println!("device: {device}"),
    }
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
