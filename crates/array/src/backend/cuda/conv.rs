//! Convolution and its gradients, as products of a matrix with pixels that are gathered from images.
//!
//! | Pass | Matrix | Images | Rows | Depth | Columns |
//! |---|---|---|---|---|---|
//! | Forward | Weights | `x` | Outputs | Inputs and taps | Windows |
//! | Weights' gradient | `dy` | `x` | Outputs | Windows | Inputs and taps |
//! | Input's gradient | Weights | `dy` | Inputs | Outputs and taps | Pixels |
//!
//! With a stride, a pixel is read by only some of the taps. So the input's gradient is a product for
//! each [`Phase`], and multiplies no zeros.

use ndspace_arena::Result;
use ndspace_cuda::THREADS;
use ndspace_ops::{ConvPass, Convolution, Element, Window};

use super::{
    Cuda, CudaKernel, LaunchGrid, Parameter,
    depth_split::{DepthSplit, TILE_COLS, TILE_ROWS},
};
use crate::{
    backend::{Input, Output, ScratchSize, ScratchView, conv::ConvCall, elementwise::CopyCall},
    geometry::{Layout, Shape},
};

/// With no more rows than this, a tile would hold mostly zeros.
const THIN_ROWS: usize = 2;
/// The threads that share a sum of `convolve_thin`, if any do: `SIDE` in `product.cuh`.
const THIN_TEAM: usize = 16;
const LEAST_SHARE: usize = 256;

impl CudaKernel for ConvCall<'_> {
    fn scratch(&self, _: Cuda) -> Result<ScratchSize> {
        Ok(Products::of(self).split().scratch(self.out.dtype()))
    }

    fn queue(mut self, cuda: Cuda, mut scratch: ScratchView<'_>) -> Result<()> {
        let (products, dtype) = (Products::of(&self), self.out.dtype());
        let (split, [images, matrix], bias) = (products.split(), self.operands, self.bias);
        if !products.cover_result() {
            let layout = &Layout::row_major(&Shape::new("conv2d", &[split.parts * split.len])?);
            let out = match &mut scratch.0 {
                Some(room) => Output {
                    buffer: room.part(0..room.len()),
                    layout,
                },
                None => self.out.reborrow(),
            };
            with_float!(dtype, T => {
                let from = Input::number(&T::ZERO);
                CopyCall { from, out }.queue(cuda, ScratchView(None))?;
            });
        }
        let follows_depth = products.follows_depth();
        split.sum(cuda, self.out.into_address(), scratch, |out| {
            products.each().try_for_each(|product| {
                let (name, blocks) = product.kernel(follows_depth);
                let (g, share, len) = (Parameter::of(&product), split.share, split.len);
                let parameters =
                    parameters![g, share, len, follows_depth, matrix, images, bias, out];
                cuda.launch(name, dtype, LaunchGrid(split.parts * blocks), parameters)
            })
        })
    }
}

/// `Lattice` in `conv.cu`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Lattice {
    count: usize,
    sides: [usize; 2],
    image_stride: usize,
    origin: [isize; 2],
    steps: [isize; 2],
    start: usize,
    strides: [usize; 3],
}

/// `Gathering` in `conv.cu`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Gathering {
    groups: usize,
    rows: usize,
    image: [usize; 2],
    columns: Lattice,
    depth: Lattice,
    /// In the matrix, the images and the result.
    group_strides: [usize; 3],
    /// In the matrix and the result.
    row_strides: [usize; 2],
}

impl Gathering {
    fn sums(&self) -> usize {
        self.groups * self.rows * self.columns.count
    }

    /// The kernel for this product, and its blocks for each part of the depth.
    fn kernel(&self, follows_depth: bool) -> (&'static str, usize) {
        if self.rows <= THIN_ROWS {
            let team = if follows_depth { THIN_TEAM } else { 1 };
            return ("convolve_thin", self.sums().div_ceil(THREADS / team));
        }
        let tiles = self.rows.div_ceil(TILE_ROWS) * self.columns.count.div_ceil(TILE_COLS);
        ("convolve", self.groups * tiles)
    }
}

/// The products that make up one pass.
struct Products {
    conv: Convolution,
    pass: ConvPass,
    output: [usize; 2],
    len: usize,
}

impl Products {
    fn of(call: &ConvCall<'_>) -> Self {
        let mut conv = *call.conv;
        let w = &mut conv.window;
        let output = w.output().expect("the op checks the window");
        for axis in 0..2 {
            let side = w.input[axis] + 2 * w.padding[axis];
            // A longer step is never taken, and could overflow.
            w.stride[axis] = w.stride[axis].min(side);
            w.dilation[axis] = w.dilation[axis].min(side);
        }
        Self {
            conv,
            pass: call.pass,
            output,
            len: call.out.len(),
        }
    }

    fn follows_depth(&self) -> bool {
        self.pass == ConvPass::WeightGrad
    }

