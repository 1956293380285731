//! Convolution, pooling and batch normalisation, on `[batch, channels, height, width]`.

mod conv;
mod conv1d;
mod conv_transpose;
mod norm;
mod options;
mod pool;
mod upsample;

pub use {
    conv::*,
    conv_transpose::*,
    conv1d::*,
    norm::*,
    options::{ConvOptions, Pair, PoolOptions},
    pool::*,
    upsample::*,
};

use ndspace_arena::Result;
use ndspace_ops::Window;

use crate::bail;

/// The four axes of a batch of images.
fn images(op: &str, shape: &[usize]) -> Result<[usize; 4]> {
    match *shape {
        [_, _, 0, _] | [_, _, _, 0] => {
            bail!(Shape, "{op}: the images of shape {shape:?} have no pixels")
        }
        [batch, channels, height, width] => Ok([batch, channels, height, width]),
        _ => bail!(
            Shape,
            "{op}: the input has shape {shape:?}, not [batch, channels, height, width]; \
             use `reshape` or `insert_axis`"
        ),
    }
}

fn require_positive(op: &str, setting: &str, pair: [usize; 2]) -> Result<()> {
    if pair.contains(&0) {
        bail!(
            Argument,
            "{op}: the {setting} is {pair:?}, but both sides must be at least 1"
        );
    }
    Ok(())
}

/// The size of the output of a window whose settings are positive.
fn places(op: &str, window: &Window) -> Result<[usize; 2]> {
    let Window {
        input,
        kernel,
        padding,
        dilation,
        ..
    } = *window;
    let too_long = |axis: usize| {
        padding[axis].saturating_mul(2).saturating_add(input[axis]) > i32::MAX as usize
    };
    if too_long(0) || too_long(1) {
        bail!(
            Argument,
            "{op}: images of {input:?} with padding {padding:?} are past the limit of {} pixels a side",
            i32::MAX
        );
    }
    match window.output() {
        Some(places) => Ok(places),
        None if dilation == [1; 2] => bail!(
            Shape,
            "{op}: a kernel of {kernel:?} does not fit images of {input:?} with padding {padding:?}; \
             pad more or use a smaller kernel"
        ),
        None => bail!(
            Shape,
            "{op}: a kernel of {kernel:?} with dilation {dilation:?} does not fit images of {input:?} \
             with padding {padding:?}; pad more, dilate less or use a smaller kernel"
        ),
    }
}

/// Checks that a gradient has the shape of the result that it belongs to.
fn require_grad(op: &str, grad: &[usize], result: &[usize]) -> Result<()> {
    if grad != result {
        bail!(
            Shape,
            "{op}: a gradient of shape {grad:?} does not fit a result of shape {result:?}"
        );
    }
    Ok(())
}
