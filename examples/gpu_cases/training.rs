//! Whole steps in a workspace: layers, the backward pass and every optimiser.

use ndspace::{
    Float,
    optim::{Group, Moments},
    prelude::*,
};
use ndspace_array::raw;

use super::Run;

pub fn steps<T: Float>(run: &mut Run) -> Result<()> {
    let (x, labels) = (run.random::<T>([19, 6], 1.0)?, run.indices([19], 3)?);
    let target = run.random::<T>([19, 3], 1.0)?;
    let workspace = Workspace::new(&Config::learning().on(&run.device))?;
    for name in ["sgd", "momentum", "adam"] {
        let init = &mut Init::new(0, &run.device).cast::<T>();
        let mut model = Sequential::new()
            .then(Linear::new(6, 20, init)?)
            .then(Relu)
            .then(Linear::new(20, 3, init)?);
        let mut optimizer: Box<dyn Optimizer<T>> = match name {
            "sgd" => Box::new(Sgd::new(&model, 0.1)?.weight_decay(0.01)),
            "momentum" => Box::new(Sgd::with_momentum(&model, 0.1, 0.9)?),
            _ => Box::new(Adam::new(&model, 0.01)?.eps(1e-3).weight_decay(0.01)),
        };
        let mut grads = Grads::new(&model)?;
        for _ in 0..4 {
            workspace.scoped(|scope| {
                let logits = model.forward(&Tape::train(scope).input(&x))?;
                run.close(name, logits.value(), 256.0)?;
                (logits.cross_entropy(&labels)? + logits.tanh()?.maximum(-T::ONE)?.mse(&target)?)
                    .backward(&mut grads)
            })?;
            run.number("the gradient's norm", grads.clip_norm(T::ONE)?, 256.0)?;
            optimizer.step(&mut model, &mut grads)?;
        }
    }
    Ok(())
}

/// A loss whose gradient is 1, and then one whose is not. The second pass adds to the first.
pub fn accumulation(run: &mut Run) -> Result<()> {
    let (x, labels) = (run.random::<f32>([2, 5, 6], 1.0)?, run.indices([2, 5], 3)?);
    let model = Linear::new(6, 3, &mut Init::new(0, &run.device))?;
    let mut grads = Grads::new(&model)?;
    let scope = Workspace::new(&Config::learning().on(&run.device))?.enter();
    let loss = || {
        model
            .forward(&Tape::train(&scope).input(&x))?
            .cross_entropy(&labels)
    };
    for loss in [
        loss()?,
        loss()?.mul(3.0)?,
        loss()?.add(&loss()?.exp()?)?,
        loss()?,
    ] {
        loss.backward(&mut grads)?;
        for param in [&model.weight].into_iter().chain(&model.bias) {
            run.close("a gradient", grads.get(param).expect("it trains"), 64.0)?;
        }
    }
    Ok(())
}

/// Nothing is read until the end, so the host reuses its rings while the device is behind.
pub fn loading(run: &mut Run) -> Result<()> {
    let rows = Array::from_fn([500, 64], |i| i as i64)?;
    for workers in [0, 2] {
        let mut seen = rows.zeros_like()?.to_device(&run.device)?;
        let mut loader = Loader::new(rows.clone(), 8, &run.device)?
            .shuffle(0)
            .workers(workers);
        for (i, batch) in loader.epoch(0).enumerate() {
            seen.slice_mut(0, 8 * i..(8 * i + 8).min(500))?
                .assign(batch?)?;
        }
        run.exact("the batches", &seen)?;
    }
    Ok(())
}

/// The CPU refuses the op, and a GPU the read that follows it. Both go on afterwards.
pub fn bad_input(run: &mut Run) -> Result<()> {
    let (x, bad) = (run.random::<f32>([2, 3], 1.0)?, run.vector(&[1, 3])?);
    let scope = Workspace::new(&Config::learning().on(&run.device))?.enter();
    let loss = Tape::eval(&scope)
        .input(&x)
        .cross_entropy(&bad)
        .and_then(|loss| loss.item());
    let taken = x.take(1, &bad).and_then(|taken| taken.sum());
    let refused =
        [loss, taken].map(|read| read.is_err_and(|error| error.kind() == ErrorKind::Index));
    run.exact("the refusals", &run.vector(&refused)?)
}

/// Updates inside the backward pass, with 8-bit moments whose last block is short.
pub fn eight_bit_moments<T: Float>(run: &mut Run) -> Result<()> {
    let start = run.random::<T>([4100], 1.0)?;
    let mut weight = Param::new(start);
    let mut adam = Adam::with_moments(&weight, 0.01, Moments::EightBit)?.weight_decay(0.1);
    let workspace = Workspace::new(&Config::learning().on(&run.device))?;
    for _ in 0..3 {
        let slope = run.random::<T>([4100], 1.0)?;
        adam.backward_step(&mut weight, &workspace.enter(), |weight, scope| {
            (Tape::train(scope).param(weight) * &slope).sum()
        })?;
        // Where the last bit tips a code, a step differs by up to a few hundredths of the rate.
        let epsilon = if size_of::<T>() == 4 {
            f32::EPSILON.into()
        } else {
            f64::EPSILON
        };
        run.close("8-bit adam", weight.value(), 3e-4 / epsilon)?;
    }
    Ok(())
}

/// More tensors than share a launch, of which one is empty, in two groups.
pub fn many_tensors<T: Float>(run: &mut Run) -> Result<()> {
    let lens = (0..35).map(|n| if n == 20 { 2500 } else { n * 3 });
    let values = lens.map(|len| run.random::<T>([len], 1.0));
    let mut model = Vec::from_iter(
        values
            .collect::<Result<Vec<_>>>()?
            .into_iter()
            .map(Param::new),
    );
    let (group, mut grads) = (Group::new("odd").lr_scale(3.0), Grads::new(&model)?);
    let mut adam = Adam::new(&model, 0.01)?.group(&model, group, |_, p| p.shape()[0] % 2 == 1)?;
    Workspace::new(&Config::learning().on(&run.device))?.scoped(|scope| {
        let all = Vec::from_iter(model.iter().map(|param| Tape::train(scope).param(param)));
        Var::concat(0, &all)?.square()?.sum()?.backward(&mut grads)
    })?;
    run.number("the gradient's norm", grads.clip_norm(T::ONE)?, 16.0)?;
    // The two products must not share a launch, in which they would have no order.
    let mut one = run.random::<T>([300], 1.0)?;
    for _ in 0..2 {
        raw::scale_gradient(&mut one, T::from_f64(3.0))?;
    }
    run.exact("scaling twice", &one)?;
    let clipped = model
        .iter()
        .map(|param| grads.get(param).expect("it trains").clone());
    run.close(
        "clipping",
        &Array::concat(0, &Vec::from_iter(clipped))?,
        16.0,
    )?;
    adam.step(&mut model, &mut grads)?;
    let values = Vec::from_iter(model.iter().map(Param::value));
    run.close("adam", &Array::concat(0, &values)?, 16.0)
}
