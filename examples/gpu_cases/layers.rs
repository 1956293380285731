//! Layers that are composed of other ops' kernels.

use ndspace::prelude::*;

use super::Run;

/// An op's value, and the gradient of a random weighting of it for each input.
fn with_gradients<T: Float, const N: usize>(
    run: &mut Run,
    name: &str,
    shapes: [&[usize]; N],
    op: impl for<'s> FnOnce(&[Var<'s, T>; N]) -> Result<Var<'s, T>>,
) -> Result<()> {
    let scope = Workspace::new(&Config::learning().on(&run.device))?.enter();
    let arrays = shapes.iter().map(|shape| run.random::<T>(shape, 1.0));
    let arrays = arrays.collect::<Result<Vec<_>>>()?;
    let inputs = std::array::from_fn(|i| Tape::eval(&scope).watch(&arrays[i]));
    let y = op(&inputs)?;
    run.close(name, y.value(), 256.0)?;
    let loss = y.mul(run.random::<T>(y.shape(), 1.0)?)?.sum()?;
    for gradient in loss.gradients(inputs.each_ref())? {
        run.close(&format!("a gradient of {name}"), &gradient, 256.0)?;
    }
    Ok(())
}

pub fn composed<T: Float>(run: &mut Run) -> Result<()> {
    let options = ConvOptions::new().stride(2).padding(1).groups(2);
    with_gradients::<T, 2>(run, "rms_norm", [&[2, 3, 40], &[40]], |[x, weight]| {
        x.rms_norm(weight, 1e-5)
    })?;
    with_gradients::<T, 3>(
        run,
        "group_norm",
        [&[2, 6, 9], &[6], &[6]],
        |[x, weight, bias]| x.group_norm(2, weight, bias, 1e-5),
    )?;
    let rotary = Rotary::new(8, 9, 100.0, &Init::blank(&run.device).cast())?;
    with_gradients::<T, 1>(run, "rotary", [&[5, 2, 8]], |[x]| {
        rotary.forward(&x.swap_axes(0, 1)?, 3)
    })?;
    with_gradients::<T, 3>(
        run,
        "conv1d",
        [&[2, 4, 9], &[6, 2, 3], &[6]],
        |[x, weight, bias]| x.conv1d(weight, Some(bias), options),
    )?;
    with_gradients::<T, 3>(
        run,
        "conv_transpose2d",
        [&[2, 4, 3, 4], &[4, 3, 3, 2], &[6]],
        |[x, weight, bias]| x.conv_transpose2d(weight, Some(bias), options, [1, 0]),
    )?;
    with_gradients::<T, 1>(run, "upsampling", [&[2, 3, 4, 5]], |[x]| {
        x.upsample_nearest2d([3, 2])
    })
}
