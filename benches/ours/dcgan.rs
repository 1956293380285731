//! A training step of DCGAN on 64 × 64 images. `peers/python/torch_dcgan_worker.py` has the same.

use ndspace::{checkpoint::load_model, files::Safetensors, prelude::*};

use crate::job::{Job, Outcome, boxed, time};

const NOISE: usize = 100;

fn generator(width: usize, init: &mut Init) -> Result<Sequential> {
    let (mut net, mut inputs, mut options) = (Sequential::new(), NOISE, ConvOptions::new());
    for outputs in [8, 4, 2, 1].map(|times| times * width) {
        let conv = ConvTranspose2d::new(inputs, outputs, 4, options, init)?.without_bias();
        net = net
            .then(conv)
            .then(BatchNorm::new(outputs, init)?)
            .then(Relu);
        (inputs, options) = (outputs, options.stride(2).padding(1));
    }
    let last = ConvTranspose2d::new(width, 3, 4, options, init)?;
    Ok(net.then(last.without_bias()).then(Tanh))
}

fn discriminator(width: usize, init: &mut Init) -> Result<Sequential> {
    let halving = ConvOptions::new().stride(2).padding(1);
    let leaky = Lambda::new(|x| x.leaky_relu(0.2));
    let first = Conv2d::new(3, width, 4, halving, init)?.without_bias();
    let mut net = Sequential::new().then(first).then(leaky.clone());
    for inputs in [1, 2, 4].map(|times| times * width) {
        let conv = Conv2d::new(inputs, 2 * inputs, 4, halving, init)?.without_bias();
        net = net
            .then(conv)
            .then(BatchNorm::new(2 * inputs, init)?)
            .then(leaky.clone());
    }
    Ok(net.then(Conv2d::new(8 * width, 1, 4, ConvOptions::new(), init)?.without_bias()))
}

/// Steps from the `weights`, on the images and the noise in `batch`. The result is the sum of both losses.
pub fn train(config: &Config, width: usize, [weights, batch]: [&str; 2]) -> Outcome<Box<dyn Job>> {
    let cpu = &Device::cpu();
    let init = &mut Init::blank(cpu);
    let mut both = (generator(width, init)?, discriminator(width, init)?);
    load_model(weights, &mut both)?;
    let ((mut maker, mut critic), mut batch) = (both, Safetensors::open(batch)?);
    let (real, noise): (Array, Array) = (batch.read("images", cpu)?, batch.read("noise", cpu)?);
    let labels = [real.shape()[0], 1, 1, 1];
    let (zeros, ones) = (Array::zeros(labels)?, Array::ones(labels)?);
    let adam = |model: &Sequential| Adam::new(model, 2e-4).map(|adam| adam.betas(0.5, 0.999));
    let (mut maker_adam, mut critic_adam) = (adam(&maker)?, adam(&critic)?);
    let (mut maker_grads, mut critic_grads) = (Grads::new(&maker)?, Grads::new(&critic)?);
    let workspace = Workspace::new(config)?;
    let mut step = move || {
        let total = workspace.scoped(|scope| {
            let (fake, mut total) = (maker.forward(&Tape::train(scope).input(&noise))?, 0.0);
            for (images, labels) in [(&real, &ones), (fake.value(), &zeros)] {
                let logits = critic.forward(&Tape::train(scope).input(images))?;
                let loss = logits.then(|logits| logits.binary_cross_entropy_with_logits(labels))?;
                total += loss.item()?;
                loss.backward(&mut critic_grads)?;
            }
            critic_adam.step(&mut critic, &mut critic_grads)?;
            critic.freeze();
            let loss = fake
                .through(&critic)?
                .binary_cross_entropy_with_logits(&ones)?;
            total += loss.item()?;
            loss.backward(&mut maker_grads).map(|()| total)
        })?;
        critic.unfreeze();
        maker_adam
            .step(&mut maker, &mut maker_grads)
            .map(|()| total)
    };
    boxed(move |steps| {
        let mut total = 0.0;
        let time = time(steps, || step().map(|latest| total = latest))?;
        Ok((time, total.into()))
    })
}
