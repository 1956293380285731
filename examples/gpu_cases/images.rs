//! Convolution, pooling and batch normalisation, with their gradients.

use ndspace::{Float, prelude::*};

use super::Run;

/// Hands `run` the value of `op` and the gradients of a random weighting of it.
#[track_caller]
fn differentiate<T: Float, const N: usize>(
    run: &mut Run,
    name: &str,
    inputs: [Array<'static, T>; N],
    epsilons: f64,
    op: impl for<'s> Fn(&[Var<'s, T>; N]) -> Result<Var<'s, T>>,
) -> Result<()> {
    let scope = Workspace::new(&Config::learning().on(&run.device))?.enter();
    let tape = Tape::train(&scope);
    let inputs = inputs.each_ref().map(|input| tape.watch(input));
    let y = op(&inputs)?;
    run.close(name, y.value(), epsilons)?;
    let loss = y.mul(run.random(y.shape(), 1.0)?)?.sum()?;
    for (n, grad) in loss.gradients(inputs.each_ref())?.iter().enumerate() {
        run.close(&format!("gradient {n} of {name}"), grad, epsilons)?;
    }
    Ok(())
}

/// Small whole numbers with many ties, and here and there NaN or minus infinity.
fn awkward<T: Float>(run: &Run, shape: [usize; 4]) -> Result<Array<'static, T>> {
    let value = |i: usize| match i % 61 {
        7 | 8 => f64::NAN,
        30..50 => f64::NEG_INFINITY,
        _ => (i * i % 5) as f64,
    };
    Array::from_fn(shape, |i| T::from_f64(value(i)))?.to_device(&run.device)
}

pub fn convolution<T: Float>(run: &mut Run) -> Result<()> {
    let plain = ConvOptions::new();
    let cases = [
        ([2, 3, 7, 6], [5, 3, 3, 3], plain.padding(1)),
        (
            [2, 18, 9, 8],
            [20, 9, 2, 3],
            plain
                .groups(2)
                .stride([2, 3])
                .padding([3, 1])
                .dilation([2, 1]),
        ),
        (
            [3, 10, 5, 5],
            [10, 1, 3, 3],
            plain.groups(10).padding(2).dilation(2),
        ),
        ([1, 2, 8, 8], [3, 2, 1, 2], plain.stride(3)),
        // Enough windows to split the weights' gradient.
        ([3, 1, 60, 60], [2, 1, 2, 1], plain),
        ([0, 2, 4, 4], [3, 2, 3, 3], plain),
        ([2, 0, 4, 4], [3, 0, 3, 3], plain),
        ([2, 2, 4, 4], [0, 2, 3, 3], plain),
    ];
    convolve_each::<T>(run, &cases)?;
    let inputs = [
        awkward::<T>(run, [1, 2, 6, 5])?,
        run.random([3, 2, 2, 2], 1.0)?,
    ];
    differentiate(run, "conv2d of NaN", inputs, 64.0, |[x, weight]| {
        x.swap_axes(2, 3)?.conv2d(weight, None, plain.padding(1))
    })
}

/// Each case has the shapes of an input and of a weight.
fn convolve_each<T: Float>(
    run: &mut Run,
    cases: &[([usize; 4], [usize; 4], ConvOptions)],
) -> Result<()> {
    for &(x, weight, options) in cases {
        let inputs = [
            run.random::<T>(x, 1.0)?,
            run.random(weight, 1.0)?,
            run.random([weight[0]], 1.0)?,
        ];
        differentiate(run, "conv2d", inputs, 256.0, |[x, weight, bias]| {
            x.conv2d(weight, Some(bias), options)
        })?;
    }
    Ok(())
}

/// Shapes that cross the edges of the kernel's tiles, and strides that divide the input's gradient.
pub fn tiles<T: Float>(run: &mut Run) -> Result<()> {
    let plain = ConvOptions::new();
    let cases = [
        // Several tiles of channels and of pixels, and more layers than one table holds.
        ([3, 67, 8, 7], [66, 67, 2, 2], plain.padding([1, 0])),
        // Sums that are split: of the result, of the input's gradient, and of the weights'.
        ([1, 230, 3, 4], [6, 115, 3, 3], plain.groups(2)),
        (
            [1, 3, 5, 4],
            [260, 3, 2, 4],
            plain.stride([3, 2]).padding(1),
        ),
        ([2, 3, 25, 24], [4, 3, 2, 2], plain),
        ([1, 130, 4, 4], [2, 130, 3, 3], plain),
        // A stride and a dilation with and without a common factor.
        (
            [2, 3, 17, 15],
            [4, 3, 4, 5],
            plain.stride([4, 3]).dilation(2).padding([5, 2]),
        ),
        // A stride that is never taken, and windows that see only padding.
        (
            [2, 4, 2, 3],
            [3, 4, 3, 1],
            plain.stride([usize::MAX, 7]).padding([1, 3]),
        ),
    ];
    convolve_each::<T>(run, &cases)
}

pub fn pooling<T: Float>(run: &mut Run) -> Result<()> {
    let windows = [
        PoolOptions::new(2),
        PoolOptions::new(3).stride(2).padding(1),
        PoolOptions::new([2, 5]).stride([3, 1]).padding([1, 2]),
    ];
    for window in windows {
        for x in [
            run.random::<T>([2, 5, 9, 7], 1.0)?,
            awkward(run, [2, 3, 8, 7])?,
            run.random([0, 2, 5, 5], 1.0)?,
        ] {
            differentiate(run, "max_pool2d", [x.clone()], 0.0, |[x]| {
                x.max_pool2d(window)
            })?;
            differentiate(run, "avg_pool2d", [x], 0.0, |[x]| x.avg_pool2d(window))?;
        }
    }
    // A byte numbers the taps of the first of these, but not of the second.
    for side in [16, 17] {
        let (x, window) = (
            run.random::<T>([1, 2, 21, 19], 1.0)?,
            PoolOptions::new(side),
        );
        differentiate(run, "wide max_pool2d", [x], 0.0, |[x]| {
            x.max_pool2d(window.stride(3).padding(2))
        })?;
    }
    Ok(())
}

pub fn batch_norm<T: Float>(run: &mut Run) -> Result<()> {
    for shape in [&[9, 11][..], &[3, 4, 5, 7], &[2, 2, 1500], &[0, 3, 2, 2]] {
        let channels = [shape[1]];
        let inputs = [
            run.random::<T>(shape, 2.0)?,
            run.random(channels, 1.0)?,
            run.random(channels, 1.0)?,
        ];
        let (mean, variance) = (
            run.random::<T>(channels, 1.0)?,
            run.random::<T>(channels, 1.0)?.exp()?,
        );
        differentiate(
            run,
            "batch_norm",
            inputs.clone(),
            256.0,
            |[x, weight, bias]| Ok(x.batch_norm(weight, bias, 1e-5)?.0),
        )?;
        differentiate(
            run,
            "batch_norm_by",
            inputs.clone(),
            256.0,
            |[x, weight, bias]| x.batch_norm_by([&mean, &variance], weight, bias, 1e-5),
        )?;

        let layer = BatchNorm::new(shape[1], &mut Init::new(0, &run.device).cast())?;
        Workspace::new(&Config::learning().on(&run.device))?.scoped(|scope| {
            layer
                .forward(&Tape::train(scope).input(&inputs[0]))
                .map(drop)
        })?;
        run.close("running_mean", &layer.running_mean.value(), 16.0)?;
        run.close("running_var", &layer.running_var.value(), 16.0)?;
    }
    Ok(())
}
