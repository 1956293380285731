use ndspace::{
    nn::{blend_model, copy_model},
    prelude::*,
};

use crate::assert_steady;

fn generator() -> Result<Sequential> {
    let init = &mut Init::new(0, &Device::cpu());
    let (same, rotary) = (
        ConvOptions::new().padding(1),
        Rotary::new(16, 8, 100.0, init)?,
    );
    let mut frozen = Linear::new(16, 16, init)?;
    frozen.freeze_as(DType::BF16)?;
    Ok(Sequential::new()
        .then(Conv1d::new(4, 4, 3, same, init)?)
        .then(Lambda::new(|x| x.reshape([3, 4, 2, 4])))
        .then(ConvTranspose2d::new(4, 4, 3, same.stride(2), init)?.output_padding(1))
        .then(BatchNorm::new(4, init)?)
        .then(Upsample::nearest(2))
        .then(GroupNorm::new(2, 4, init)?)
        .then(Lambda::new(move |x| rotary.forward(x, 0)))
        .then(RmsNorm::new(16, init)?)
        .then(frozen))
}

pub fn generator_with_an_average() -> Result<()> {
    let (mut model, mut average, mut copy) = (generator()?, generator()?, generator()?);
    let (mut grads, mut adam) = (Grads::new(&model)?, Adam::new(&model, 1e-3)?);
    let x = Array::rand([3, 4, 8], &mut Rng::seed(0))?;
    let workspace = Workspace::new(&Config::learning())?;
    assert_steady(|| {
        workspace.scoped(|scope| {
            model
                .forward(&Tape::train(scope).input(&x))?
                .mean()?
                .backward(&mut grads)
        })?;
        adam.step(&mut model, &mut grads)?;
        blend_model(&mut average, &model, 0.01)?;
        copy_model(&mut copy, &model)
    })
}
