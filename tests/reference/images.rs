use ndspace::{Float, prelude::*};

use crate::harness::{Args, Fixture, compare};

fn pair(args: &Args, n: usize) -> [usize; 2] {
    [args.at(2 * n), args.at(2 * n + 1)]
}

#[test]
fn convolution_and_pooling() {
    let mut fixture = Fixture::open("images");
    let conv = |args: &Args| {
        let options = ConvOptions::new()
            .stride(pair(args, 0))
            .padding(pair(args, 1));
        options.dilation(pair(args, 2)).groups(args.at(6))
    };
    let pool = |args: &Args| {
        PoolOptions::new(pair(args, 0))
            .stride(pair(args, 1))
            .padding(pair(args, 2))
    };
    compare!(fixture, "conv2d", |x, args| x[0].conv2d(
        &x[1],
        x.get(2),
        conv(args)
    ));
    compare!(fixture, "max_pool2d", |x, args| x[0].max_pool2d(pool(args)));
    compare!(fixture, "avg_pool2d", |x, args| x[0].avg_pool2d(pool(args)));
}

/// Normalises by the running statistics after two training passes over the input.
fn evaluated<'s, T: Float>(x: &[Var<'s, T>]) -> Result<Var<'s, T>> {
    let layer = BatchNorm::new(x[0].shape()[1], &mut Init::new(0, &Device::cpu()).cast())?;
    for _ in 0..2 {
        layer.forward(&x[0])?;
    }
    let (mean, variance) = (layer.running_mean.value(), layer.running_var.value());
    x[0].batch_norm_by([&mean, &variance], &x[1], &x[2], 1e-5)
}

#[test]
fn batch_norm() {
    let mut fixture = Fixture::open("images");
    compare!(fixture, "batch_norm", |x, _| Ok(x[0]
        .batch_norm(&x[1], &x[2], 1e-5)?
        .0));
    compare!(fixture, "batch_norm_running", |x, _| evaluated(x));
}

fn follow(name: &str, mut model: Sequential) -> Result<()> {
    let mut fixture = Fixture::open("images");
    fixture.load(name, &mut model);
    let (images, labels) = (
        fixture.array::<f32>("pixels") / 128.0 - 1.0,
        fixture.array("labels"),
    );
    let (mut grads, mut adam) = (Grads::new(&model)?, Adam::new(&model, 5e-3)?);
    let workspace = Workspace::new(&Config::learning())?;
    fixture.follow(name, |step| {
        let loss = workspace.scoped(|scope| {
            let scores = model.forward(&Tape::train(scope).input(&images.index(0, step)?))?;
            let loss = scores.cross_entropy(&labels.index(0, step)?)?;
            let value = loss.item()?;
            loss.backward(&mut grads).map(|()| value)
        })?;
        adam.step(&mut model, &mut grads).map(|()| loss)
    });
    Ok(())
}

#[test]
fn the_cnn_with_adam() -> Result<()> {
    let (init, padded) = (
        &mut Init::new(0, &Device::cpu()),
        ConvOptions::new().padding(1),
    );
    let model = Sequential::new()
        .then(Conv2d::new(1, 16, 3, padded, init)?)
        .then(Relu)
        .then(MaxPool2d::new(2))
        .then(Conv2d::new(16, 32, 3, padded, init)?)
        .then(Relu)
        .then(MaxPool2d::new(2))
        .then(Flatten)
        .then(Linear::new(128, 16, init)?)
        .then(Relu)
        .then(Linear::new(16, 4, init)?);
    follow("cnn", model)
}

#[test]
fn a_cnn_with_batch_norm_groups_and_averages() -> Result<()> {
    let (init, padded) = (
        &mut Init::new(0, &Device::cpu()),
        ConvOptions::new().padding(1),
    );
    let model = Sequential::new()
        .then(Conv2d::new(1, 6, 3, padded.stride(2), init)?.without_bias())
        .then(BatchNorm::new(6, init)?)
        .then(Relu)
        .then(Conv2d::new(6, 12, 2, padded.dilation(2).groups(3), init)?)
        .then(AvgPool2d::new(2))
        .then(Flatten)
        .then(Linear::new(48, 4, init)?);
    follow("normalised_cnn", model)
}
