//! 16-bit floats: their conversions, and products and layers that widen them.

use ndspace::{Element, prelude::*};
use ndspace_array::raw;

use super::{Run, products::layouts};

pub fn casts<T: Element>(run: &mut Run) -> Result<()> {
    // Every size of number, with the bits below an `f16`'s or a `bf16`'s last at a tie and beside it.
    let tails = [0, 0x0fff, 0x1000, 0x1001, 0x3000, 0x8000, 0x8001, 0xf000];
    let heads = (0..=u32::from(u16::MAX)).step_by(7).chain([0x477f, 0x7f7f]);
    let values = heads.flat_map(|head| tails.map(|tail| f32::from_bits(head << 16 | tail)));
    let narrow = run.vector(&Vec::from_iter(values))?.cast::<T>()?;
    run.exact("narrowed", &narrow)?;
    run.exact("widened", &narrow.cast::<f32>()?)
}

pub fn products<T: Element>(run: &mut Run) -> Result<()> {
    for [m, k, n] in [[1, 70, 131], [65, 33, 70], [1, 1030, 3], [3, 0, 2]] {
        let (a, tolerance) = (run.random::<f32>([m, k], 1.0)?, 4.0 * k as f64 + 4.0);
        let bias = run.random([n], 1.0)?;
        for b in layouts::<T>(run, k, n)? {
            let mut sum = raw::linear(&a, &b.t(), Some(&bias))?;
            raw::matmul_into(&mut sum, &a, &b, true)?;
            run.close("a widened product", &sum, 2.0 * tolerance)?;
        }
    }
    let (a, b) = (
        run.random::<f32>([2, 3, 7], 1.0)?,
        run.random::<T>([2, 7, 4], 1.0)?,
    );
    run.close("a widened batch", &a.matmul_widened(&b)?, 32.0)
}

pub fn lora(run: &mut Run) -> Result<()> {
    let init = &mut Init::new(0, &run.device);
    let (mut table, mut layer) = (Embedding::new(11, 6, init)?, Linear::new(6, 6, init)?);
    table.weight.freeze_as(DType::F16)?;
    layer.weight.freeze_as(DType::BF16)?;
    layer.add_lora(2, 4.0, init)?;
    let (mut grads, mut sgd) = (Grads::new(&layer)?, Sgd::new(&layer, 0.1)?);
    let workspace = Workspace::new(&Config::learning().on(&run.device))?;
    let ids = run.indices([9], 11)?;
    for _ in 0..3 {
        workspace.scoped(|scope| {
            let x = table.forward(Tape::train(scope), &ids)?.through(&layer)?;
            let logits = table.logits(&x)?;
            run.close("logits", logits.value(), 256.0)?;
            let tiled = x.linear_cross_entropy(&table.weight, None, &ids, &Default::default())?;
            run.close("a loss in tiles", tiled.value(), 256.0)?;
            logits
                .cross_entropy(&ids)?
                .add(&tiled)?
                .backward(&mut grads)
        })?;
        sgd.step(&mut layer, &mut grads)?;
    }
    layer.weight.freeze_as(DType::F32)?;
    layer.merge_lora()?;
    run.close("a merged weight", layer.weight.value(), 256.0)
}
