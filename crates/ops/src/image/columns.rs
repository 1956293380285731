//! Convolution towards a few channels, such as colours, which would leave most lanes empty.
//!
//! The side with many channels enters a matrix product in place, with its pixels in the lanes. The
//! other has a row of *columns* for each tap, which are added into its plane or copied out of it.

use std::ops::Range;

use super::lanes::{carve, room, zeroed};
use super::plan::blocks;
use super::{ConvPass, Convolution, Out, Window, count};
use crate::threads::take;
use crate::{Dst, Epilogue, Float, Matrix, matmul, matmul_scratch};

/// With less on the wide side, moving the columns takes what the product saves.
const LEAST_CHANNELS: usize = 32;
const LEAST_PIXELS: usize = 64;
/// About how many pixels of the wide side enter one product.
const BAND: usize = 512;

pub(super) struct ColumnsPlan {
    window: Window,
    pass: ConvPass,
    /// The channels of the wide side, and of the thin one.
    channels: [usize; 2],
    /// The sizes of their planes.
    sizes: [[usize; 2]; 2],
    taps: usize,
    /// The rows of the wide side in a band.
    rows: usize,
}

impl ColumnsPlan {
    /// A plan, if this method suits.
    pub(super) fn new<T: Float>(conv: &Convolution, pass: ConvPass) -> Option<Self> {
        let (window, places) = (conv.window, conv.window.places());
        let (channels, sizes) = match pass {
            ConvPass::InputGrad => ([conv.outputs, conv.inputs], [places, window.input]),
            _ => ([conv.inputs, conv.outputs], [window.input, places]),
        };
        let suits = conv.groups == 1
            && (pass == ConvPass::InputGrad || window.stride == [1; 2])
            && channels[0] >= LEAST_CHANNELS
            && (1..T::float_kernels().image.lanes / 2).contains(&channels[1])
            && count(&sizes[0]) >= LEAST_PIXELS;
        suits.then(|| Self {
            window,
            pass,
            channels,
            sizes,
            taps: count(&window.kernel),
            rows: (BAND / sizes[0][1]).clamp(1, sizes[0][0]),
        })
    }

    fn columns_len(&self) -> usize {
        count(&[self.taps, self.rows, self.sizes[0][1]])
    }

    pub(super) fn scratch<T: Float>(&self) -> usize {
        let product = |rows: usize| {
            let [a, b] = self.factors::<T>(&[], &[], rows);
            matmul_scratch(&a, &b)
        };
        let last = (self.sizes[0][0] - 1) % self.rows + 1;
        room(&[self.columns_len()]).saturating_add(product(self.rows).max(product(last)))
    }

