//! Depthwise convolution, plane by plane with neighbouring pixels in the lanes.
//!
//! It does too little arithmetic to repay moving channels into the lanes and back. That is still the
//! faster way for narrow planes and for strides, which `direct` serves.
#![allow(unsafe_code)]

use super::lanes::carve;
use super::plan::PaddedLayout;
use super::product::BLOCK;
use super::{Convolution, Out, Window, count};
use crate::simd::{FloatScalar, FloatSimd, MAX_LANES, Vector, enter};
use crate::{DType, Float, Real};

/// The rows of the output that are summed together, which hides the latency of each sum.
const ROWS: usize = 4;

pub(super) struct DepthwisePlan {
    channels: usize,
    window: Window,
    /// Whether this is the mirror of the convolution that was asked for.
    mirrored: bool,
    places: [usize; 2],
    stage: PaddedLayout,
    pub scratch: [usize; 1],
}

impl DepthwisePlan {
    /// A plan for the forward pass, if this method suits.
    pub(super) fn new<T: Float>(conv: &Convolution, mirrored: bool) -> Option<Self> {
        let (window, places) = (conv.window, conv.window.places());
        let lanes = T::float_kernels().image.lanes;
        let suits = T::DTYPE == DType::F32
            && (conv.inputs, conv.outputs) == (1, 1)
            && window.stride == [1; 2]
            && count(&window.kernel) <= BLOCK
            // Rows are long, or else fill more lanes than the channels would.
            && (places[1] >= 2 * lanes || places[1].min(lanes) >= 2 * conv.groups);
        let stage = PaddedLayout::new::<T>(window.input, window.padding, 1, 1);
        suits.then(|| Self {
            channels: conv.groups,
            window,
            mirrored,
            places,
            stage,
            // The last vector of a row reads past its end.
            scratch: [stage.steps[0].saturating_add(MAX_LANES)],
        })
    }

    pub(super) fn forward<T: Float>(
        &self,
        [x, weights]: [&[T]; 2],
        bias: Option<&[T]>,
        y: Out<'_, T>,
        scratch: Out<'_, T>,
    ) {
        let (window, [stage]) = (self.window, carve(scratch, self.scratch));
        let mut offsets = [0; BLOCK];
        let offsets = &mut offsets[..count(&window.kernel)];
        for (tap, offset) in offsets.iter_mut().enumerate() {
            let down = tap / window.kernel[1] * window.dilation[0];
            let across = tap % window.kernel[1] * window.dilation[1];
            *offset = down * self.stage.steps[2] + across;
        }
        if self.mirrored {
            offsets.reverse();
        }
        let kernels = &T::float_kernels().image;
        let planes = x
            .chunks(count(&window.input))
            .zip(y.chunks_mut(count(&self.places)));
        for ((x, y), channel) in planes.zip((0..self.channels).cycle()) {
            let filter = Filter {
                weights: &weights[channel * offsets.len()..][..offsets.len()],
                offsets,
                bias: bias.map_or(T::ZERO, |bias| bias[channel]),
            };
            (kernels.copy_rows)(x, &self.stage, stage);
            (kernels.filter_plane)(self, &filter, stage, y);
        }
    }
}

/// One channel's weights, and where in the copy each reads for the first window.
pub(super) struct Filter<'a, T> {
    weights: &'a [T],
    offsets: &'a [usize],
    bias: T,
}

/// Computes the plane `y` from the padded copy of the input's.
pub(super) fn filter_plane<S: FloatSimd>(
    plan: &DepthwisePlan,
    filter: &Filter<'_, S::Scalar>,
    stage: &[S::Scalar],
    y: Out<'_, S::Scalar>,
) {
    // The constant condition keeps it from being compiled for `f64`.
    if const { S::Scalar::IS_SINGLE } {
        let (cpu, [height, width]) = (S::new(), plan.places);
        let step = plan.stage.steps[2];
        let reach = filter.offsets.iter().fold(0, |most, &it| it.max(most));
        let last = count(&[height - 1, step]).saturating_add(reach);
        assert!(last.saturating_add(width.next_multiple_of(S::LANES)) <= stage.len());
        enter!(S, cpu, {
            let zero = Vector::zero(cpu);
            for top in (0..height).step_by(ROWS) {
                for left in (0..width).step_by(S::LANES) {
                    // The last rows repeat one, which is written again.
                    let (mut rows, mut starts) = ([0; ROWS], [stage.as_ptr(); ROWS]);
                    for i in 0..ROWS {
                        rows[i] = (top + i).min(height - 1);
                        starts[i] = starts[i].wrapping_add(rows[i] * step + left);
                    }
                    let mut sums = [Vector::splat(cpu, filter.bias); ROWS];
                    for (&weight, &offset) in filter.weights.iter().zip(filter.offsets) {
                        for (sum, start) in sums.iter_mut().zip(starts) {
                            // SAFETY: the last vector of the last row was checked at the largest offset.
                            let pixels = unsafe { zero.load(start.add(offset), S::LANES) };
                            *sum = pixels.mul_add(Vector::splat(cpu, weight), *sum);
                        }
                    }
                    for (sum, row) in sums.iter().zip(rows) {
                        sum.init(&mut y[row * width + left..(row + 1) * width]);
                    }
                }
            }
        });
    } else {
        unreachable!("only `f32` has this method");
    }
}
