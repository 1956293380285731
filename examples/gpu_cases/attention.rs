//! Attention across the edges of the kernels' tiles.

use ndspace::{Float, Mask, prelude::*};
use ndspace_array::raw;

use super::Run;

/// `[2, heads, positions, width]`, with the heads between the positions, as after a projection.
fn heads<T: Float>(
    run: &mut Run,
    [heads, positions, width]: [usize; 3],
    scale: f64,
) -> Result<Array<'static, T>> {
    run.random::<T>([2, positions, heads, width], scale)?
        .swap_axes(1, 2)
}

pub fn tiles<T: Float>(run: &mut Run) -> Result<()> {
    for (queries, keys, width, value_width, mask) in [
        (66, 131, 5, 67, Mask::Causal),
        (130, 130, 3, 1, Mask::Causal),
        (70, 65, 69, 3, Mask::None),
    ] {
        let (q, k) = (
            heads::<T>(run, [2, queries, width], 3.0)?,
            heads(run, [1, keys, width], 3.0)?,
        );
        let v = run
            .random([2, 1, value_width, keys], 1.0)?
            .swap_axes(2, 3)?;
        let dy = heads(run, [2, queries, value_width], 1.0)?;
        // The first sequence starts with a whole tile of padding.
        let keep = Array::from_fn([2, keys], |at| at >= 70 && at % 7 != 0)?;
        let keep = keep.to_device(&run.device)?;
        run.close("attention", &q.padded_attention(&k, &v, mask, &keep)?, 64.0)?;
        for grad in raw::attention_grad([&q, &k, &v], (mask, Some(&keep)), &dy)? {
            run.close("its gradients", &grad, 128.0)?;
        }
    }
    let stacked = run.random::<T>([1, 67, 3, 2, 3], 1.0)?;
    for dy in [None, Some(&run.random([1, 67, 2, 3], 1.0)?)] {
        let result = raw::self_attention(&stacked, (Mask::Causal, None), dy)?;
        run.close("self-attention", &result, 64.0)?;
    }
    Ok(())
}

/// So few queries that the keys are split among blocks.
pub fn cached<T: Float>(run: &mut Run) -> Result<()> {
    let (k, v) = (
        heads::<T>(run, [1, 258, 4], 3.0)?,
        heads(run, [1, 258, 66], 1.0)?,
    );
    // The first sequence is all padding, and so are the first two shares of the second.
    let keep = Array::from_fn([2, 258], |at| at > 400)?.to_device(&run.device)?;
    let q = heads(run, [2, 3, 4], 3.0)?;
    let padded = q.padded_attention(&k, &v, Mask::Causal, &keep)?;
    run.close("a padded cache", &padded, 64.0)?;

    // Scores whose exponentials would overflow, and a query that is NaN.
    let q = [100.0, -80.0, 60.0, 90.0, 0.0, f64::NAN, 0.0, 0.0].map(T::from_f64);
    let q = run.vector(&q)?.reshape([2, 4])?;
    let [k, v] = [k, v].map(|x| x.index(0, 1)?.index(0, 0));
    run.close("one head", &q.attention(&k?, &v?, Mask::None)?, 512.0)
}