    fn each(&self) -> impl Iterator<Item = Gathering> {
        let window = self.conv.window;
        let phases = (self.pass == ConvPass::InputGrad).then(|| {
            Phase::all(window, 0).flat_map(move |down| {
                Phase::all(window, 1).map(move |across| self.input_grad([down, across]))
            })
        });
        let single = phases.is_none().then(|| self.windows_and_taps());
        phases.into_iter().flatten().chain(single)
    }

    /// It is false if no tap reads some pixel, whose gradient then belongs to no phase.
    fn cover_result(&self) -> bool {
        self.each().map(|product| product.sums()).sum::<usize>() == self.len
    }

    /// One split serves all phases, since their results interleave.
    fn split(&self) -> DepthSplit {
        let (blocks, depth) = self.each().fold((0, 0), |(blocks, depth), product| {
            let (_, own) = product.kernel(self.follows_depth());
            (own.max(blocks), product.depth.count.max(depth))
        });
        DepthSplit::new(blocks, self.len, depth, LEAST_SHARE)
    }

    /// The forward pass or the weights' gradient, which differ in what they sum over.
    fn windows_and_taps(&self) -> Gathering {
        let Convolution {
            batch,
            groups,
            inputs,
            outputs,
            window: w,
        } = self.conv;
        let [pixels, taps, places] = [w.input, w.kernel, self.output].map(area);
        let filter = inputs * taps;
        let windows = Lattice {
            count: batch * places,
            sides: self.output,
            image_stride: groups * inputs * pixels,
            origin: w.padding.map(|padding| -padding.cast_signed()),
            steps: w.stride.map(usize::cast_signed),
            start: 0,
            strides: [groups * outputs * places, self.output[1], 1],
        };
        let taps = Lattice {
            count: filter,
            sides: w.kernel,
            image_stride: pixels,
            origin: [0; 2],
            steps: w.dilation.map(usize::cast_signed),
            start: 0,
            strides: [taps, w.kernel[1], 1],
        };
        let (columns, depth, [matrix_row, out_row]) = match self.pass {
            ConvPass::Forward => (windows, taps, [filter, places]),
            _ => (taps, windows, [places, filter]),
        };
        Gathering {
            groups,
            rows: outputs,
            image: w.input,
            columns,
            depth,
            group_strides: [outputs * matrix_row, inputs * pixels, outputs * out_row],
            row_strides: [matrix_row, out_row],
        }
    }

    fn input_grad(&self, [down, across]: [Phase; 2]) -> Gathering {
        let Convolution {
            batch,
            groups,
            inputs,
            outputs,
            window: w,
        } = self.conv;
        let [pixels, taps, places] = [w.input, w.kernel, self.output].map(area);
        let (filter, width) = (inputs * taps, w.input[1]);
        Gathering {
            groups,
            rows: inputs,
            image: self.output,
            columns: Lattice {
                count: batch * down.pixels * across.pixels,
                sides: [down.pixels, across.pixels],
                image_stride: groups * outputs * places,
                origin: [down.first_place, across.first_place],
                steps: [1; 2],
                start: down.first_pixel * width + across.first_pixel,
                strides: [groups * inputs * pixels, w.stride[0] * width, w.stride[1]],
            },
            depth: Lattice {
                count: outputs * down.taps * across.taps,
                sides: [down.taps, across.taps],
                image_stride: places,
                origin: [0; 2],
                steps: [down.place_step, across.place_step],
                start: down.first_tap * w.kernel[1] + across.first_tap,
                strides: [filter, down.tap_step * w.kernel[1], across.tap_step],
            },
            group_strides: [outputs * filter, outputs * places, inputs * pixels],
            row_strides: [taps, pixels],
        }
    }
}

fn area([down, across]: [usize; 2]) -> usize {
    down * across
}

/// Along one axis: pixels that lie a stride apart, and the taps that read them.
#[derive(Clone, Copy)]
struct Phase {
    first_pixel: usize,
    pixels: usize,
    first_tap: usize,
    tap_step: usize,
    taps: usize,
    /// The window whose first of these taps reads the first pixel. It may lie outside the output.
    first_place: isize,
    /// From there to the window whose next tap does.
    place_step: isize,
}

impl Phase {
    fn all(w: Window, axis: usize) -> impl Iterator<Item = Self> {
        let (stride, dilation, kernel) = (w.stride[axis], w.dilation[axis], w.kernel[axis]);
        let lands_in_phase = |taps: &usize| (taps * dilation).is_multiple_of(stride);
        let tap_step = (1..kernel).find(lands_in_phase).unwrap_or(kernel);
        (0..tap_step).filter_map(move |first_tap| {
            let pixel = (first_tap * dilation).cast_signed() - w.padding[axis].cast_signed();
            let first_pixel = pixel.rem_euclid(stride.cast_signed()).cast_unsigned();
            (first_pixel < w.input[axis]).then(|| Self {
                first_pixel,
                pixels: (w.input[axis] - first_pixel).div_ceil(stride),
                first_tap,
                tap_step,
                taps: (kernel - first_tap).div_ceil(tap_step),
                first_place: -pixel.div_euclid(stride.cast_signed()),
                place_step: -(tap_step * dilation / stride).cast_signed(),
            })
        })
    }
}
