//! Whole steps in a workspace: layers, the backward pass and every optimiser.

use ndspace::{Float, prelude::*};

use super::Run;

pub fn steps<T: Float>(run: &mut Run) -> Result<()> {
    let (x, labels) = (run.random::<T>([19, 6], 1.0)?, run.indices([19], 3)?);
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
                (logits.cross_entropy(&labels)? + logits.tanh()?.square()?.mean()?)
                    .backward(&mut grads)
            })?;
            run.number("the gradient's norm", grads.clip_norm(T::ONE)?, 256.0)?;
            optimizer.step(&mut model, &mut grads)?;
        }
    }
    Ok(())
}
