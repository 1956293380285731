#[allow(dead_code)]
#[path = "../../examples/char_model/lstm.rs"]
mod lstm;
#[path = "../../examples/char_model/transformer.rs"]
mod transformer;

use ndspace::{Mask, prelude::*};

use crate::harness::{Fixture, compare};

#[test]
fn attention_and_layer_norm() {
    let mut fixture = Fixture::open("sequences");
    compare!(fixture, "attention", |x, args| x[0].attention(
        &x[1],
        &x[2],
        [Mask::None, Mask::Causal][args.at(0)]
    ));
    compare!(fixture, "layer_norm", |x, _| x[0]
        .layer_norm(&x[1], &x[2], 1e-5));
}

/// The ids of a step, and those that follow them.
fn batch(windows: &Array<'static, u32>, step: usize) -> Result<[Array<'static, u32>; 2]> {
    let window = windows.index(0, step)?;
    Ok([window.slice(1, ..40)?, window.slice(1, 1..)?])
}

#[test]
fn the_lstm_with_momentum_and_clipping() -> Result<()> {
    let mut fixture = Fixture::open("sequences");
    let mut model = lstm::Lstm::new(11, 12, &mut Init::new(0, &Device::cpu()))?;
    fixture.load("lstm", &mut model);
    let (mut grads, mut sgd) = (Grads::new(&model)?, Sgd::with_momentum(&model, 0.5, 0.9)?);
    let (windows, mut memory, workspace) = (
        fixture.array("windows"),
        model.blank_memory(4)?,
        Workspace::new(&Config::learning())?,
    );
    fixture.follow("lstm", |step| {
        let [ids, next] = batch(&windows, step)?;
        let loss = workspace.scoped(|scope| {
            model.learn(Tape::train(scope), &ids, &next, &mut memory, &mut grads)
        })?;
        grads.clip_norm(0.25)?;
        sgd.step(&mut model, &mut grads).map(|()| loss)
    });
    Ok(())
}

#[test]
fn the_transformer_with_adamw_and_a_cosine_schedule() -> Result<()> {
    let mut fixture = Fixture::open("sequences");
    let size = transformer::Size {
        alphabet: 11,
        context: 40,
        width: 16,
        heads: 2,
        blocks: 2,
        recompute: false,
    };
    let mut model = transformer::Transformer::new(&size, &mut Init::new(0, &Device::cpu()))?;
    fixture.load("transformer", &mut model);
    let (mut grads, mut adam) = (
        Grads::new(&model)?,
        Adam::new(&model, 0.0)?.weight_decay(0.1),
    );
    let (windows, workspace) = (
        fixture.array("windows"),
        Workspace::new(&Config::learning())?,
    );
    fixture.follow("transformer", |step| {
        let [ids, next] = batch(&windows, step)?;
        let loss = workspace.scoped(|scope| {
            let loss = model
                .forward(Tape::train(scope), &ids)?
                .cross_entropy(&next)?;
            let value = loss.item()?;
            loss.backward(&mut grads).map(|()| value)
        })?;
        adam.set_lr(Cosine::new(1e-2, 1e-3, 20).at(step as u64));
        adam.step(&mut model, &mut grads).map(|()| loss)
    });
    Ok(())
}
