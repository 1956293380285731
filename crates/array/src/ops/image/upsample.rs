//! Nearest-neighbour upsampling.

use ndspace_arena::Result;
use ndspace_ops::{Binary, Float};

use super::{Pair, PoolOptions, avg_pool2d, images, require_positive};
use crate::{Array, context::OpContext, geometry::Shape, ops::elementwise::binary};

const OP: &str = "upsample_nearest2d";

/// From this many copies of a pixel side by side, they make a run that is worth a loop of its own.
const LONG_RUN: usize = 16;

/// Both sides of `pair`.
pub fn sides(pair: impl Pair) -> [usize; 2] {
    pair.both()
}

/// Each pixel as a block of `factor` pixels.
#[track_caller]
pub fn upsample_nearest2d<'s, T: Float>(
    x: &Array<'s, T>,
    factor @ [down, across]: [usize; 2],
) -> Result<Array<'s, T>> {
    let ([batch, channels, height, width], context) =
        (images(OP, x.shape())?, OpContext::of(OP, x));
    require_positive(OP, "factor", factor)?;
    let sides = [height.saturating_mul(down), width.saturating_mul(across)];
    let shape = Shape::joined(OP, &[&[batch, channels], &sides])?;
    let (pixels, rows) = (x.reshape([x.len()])?, x.len() / width);
    let mut wide = pixels.insert_axis(1)?.broadcast_to([x.len(), across])?;
    if (2..LONG_RUN).contains(&across) {
        wide = context.full(wide.shape(), T::ZERO)?;
        for column in 0..across {
            wide.view_mut()?.index(1, column)?.assign(&pixels)?;
        }
    }
    let blocks = wide.reshape([rows, 1, width, across])?;
    let blocks = blocks.broadcast_to([rows, down, width, across])?;
    blocks.dense(&context)?.reshape(shape)
}

/// The gradient of the input of [`upsample_nearest2d`]: the sum of each block.
#[track_caller]
pub fn upsample_nearest2d_grad<'s, T: Float>(
    dy: &Array<'s, T>,
    factor: [usize; 2],
) -> Result<Array<'s, T>> {
    let means = avg_pool2d(dy, PoolOptions::new(factor))?;
    binary(
        Binary::Mul,
        means,
        T::from_f64((factor[0] * factor[1]) as f64),
    )
}
