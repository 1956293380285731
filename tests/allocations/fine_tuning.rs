//! The ops that a fine-tune adds.

use ndspace::prelude::*;

use crate::assert_steady;

pub fn losses() -> Result<()> {
    let head = Linear::new(4, 600, &mut Init::new(0, &Device::cpu()))?;
    let (mut grads, x) = (Grads::new(&head)?, Array::ones([2, 600, 4])?);
    // Strided labels and class weights are copied, and that must stay in the workspace too.
    let labels = Array::from_fn([2, 601], |at| (at % 601) as u32)?.slice(1, 1..)?;
    let options = (CrossEntropyOptions::new().ignore(600).label_smoothing(0.1))
        .class_weights(&Array::ones([1])?.broadcast_to([600])?);
    for config in [Config::learning(), Config::learning().budget(8 << 20)] {
        let workspace = Workspace::new(&config)?;
        assert_steady(|| {
            workspace.scoped(|scope| {
                let x = Tape::train(scope).watch(&x);
                let plain = head.forward(&x)?.cross_entropy_with(&labels, &options)?;
                let bias = head.bias.as_ref();
                (x.linear_cross_entropy(&head.weight, bias, &labels, &options)? + plain)
                    .backward(&mut grads)
            })
        })?;
    }
    Ok(())
}

pub fn padding_and_modes() -> Result<()> {
    let init = &mut Init::new(0, &Device::cpu());
    let (layer, mut norm) = (
        MultiHeadAttention::new(8, 2, init)?,
        BatchNorm::new(4, init)?,
    );
    norm.freeze();
    norm.set_mode(Mode::Eval);
    let (mut grads, x) = (Grads::new(&layer)?, Array::ones([2, 4, 5, 8])?);
    let keep = Array::from_fn([5, 4, 2], |at| at % 3 > 0)?.t();
    let workspace = Workspace::new(&Config::learning())?;
    assert_steady(|| {
        workspace.scoped(|scope| {
            let q = (layer.forward_padded(&Tape::train(scope).input(&x), &keep)?).through(&norm)?;
            let shared = q.slice(1, ..2)?;
            let y = q.padded_attention(&shared, &shared, Mask::Causal, &keep.index(1, 0)?)?;
            y.mean()?.backward(&mut grads)
        })
    })
}
