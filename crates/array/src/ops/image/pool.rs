//! Pooling and its gradients.

use ndspace_arena::Result;
use ndspace_ops::{Float, PoolPass, Window};

use super::{PoolOptions, images, places, require_grad, require_positive};
use crate::{
    Array,
    backend::{
        Output,
        pool::{MaxPoolGradCall, PoolCall},
    },
    bail,
    context::OpContext,
    geometry::Shape,
};

const MAX: &str = "max_pool2d";
const AVERAGE: &str = "avg_pool2d";

/// The window over an input of shape `x`, and the shape of the output.
fn describe(op: &str, x: &[usize], options: PoolOptions) -> Result<(Window, Shape)> {
    let [batch, channels, height, width] = images(op, x)?;
    let PoolOptions {
        kernel,
        stride,
        padding,
    } = options;
    require_positive(op, "kernel", kernel)?;
    require_positive(op, "stride", stride)?;
    if padding[0] > kernel[0] / 2 || padding[1] > kernel[1] / 2 {
        bail!(
            Argument,
            "{op}: the padding {padding:?} must be at most half of the kernel {kernel:?}"
        );
    }
    let window = Window {
        input: [height, width],
        kernel,
        stride,
        padding,
        dilation: [1; 2],
    };
    Ok((
        window,
        Shape::joined(op, &[&[batch, channels], &places(op, &window)?])?,
    ))
}

/// The shape of the winners of a result of shape `y`, which has their bytes along its last axis.
fn winners_shape(window: &Window, y: &Shape) -> Result<Shape> {
    Shape::new(MAX, &[y[0], y[1], y[2], y[3] * window.winner_bytes()])
}

/// The largest value in each window and, if that is wanted, where it lies.
#[track_caller]
pub fn max_pool2d<'s, T: Float>(
    x: &Array<'s, T>,
    options: PoolOptions,
    with_winners: bool,
) -> Result<(Array<'s, T>, Option<Array<'s, u8>>)> {
    let (context, (window, y)) = (OpContext::of(MAX, x), describe(MAX, x.shape(), options)?);
    if u32::try_from(window.input[0] * window.input[1]).is_err() {
        bail!(
            Shape,
            "{MAX}: images of {:?} are past the limit of {} pixels",
            window.input,
            u32::MAX
        );
    }
    let x = x.dense(&context)?;
    let run = |out: Output<'_>, winners: Option<Output<'_>>| {
        context.run(PoolCall {
            window: &window,
            pass: PoolPass::Max,
            from: x.as_view(),
            out,
            winners,
        })
    };
    context.compute_with(&y, |out| {
        if with_winners {
            let shape = winners_shape(&window, &y)?;
            (context.compute(&shape, |winners| run(out, Some(winners)))).map(Some)
        } else {
            run(out, None).map(|()| None)
        }
    })
}

/// The gradient of the input of [`max_pool2d`], which had shape `x`.
#[track_caller]
pub fn max_pool2d_grad<'s, T: Float>(
    x: &[usize],
    winners: &Array<'s, u8>,
    dy: &Array<'s, T>,
    options: PoolOptions,
) -> Result<Array<'s, T>> {
    let (context, (window, y)) = (
        OpContext::of(MAX, dy).and(winners)?,
        describe(MAX, x, options)?,
    );
    require_grad(MAX, dy.shape(), &y)?;
    require_grad(MAX, &winners_shape(&window, &y)?, winners.shape())?;
    let (dy, winners) = (dy.dense(&context)?, winners.dense(&context)?);
    context.compute(&Shape::new(MAX, x)?, |dx| {
        context.run(MaxPoolGradCall {
            window: &window,
            dy: dy.as_view(),
            winners: winners.as_view(),
            dx,
        })
    })
}

/// The mean of each window.
#[track_caller]
pub fn avg_pool2d<'s, T: Float>(x: &Array<'s, T>, options: PoolOptions) -> Result<Array<'s, T>> {
    let (window, y) = describe(AVERAGE, x.shape(), options)?;
    average(&window, PoolPass::Mean, x, &y)
}

/// The gradient of the input of [`avg_pool2d`], which had shape `x`.
#[track_caller]
pub fn avg_pool2d_grad<'s, T: Float>(
    x: &[usize],
    dy: &Array<'s, T>,
    options: PoolOptions,
) -> Result<Array<'s, T>> {
    let (window, y) = describe(AVERAGE, x, options)?;
    require_grad(AVERAGE, dy.shape(), &y)?;
    average(&window, PoolPass::MeanGrad, dy, &Shape::new(AVERAGE, x)?)
}

#[track_caller]
fn average<'s, T: Float>(
    window: &Window,
    pass: PoolPass,
    from: &Array<'s, T>,
    shape: &Shape,
) -> Result<Array<'s, T>> {
    let context = OpContext::of(AVERAGE, from);
    let from = from.dense(&context)?;
    context.compute(shape, |out| {
        context.run(PoolCall {
            window,
            pass,
            from: from.as_view(),
            out,
            winners: None,
        })
    })
}
