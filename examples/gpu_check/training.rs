//! A whole training run on the GPU.

use std::time::Instant;

use ndspace::prelude::*;

use crate::failure;

/// Trains an MLP to tell ten noisy patterns apart, and gives the last epoch's microseconds per step.
pub fn train(device: &Device, with_workspaces: bool) -> Result<f64> {
    const ROWS: usize = 640;
    let rng = &mut Rng::seed(0);
    let labels = Array::from_fn([ROWS], |i| i as u32 % 10)?;
    let inputs =
        Array::<f32>::randn([10, 64], rng)?.take(0, &labels)? + Array::randn([ROWS, 64], rng)?;
    let mut loader = Loader::new((inputs, labels), 64, device)?
        .shuffle(0)
        .workers(1);
    let mut config = Config::learning();
    if !with_workspaces {
        (loader, config) = (loader.without_workspace(), Config::bypass());
    }
    let init = &mut Init::new(0, device);
    let mut model = Sequential::new()
        .then(Linear::new(64, 256, init)?)
        .then(Relu)
        .then(Linear::new(256, 10, init)?);
    let (mut grads, mut adam) = (Grads::new(&model)?, Adam::new(&model, 3e-3)?);
    let workspace = Workspace::new(&config.on(device))?;

    let mut start = Instant::now();
    for epoch in 0..3 {
        device.synchronize()?;
        start = Instant::now();
        for batch in loader.epoch(epoch) {
            let (x, y) = batch?;
            workspace.scoped(|scope| {
                let logits = model.forward(&Tape::train(scope).input(&x))?;
                logits.cross_entropy(&y)?.backward(&mut grads)
            })?;
            adam.step(&mut model, &mut grads)?;
        }
    }
    device.synchronize()?;
    let microseconds = start.elapsed().as_secs_f64() * 1e6 / loader.batches() as f64;

    let mut right = 0;
    for batch in loader.epoch(0) {
        let (x, y) = batch?;
        right += workspace.scoped(|scope| {
            let logits = model.forward(&Tape::eval(scope).input(&x))?;
            logits.value().argmax(1)?.count_equal(&y)
        })?;
    }
    if right < ROWS * 98 / 100 {
        return failure(format!(
            "after training, only {right} of {ROWS} rows are right"
        ));
    }
    println!("ok      training ({right} of {ROWS} right)");
    Ok(microseconds)
}
