//! Convolution and its gradients.

use ndspace_arena::Result;
use ndspace_ops::{ConvPass, Convolution, Float, Window};

use super::{ConvOptions, Pair, images, places, require_grad, require_positive};
use crate::{Array, backend::conv::ConvCall, bail, context::OpContext, geometry::Shape};

const OP: &str = "conv2d";

/// The shape of the weights from `inputs` to `outputs` channels, if the settings are possible.
pub fn conv2d_weight_shape(
    inputs: usize,
    outputs: usize,
    kernel: impl Pair,
    options: ConvOptions,
) -> Result<[usize; 4]> {
    let (kernel, groups) = (kernel.both(), options.groups);
    require_positive(OP, "kernel", kernel)?;
    require_positive(OP, "stride", options.stride)?;
    require_positive(OP, "dilation", options.dilation)?;
    if groups == 0 || !inputs.is_multiple_of(groups) || !outputs.is_multiple_of(groups) {
        bail!(
            Argument,
            "{OP}: {inputs} input and {outputs} output channels do not split into {groups} groups; \
             the groups must divide both"
        );
    }
    Ok([outputs, inputs / groups, kernel[0], kernel[1]])
}

/// The convolution of these shapes, and the shape of its output.
fn describe(x: &[usize], weight: &[usize], options: ConvOptions) -> Result<(Convolution, Shape)> {
    let [batch, channels, height, width] = images(OP, x)?;
    let &[outputs, inputs, down, across] = weight else {
        bail!(
            Shape,
            "{OP}: the weight has shape {weight:?}, not [outputs, inputs / groups, height, width]"
        );
    };
    let ConvOptions {
        stride,
        padding,
        dilation,
        groups,
    } = options;
    if conv2d_weight_shape(channels, outputs, [down, across], options)? != weight {
        bail!(
            Shape,
            "{OP}: the input of shape {x:?} has {channels} channels, but a weight of shape \
             {weight:?} with groups = {groups} needs {}",
            inputs.saturating_mul(groups)
        );
    }
    let window = Window {
        input: [height, width],
        kernel: [down, across],
        stride,
        padding,
        dilation,
    };
    let y = Shape::joined(OP, &[&[batch, outputs], &places(OP, &window)?])?;
    Ok((
        Convolution {
            batch,
            groups,
            inputs,
            outputs: outputs / groups,
            window,
        },
        y,
    ))
}

/// The cross-correlation of `x` with `weight`, plus one `bias` per output channel.
#[track_caller]
pub fn conv2d<'s, T: Float>(
    x: &Array<'s, T>,
    weight: &Array<'s, T>,
    bias: Option<&Array<'s, T>>,
    options: ConvOptions,
) -> Result<Array<'s, T>> {
    let (conv, y) = describe(x.shape(), weight.shape(), options)?;
    if let Some(bias) = bias.filter(|bias| bias.shape() != [y[1]]) {
        bail!(
            Shape,
            "{OP}: the bias has shape {:?}, but the weight has {} outputs",
            bias.shape(),
            y[1]
        );
    }
    run(&conv, ConvPass::Forward, [x, weight], bias, &y)
}

/// The gradient of the input of [`conv2d`], which had shape `x`.
#[track_caller]
pub fn conv2d_input_grad<'s, T: Float>(
    x: &[usize],
    weight: &Array<'s, T>,
    dy: &Array<'s, T>,
    options: ConvOptions,
) -> Result<Array<'s, T>> {
    let (conv, y) = describe(x, weight.shape(), options)?;
    require_grad(OP, dy.shape(), &y)?;
    run(
        &conv,
        ConvPass::InputGrad,
        [dy, weight],
        None,
        &Shape::new(OP, x)?,
    )
}

/// The gradient of the weight of [`conv2d`], which had shape `weight`.
#[track_caller]
pub fn conv2d_weight_grad<'s, T: Float>(
    x: &Array<'s, T>,
    weight: &[usize],
    dy: &Array<'s, T>,
    options: ConvOptions,
) -> Result<Array<'s, T>> {
    let (conv, y) = describe(x.shape(), weight, options)?;
    require_grad(OP, dy.shape(), &y)?;
    run(
        &conv,
        ConvPass::WeightGrad,
        [x, dy],
        None,
        &Shape::new(OP, weight)?,
    )
}

#[track_caller]
fn run<'s, T: Float>(
    conv: &Convolution,
    pass: ConvPass,
    [a, b]: [&Array<'s, T>; 2],
    bias: Option<&Array<'s, T>>,
    shape: &Shape,
) -> Result<Array<'s, T>> {
    let context = bias
        .into_iter()
        .try_fold(OpContext::of(OP, a).and(b)?, OpContext::and)?;
    if a.is_empty() || b.is_empty() {
        // Every sum is empty, but a kernel would still walk the other axes.
        let mut result = context.full(shape, T::ZERO)?;
        if let Some(bias) = bias {
            result.assign(bias.insert_axis(1)?.insert_axis(2)?)?;
        }
        return Ok(result);
    }
    let (a, b) = (a.dense(&context)?, b.dense(&context)?);
    let bias = bias.map(|bias| bias.dense(&context)).transpose()?;
    context.compute(shape, |out| {
        context.run(ConvCall {
            conv,
            pass,
            operands: [a.as_view(), b.as_view()],
            bias: bias.as_deref().map(Array::as_view),
            out,
        })
    })
}
