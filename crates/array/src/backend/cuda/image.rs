//! The image kernels on a GPU.

use ndspace_arena::Result;
use ndspace_cuda::{Address, Grid, Scratch, arguments};
use ndspace_ops::{ConvPass, Convolution, Float, PoolPass, Reduce, Window};

use super::{Cuda, launch, reduce::team_size, start, target};
use crate::{
    Array,
    backend::{ImageBackend, Output},
    site::Site,
};

/// `CHANNELS` in `conv.cu`.
const CHANNELS: usize = 8;
/// The weights' gradient is not split into shares of fewer windows than this per thread.
const LEAST_SHARE: usize = 16;

/// `Window` in `window.cuh`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Sliding {
    window: Window,
    output: [usize; 2],
}

impl Sliding {
    fn new(&window: &Window) -> Self {
        let output = window.output().expect("the caller checks the window");
        Self { window, output }
    }
}

impl ImageBackend for Cuda {
    #[inline(never)]
    fn conv2d<T: Float>(
        &self,
        _: &Site<'_>,
        conv: &Convolution,
        pass: ConvPass,
        operands: [&Array<'_, T>; 2],
        bias: Option<&Array<'_, T>>,
        out: Output<'_, T>,
    ) -> Result<()> {
        let Convolution {
            batch,
            groups,
            inputs,
            outputs,
            ..
        } = *conv;
        let (w, len) = (Sliding::new(&conv.window), out.layout.shape().size());
        let ([a, b], bias) = (operands.map(start), bias.map_or(Address::NULL, start));
        let bundled = |channels: usize| len / channels.max(1) * channels.div_ceil(CHANNELS);
        // SAFETY: see the parent module. `room` is how many gradients the scratch holds.
        unsafe {
            let out = target(out);
            match pass {
                ConvPass::Forward => {
                    launch!(self, conv2d::<T>(batch, groups, inputs, outputs, w, a, b, bias, out)
                        on Grid::each(bundled(outputs)))
                }
                ConvPass::InputGrad => {
                    launch!(self, conv2d_input_grad::<T>(batch, groups, inputs, outputs, w, a, b, out)
                        on Grid::each(bundled(inputs)))
                }
                ConvPass::WeightGrad => {
                    let windows = batch * w.output[0] * w.output[1];
                    let (team, room) = (
                        Grid::team_size(windows),
                        Scratch::BYTES / size_of::<T>() / len.max(1),
                    );
                    let sum = |parts: usize, to: Address| {
                        launch!(self, conv2d_weight_grad::<T>(batch, groups, inputs, outputs, w, parts, team, a, b, to)
                            on Grid::teams(parts * bundled(outputs), team))
                    };
                    let parts = (windows / (team as usize * LEAST_SHARE)).min(room);
                    if parts <= 1 {
                        return sum(1, out);
                    }
                    let (scratch, team) = (self.0.scratch()?, team_size(parts, len));
                    sum(parts, scratch.address())?;
                    launch!(self, reduce::<T>(Reduce::Sum as u32, 1usize, parts, len, 1usize, team, scratch.address(), out)
                        on Grid::teams(len, team))
                }
            }
        }
    }

    #[inline(never)]
    fn pool2d<T: Float>(
        &self,
        _: &Site<'_>,
        window: &Window,
        pass: PoolPass,
        from: &Array<'_, T>,
        out: Output<'_, T>,
        winners: Option<Output<'_, u32>>,
    ) -> Result<()> {
        let (w, count) = (Sliding::new(window), out.layout.shape().size());
        // SAFETY: see the parent module.
        unsafe {
            let (out, winners) = (
                target(out),
                winners.map_or(Address::NULL, |out| target(out)),
            );
            if pass == PoolPass::MeanGrad {
                launch!(self, pool2d_grad::<T>(count, w, start(from), Address::NULL, out) on Grid::each(count))
            } else {
                launch!(self, pool2d::<T>(count, w, pass == PoolPass::Mean, start(from), out, winners)
                    on Grid::each(count))
            }
        }
    }

    #[inline(never)]
    fn max_pool2d_grad<T: Float>(
        &self,
        window: &Window,
        dy: &Array<'_, T>,
        winners: &Array<'_, u32>,
        dx: Output<'_, T>,
    ) -> Result<()> {
        let (w, count) = (Sliding::new(window), dx.layout.shape().size());
        // SAFETY: see the parent module. The kernel only compares with the winners.
        unsafe {
            launch!(self, pool2d_grad::<T>(count, w, start(dy), start(winners), target(dx)) on Grid::each(count))
        }
    }

    #[inline(never)]
    fn centred_dots<T: Float>(
        &self,
        x: &Array<'_, T>,
        plane: usize,
        centres: &Array<'_, T>,
        factor: Option<&Array<'_, T>>,
        out: Output<'_, T>,
    ) -> Result<()> {
        let (planes, team) = (out.layout.shape().size(), Grid::team_size(plane));
        let factor = factor.map_or(Address::NULL, start);
        // SAFETY: see the parent module.
        unsafe {
            launch!(self, centred_dots::<T>(planes, centres.len(), plane, team, start(x), start(centres), factor, target(out))
                on Grid::teams(planes, team))
        }
    }

    #[inline(never)]
    fn centred_affine<T: Float>(
        &self,
        x: &Array<'_, T>,
        plane: usize,
        channels: [&Array<'_, T>; 3],
        extra: Option<[&Array<'_, T>; 2]>,
        out: Output<'_, T>,
    ) -> Result<()> {
        let [centres, scales, shifts] = channels.map(start);
        let [term, weights] = extra.map_or([Address::NULL; 2], |extra| extra.map(start));
        let (count, channels, x) = (x.len(), channels[0].len(), start(x));
        // SAFETY: see the parent module.
        unsafe {
            launch!(self, centred_affine::<T>(count, channels, plane, x, centres, scales, shifts, term, weights, target(out))
                on Grid::each(count))
        }
    }
}
