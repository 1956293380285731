use ndspace::prelude::*;
use ndspace_array::raw::helped_parts;

use crate::{assert_steady, counter::allocations};

/// The workspace's need and the second loss of a model whose layers are large enough to share.
fn train(threads: usize) -> Result<(usize, f32)> {
    ndspace::set_threads(threads);
    let (init, rng) = (&mut Init::new(0, &Device::cpu()), &mut Rng::seed(0));
    let padded = ConvOptions::new().padding(1);
    let mut model = Sequential::new()
        .then(Conv2d::new(3, 16, 3, padded, init)?)
        .then(Relu)
        .then(MaxPool2d::new(2))
        .then(Conv2d::new(16, 16, 3, padded, init)?)
        .then(Flatten)
        .then(Linear::new(16 * 14 * 14, 150, init)?);
    let (mut grads, mut adam) = (Grads::new(&model)?, Adam::new(&model, 1e-3)?);
    let images = Array::rand([19, 3, 28, 28], rng)?;
    let sequences: Array = Array::rand([3, 4, 64, 32], rng)?;
    let labels = Array::from_fn([19], |_| rng.below(150) as u32)?;
    let workspace = Workspace::new(&Config::planned())?;
    let mut step = || {
        let loss = workspace.scoped(|scope| {
            let x = sequences.within(scope);
            x.matmul(&x.permute([0, 1, 3, 2])?)?;
            let loss = model
                .forward(&Tape::train(scope).input(&images))?
                .cross_entropy(&labels)?;
            let value = loss.item()?;
            loss.backward(&mut grads).map(|()| value)
        })?;
        adam.step(&mut model, &mut grads).map(|()| loss)
    };
    let loss = step().and_then(|_| step())?;
    assert_steady(|| step().map(drop))?;

    // A busy machine may keep the workers waiting, so go on until they have taken part.
    let (helped, before) = (helped_parts(), allocations());
    for _ in 0..1000 {
        if threads > 1 && helped_parts() == helped {
            step()?;
        }
    }
    assert_eq!(
        (helped_parts() > helped, allocations()),
        (threads > 1, before)
    );
    Ok((workspace.stats().capacity, loss))
}

pub fn same_need_and_loss() -> Result<()> {
    let alone = train(1)?;
    for threads in [2, 3, 7] {
        assert_eq!(train(threads)?, alone, "on {threads} threads");
    }
    ndspace::set_threads(0);
    Ok(())
}
