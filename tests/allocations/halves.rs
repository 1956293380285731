//! Steps on frozen weights in 16 bits.

use ndspace::prelude::*;

use crate::assert_steady;

struct Model {
    table: Embedding,
    layers: [Linear; 2],
}
module!(Model { table, layers });

pub fn lora_and_decoding() -> Result<()> {
    let init = &mut Init::new(0, &Device::cpu());
    let mut model = Model {
        table: Embedding::new(300, 128, init)?,
        layers: [
            Linear::new(128, 128, init)?,
            Linear::new_transposed(128, 128, init)?,
        ],
    };
    model.table.weight.freeze_as(DType::BF16)?;
    for (layer, dtype) in model.layers.iter_mut().zip([DType::F16, DType::BF16]) {
        layer.weight.freeze_as(dtype)?;
        layer.add_lora(4, 8.0, init)?;
    }
    let (mut grads, mut adam) = (Grads::new(&model)?, Adam::new(&model, 1e-3)?);
    for rows in [1, 5, 40] {
        let ids = Array::from_fn([rows], |i| 7 * i as u32)?;
        let workspace = Workspace::new(&Config::learning())?;
        assert_steady(|| {
            workspace.scoped(|scope| {
                let x = model.table.forward(Tape::train(scope), &ids)?;
                let x = model.layers.iter().try_fold(x, Var::through)?;
                let logits = model.table.logits(&x)?;
                logits.cross_entropy(&ids)?.backward(&mut grads)
            })?;
            adam.step(&mut model, &mut grads)
        })?;
    }
    Ok(())
}
