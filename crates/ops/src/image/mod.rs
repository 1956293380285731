//! Convolution, pooling and the per-channel passes of batch normalisation.
//!
//! Images are row-major `[batch, channels, height, width]`. Neighbouring pixels meet different
//! parts of a window, but neighbouring channels are all treated alike. So convolution and pooling
//! give each channel a lane, and one loop serves every stride, padding and dilation. `lanes` moves
//! a few images at a time into that order and back.
//!
//! `conv` chooses among the methods of convolution. `direct` serves every shape, and `pointwise`,
//! `columns`, `depthwise` and `winograd` the common ones that can be done with less.

mod channels;
mod columns;
mod conv;
mod depthwise;
mod direct;
mod lanes;
mod plan;
mod pointwise;
mod pool;
mod product;
mod share;
mod transform;
mod winograd;

pub(crate) use lanes::zeroed;
pub use {channels::*, conv::*, pool::*};

use crate::Dst;
use crate::operand::Out;
use crate::simd::{FloatScalar, FloatSimd};
use depthwise::{DepthwisePlan, Filter};
use lanes::Planes;
use plan::PaddedLayout;
use product::TiledProduct;
use transform::{FromPoints, TileGrid, ToPoints};

/// How a window slides over an image. Each pair is `[down, across]`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Window {
    /// The size of the image.
    pub input: [usize; 2],
    /// How many pixels the window reads.
    pub kernel: [usize; 2],
    /// How far it moves.
    pub stride: [usize; 2],
    /// The border that is added on each side.
    pub padding: [usize; 2],
    /// The distance between the pixels that it reads.
    pub dilation: [usize; 2],
}

impl Window {
    /// How many places the window has, or `None` if it does not fit or anything but the padding is 0.
    pub fn output(&self) -> Option<[usize; 2]> {
        let along = |axis: usize| {
            let padded = self.padding[axis]
                .checked_mul(2)?
                .checked_add(self.input[axis])?;
            let reach = self.kernel[axis]
                .checked_sub(1)?
                .checked_mul(self.dilation[axis])?;
            let room = padded.checked_sub(reach)?.checked_sub(1)?;
            let places = room.checked_div(self.stride[axis])? + 1;
            (self.input[axis] > 0 && self.dilation[axis] > 0).then_some(places)
        };
        Some([along(0)?, along(1)?])
    }

    fn places(&self) -> [usize; 2] {
        self.output().expect("the window fits the image")
    }
}

/// The product of `dims`, or more than any slice holds if that overflows.
fn count(dims: &[usize]) -> usize {
    dims.iter().fold(1, |all, &dim| all.saturating_mul(dim))
}

/// The image kernels of one instruction set.
///
/// The passes that plan and loop depend on the element type alone, and reach the vector code through
/// this table. So they are compiled once for all instruction sets.
#[derive(Debug)]
#[allow(clippy::type_complexity)]
pub(crate) struct ImageKernels<T> {
    conv_scratch: fn(&Convolution, ConvPass) -> usize,
    conv: fn(&Convolution, ConvPass, [&[T]; 2], Option<&[T]>, Out<'_, T>, Out<'_, T>),

    lanes: usize,
    tile_vectors: usize,
    interleave: fn((&[T], Planes), usize, (&mut [T], usize)),
    spread: fn((&[T], usize), usize, (Dst<'_, T>, Planes)),
    interleave_rows: fn((&[T], Planes), &PaddedLayout, &mut [T]),
    copy_rows: fn(&[T], &PaddedLayout, &mut [T]),
    add_product: fn(&TiledProduct<'_, T>, &mut [T]),
    filter_plane: fn(&DepthwisePlan, &Filter<'_, T>, &[T], Out<'_, T>),
    to_points: fn(ToPoints, TileGrid, &[T], &mut [T]),
    from_points: fn(FromPoints<'_, T>, TileGrid, &[T], &mut [T]),
}

impl<T: FloatScalar> ImageKernels<T> {
    pub(crate) const fn of<S: FloatSimd<Scalar = T>>() -> Self {
        Self {
            conv_scratch: conv::scratch_kernel::<T>,
            conv: conv::conv_kernel,
            lanes: S::LANES,
            tile_vectors: S::TILE_VECTORS,
            interleave: lanes::interleave::<S>,
            spread: lanes::spread::<S>,
            interleave_rows: lanes::interleave_rows::<S>,
            copy_rows: lanes::copy_rows::<S>,
            add_product: product::add_product::<S>,
            filter_plane: depthwise::filter_plane::<S>,
            to_points: transform::to_points::<S>,
            from_points: transform::from_points::<S>,
        }
    }
}