    /// The factors for a band of `rows`. The `other` is one thin channel's weights, or for their
    /// gradient, its columns.
    fn factors<'a, T: Copy>(
        &self,
        wide: &'a [T],
        other: &'a [T],
        rows: usize,
    ) -> [Matrix<'a, T>; 2] {
        let ([channels, thin], taps) = (self.channels, self.taps);
        let wide = Matrix {
            data: wide,
            rows: channels,
            cols: count(&[rows, self.sizes[0][1]]),
            row_stride: count(&self.sizes[0]),
            col_stride: 1,
        };
        let other = |rows, cols, col_stride| Matrix {
            data: other,
            rows,
            cols,
            row_stride: 1,
            col_stride,
        };
        match self.pass {
            ConvPass::Forward => [other(taps, channels, taps), wide],
            ConvPass::InputGrad => [other(taps, channels, count(&[thin, taps])), wide],
            ConvPass::WeightGrad => [wide, other(wide.cols, taps, wide.cols)],
        }
    }

    /// Along `axis`, the pixels of the wide side that meet the thin plane under `tap`, and which
    /// pixel of it the first one meets.
    fn meeting(&self, axis: usize, tap: usize) -> (Range<usize>, usize) {
        let (window, [wide, thin]) = (self.window, self.sizes.map(|size| size[axis]));
        let (reach, padding) = (tap * window.dilation[axis], window.padding[axis]);
        let (ahead, behind) = match self.pass {
            ConvPass::InputGrad => (reach, padding),
            _ => (padding, reach),
        };
        let stride = window.stride[axis];
        let [start, end] =
            [behind, behind + thin].map(|at| at.saturating_sub(ahead).div_ceil(stride).min(wide));
        let first = if start < end {
            start * stride + ahead - behind
        } else {
            0
        };
        (start..end, first)
    }

    /// Calls `visit` with each run of a band's columns that meets the thin plane, and where it does.
    fn for_each_run(&self, band: &Range<usize>, mut visit: impl FnMut(Range<usize>, usize)) {
        let ([[_, wide], [_, thin]], window) = (self.sizes, self.window);
        for tap in 0..self.taps {
            let (rows, top) = self.meeting(0, tap / window.kernel[1]);
            let (cols, left) = self.meeting(1, tap % window.kernel[1]);
            for row in rows.start.max(band.start)..rows.end.min(band.end) {
                let first = (tap * band.len() + row - band.start) * wide;
                let met = top + (row - rows.start) * window.stride[0];
                visit(first + cols.start..first + cols.end, met * thin + left);
            }
        }
    }

    /// The output or the input's gradient.
    pub(super) fn each_image<T: Float>(
        &self,
        [images, weights]: [&[T]; 2],
        bias: Option<&[T]>,
        out: Out<'_, T>,
        mut scratch: Out<'_, T>,
    ) {
        let ([channels, thin], [size, _]) = (self.channels, self.sizes);
        let (plane, stride) = (count(&self.sizes[1]), self.window.stride[1]);
        let filter = self.taps
            * if self.pass == ConvPass::Forward {
                channels
            } else {
                1
            };
        let columns = take(&mut scratch, room(&[self.columns_len()]));
        let outs = zeroed(out).chunks_mut(thin * plane);
        for (image, out) in images.chunks(channels * count(&size)).zip(outs) {
            for (plane, &bias) in out.chunks_mut(plane).zip(bias.unwrap_or_default()) {
                plane.fill(bias);
            }
            for band in blocks(size[0], self.rows) {
                for (channel, plane) in out.chunks_mut(plane).enumerate() {
                    let wide = &image[band.start * size[1]..];
                    let [a, b] = self.factors(wide, &weights[channel * filter..], band.len());
                    let columns = Dst::Uninit(&mut columns[..a.rows * b.cols]);
                    let columns = matmul(a, b, Epilogue::default(), columns, scratch);
                    self.for_each_run(&band, |run, at| {
                        let (sums, add) = (plane[at..].iter_mut(), |(sum, &term): (&mut T, &T)| {
                            *sum = *sum + term
                        });
                        // Apart, so that the contiguous case is vectorised.
                        match stride {
                            1 => sums.zip(&columns[run]).for_each(add),
                            _ => sums.step_by(stride).zip(&columns[run]).for_each(add),
                        }
                    });
                }
            }
        }
    }

    /// Adds the weights' gradient of each image to `dweights`.
    pub(super) fn weight_grad<T: Float>(
        &self,
        [x, dy]: [&[T]; 2],
        dweights: &mut [T],
        mut scratch: Out<'_, T>,
    ) {
        let ([channels, thin], [size, _]) = (self.channels, self.sizes);
        let (plane, lens) = (count(&self.sizes[1]), [self.columns_len()]);
        let [columns] = carve(take(&mut scratch, room(&lens)), lens);
        let adding = Epilogue {
            accumulate: true,
            bias: None,
        };
        for (x, dy) in x
            .chunks(channels * count(&size))
            .zip(dy.chunks(thin * plane))
        {
            for band in blocks(size[0], self.rows) {
                columns.fill(T::ZERO);
                for (dy, sums) in dy
                    .chunks(plane)
                    .zip(dweights.chunks_mut(channels * self.taps))
                {
                    self.for_each_run(&band, |run, at| {
                        columns[run.clone()].copy_from_slice(&dy[at..][..run.len()]);
                    });
                    let [a, b] = self.factors(&x[band.start * size[1]..], columns, band.len());
                    matmul(a, b, adding, Dst::Init(sums), scratch);
                }
            }
        }
    }
}
