//! A planned workspace that serves training, validation and their short last batches.

use ndspace::prelude::*;

use crate::counter::allocations;

pub fn training_and_validation() -> Result<()> {
    let (init, rng) = (&mut Init::new(0, &Device::cpu()), &mut Rng::seed(0));
    let mut model = Sequential::new()
        .then(Linear::new(16, 64, init)?)
        .then(Relu)
        .then(Linear::new(64, 4, init)?);
    let (mut grads, mut adam) = (Grads::new(&model)?, Adam::new(&model, 1e-3)?);
    // The validation batch is too large for the training step's block, so it gets a second plan.
    let mut batches = Vec::new();
    for (rows, trains) in [(32, true), (7, true), (500, false), (20, false)] {
        let labels = Array::from_fn([rows], |row| row as u32 % 4)?;
        batches.push((Array::rand([rows, 16], rng)?, labels, trains));
    }
    let workspace = Workspace::new(&Config::planned())?;
    let mut epoch = || {
        batches.iter().try_for_each(|(x, y, trains)| {
            let scope = workspace.enter();
            if !trains {
                let scores = model.forward(&Tape::eval(&scope).input(x))?;
                return scores.value().argmax(1)?.count_equal(y).map(drop);
            }
            let loss = model
                .forward(&Tape::train(&scope).input(x))?
                .cross_entropy(y)?;
            loss.backward(&mut grads)?;
            adam.step(&mut model, &mut grads)
        })
    };
    epoch()?;
    let before = allocations();
    (0..5).try_for_each(|_| epoch())?;
    assert_eq!(allocations() - before, 0);
    let stats = workspace.stats();
    assert_eq!(stats.capacity, stats.peak_live_bytes);
    assert_eq!(workspace.plans().map(|plans| plans.plans), Some(2));
    Ok(())
}
