//! One Adam step of a small CNN on 64 images of 28 × 28. `torch_cnn.py` is its twin.

use ndspace::prelude::*;

const BATCH: usize = 64;
const BATCHES: usize = 16;

/// Builds the model and its batches. Each call of the result takes one step and gives its loss.
pub fn build(config: &Config) -> Result<impl FnMut() -> Result<f32> + use<>> {
    let (init, rng) = (&mut Init::new(0, &Device::cpu()), &mut Rng::seed(0));
    let padded = ConvOptions::new().padding(1);
    let mut model = Sequential::new()
        .then(Conv2d::new(1, 16, 3, padded, init)?)
        .then(Relu)
        .then(MaxPool2d::new(2))
        .then(Conv2d::new(16, 32, 3, padded, init)?)
        .then(Relu)
        .then(MaxPool2d::new(2))
        .then(Flatten)
        .then(Linear::new(32 * 7 * 7, 128, init)?)
        .then(Relu)
        .then(Linear::new(128, 10, init)?);
    let batch = |_| {
        let images = Array::rand([BATCH, 1, 28, 28], rng)?;
        Ok((images, Array::from_fn([BATCH], |_| rng.below(10) as u32)?))
    };
    let batches = (0..BATCHES).map(batch).collect::<Result<Vec<_>>>()?;
    let (mut grads, mut adam) = (Grads::new(&model)?, Adam::new(&model, 1e-3)?);
    let workspace = Workspace::new(config)?;
    Ok(move || {
        let (images, labels) = &batches[adam.steps() as usize % BATCHES];
        let loss = workspace.scoped(|scope| {
            let scores = model.forward(&Tape::train(scope).input(images))?;
            let loss = scores.cross_entropy(labels)?;
            let value = loss.item()?;
            loss.backward(&mut grads).map(|()| value)
        })?;
        adam.step(&mut model, &mut grads).map(|()| loss)
    })
}
