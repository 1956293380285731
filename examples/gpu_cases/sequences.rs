//! Attention, layer normalisation and dropout.

use ndspace::{Float, Mask, prelude::*};
use ndspace_array::raw;

use super::Run;

pub fn kernels<T: Float>(run: &mut Run) -> Result<()> {
    for (queries, keys) in [(1, 9), (5, 5), (35, 41)] {
        // Heads lie between the positions, as they do after a projection.
        let mut heads = |positions, width| {
            run.random::<T>([2, positions, 2, width], 1.0)?
                .swap_axes(1, 2)
        };
        let [q, k, v, dy] = [
            heads(queries, 4)?,
            heads(keys, 4)?,
            heads(keys, 3)?,
            heads(queries, 3)?,
        ];
        for mask in [Mask::None, Mask::Causal] {
            run.close("attention", &q.attention(&k, &v, mask)?, 32.0)?;
            for grad in raw::attention_grad([&q, &k, &v], (mask, None), &dy)? {
                run.close("its gradients", &grad, 64.0)?;
            }
        }
    }
    let (stacked, dy) = (
        run.random::<T>([2, 35, 3, 2, 4], 1.0)?,
        run.random([2, 35, 2, 4], 1.0)?,
    );
    let keep = run.indices([2, 35], 3)?.equal(0)?;
    for (dy, keep) in [
        (None, None),
        (Some(&dy), None),
        (None, Some(&keep)),
        (Some(&dy), Some(&keep)),
    ] {
        run.close(
            "self-attention",
            &raw::self_attention(&stacked, (Mask::Causal, keep), dy)?,
            64.0,
        )?;
    }
    for shape @ [_, width] in [[70, 9], [3, 1100], [0, 4]] {
        let (x, dy) = (run.random::<T>(shape, 3.0)?, run.random(shape, 1.0)?);
        let (weight, bias) = (run.random([width], 1.0)?, run.random([width], 1.0)?);
        run.close("layer_norm", &x.layer_norm(&weight, &bias, 1e-5)?, 32.0)?;
        for grad in raw::layer_norm_grad([&x, &weight, &dy], 1e-5)? {
            run.close("its gradients", &grad, 128.0)?;
        }
        run.exact("dropout", &raw::dropout(&x.t(), 0.3, 0x1234_5678_9abc)?)?;
        run.close("pow", &x.pow(T::from_f64(-3.0))?, 8.0)?;
    }
    Ok(())
}

/// Six heads share two of keys. The second sequence is all padding, and the third starts with some.
pub fn padded_groups<T: Float>(run: &mut Run) -> Result<()> {
    let mut heads = |count, positions| {
        run.random::<T>([3, positions, count, 4], 1.0)?
            .swap_axes(1, 2)
    };
    let [q, k, v, dy] = [heads(6, 7)?, heads(2, 9)?, heads(2, 9)?, heads(6, 7)?];
    let keep = Array::from_fn([3, 9], |at| !(6..23).contains(&at))?.to_device(&run.device)?;
    run.close("grouped keys", &q.attention(&k, &v, Mask::Causal)?, 32.0)?;
    for keep in [keep, run.indices([3, 6, 9], 2)?.equal(0)?] {
        for mask in [Mask::None, Mask::Causal] {
            run.close("padding", &q.padded_attention(&k, &v, mask, &keep)?, 32.0)?;
            for grad in raw::attention_grad([&q, &k, &v], (mask, Some(&keep)), &dy)? {
                run.close("its gradients", &grad, 64.0)?;
            }
        }
    }
    Ok(())
}
