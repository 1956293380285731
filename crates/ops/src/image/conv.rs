//! Convolution and its two gradients, as products over a padded copy of a few images.

use std::ops::Range;

use super::lanes::carve;
use super::plan::{ConvPlan, blocks};
use super::product::{BLOCK, Lattice, Offsets, TiledProduct};
use super::{ImageKernels, Out, Window, count, share};
use crate::operand::assume_init;
use crate::simd::MAX_LANES;
use crate::{Dst, Float};

/// The shapes of a convolution. The weights are `[groups * outputs, inputs, height, width]`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Convolution {
    /// The number of images.
    pub batch: usize,
    /// The number of groups. An output channel reads only the input channels of its group.
    pub groups: usize,
    /// The input channels of one group.
    pub inputs: usize,
    /// The output channels of one group.
    pub outputs: usize,
    /// The window, whose padding holds zeros.
    pub window: Window,
}

/// What [`conv2d`] computes, and from which two operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConvPass {
    /// The output, from the input and the weights.
    Forward,
    /// The input's gradient, from the output's gradient and the weights.
    InputGrad,
    /// The weights' gradient, from the input and the output's gradient.
    WeightGrad,
}

/// How many elements of scratch [`conv2d`] needs: about one image and the weights, and for the
/// weights' gradient, partial sums of about that size again.
///
/// # Panics
/// If the window does not fit.
#[inline]
pub fn conv2d_scratch<T: Float>(conv: &Convolution, pass: ConvPass) -> usize {
    (T::float_kernels().image.conv_scratch)(conv, pass)
}

/// One pass of a 2-D cross-correlation. The forward pass adds `bias`, one value per output channel.
///
/// # Panics
/// If the window does not fit, a length is wrong, or `scratch` is shorter than [`conv2d_scratch`].
#[inline]
#[allow(unsafe_code)]
pub fn conv2d<'o, T: Float>(
    conv: &Convolution,
    pass: ConvPass,
    operands: [&[T]; 2],
    bias: Option<&[T]>,
    out: Out<'o, T>,
    scratch: Out<'_, T>,
) -> &'o mut [T] {
    (T::float_kernels().image.conv)(conv, pass, operands, bias, out, scratch);
    // SAFETY: the kernel has written every element, or panicked.
    unsafe { assume_init(out) }
}

pub(super) fn scratch_kernel<T: Float>(conv: &Convolution, pass: ConvPass) -> usize {
    share::scratch(&ConvPlan::new::<T>(conv, pass), pass)
}

pub(super) fn conv_kernel<T: Float>(
    conv: &Convolution,
    pass: ConvPass,
    [a, b]: [&[T]; 2],
    bias: Option<&[T]>,
    out: Out<'_, T>,
    scratch: Out<'_, T>,
) {
    let (plan, window) = (&ConvPlan::new::<T>(conv, pass), conv.window);
    let channels = count(&[conv.groups, conv.outputs]);
    let x = count(&[conv.batch, conv.groups, conv.inputs, count(&window.input)]);
    let weights = count(&[channels, conv.inputs, count(&window.kernel)]);
    let y = count(&[conv.batch, channels, count(&window.places())]);
    let lens = match pass {
        ConvPass::Forward => [x, weights, y],
        ConvPass::InputGrad => [y, weights, x],
        ConvPass::WeightGrad => [x, y, weights],
    };
    assert!(
        [a.len(), b.len(), out.len()] == lens
            && bias.is_none_or(|bias| pass == ConvPass::Forward && bias.len() == channels),
        "conv2d: the lengths do not fit {pass:?} of {conv:?}"
    );
    if out.is_empty() {
        return;
    }
    if pass == ConvPass::WeightGrad {
        return share::sum_over_images(
            plan,
            [a, b],
            out,
            scratch,
            &|batch, [x, dy], out, scratch| {
                ConvJob::new(plan, batch, scratch).weight_grad(x, dy, out);
            },
        );
    }
    share::by_images(plan, a, out, scratch, &|batch, a, out, scratch| {
        let mut job = ConvJob::new(plan, batch, scratch);
        if pass == ConvPass::Forward || plan.mirrored {
            job.forward(a, b, bias, out);
        } else {
            job.input_grad(a, b, out);
        }
    });
}

/// One thread's work on some of the images.
struct ConvJob<'a, T: Float> {
    kernels: &'static ImageKernels<T>,
    plan: &'a ConvPlan,
    batch: usize,
    stage: &'a mut [T],
    /// The weights or their gradient, panel by panel.
    weights: &'a mut [T],
    /// One panel of cells: a block of the output or its gradient, or the input's padded gradient.
    sums: &'a mut [T],
}

/// The rows of a product: `pixels` of each staged image, which are all if there are several.
fn rows_of(images: &Range<usize>, pixels: &Range<usize>) -> Range<usize> {
    pixels.start..pixels.start + images.len() * pixels.len()
}

impl<'a, T: Float> ConvJob<'a, T> {
    fn new(plan: &'a ConvPlan, batch: usize, scratch: Out<'a, T>) -> Self {
        let [stage, weights, sums] = carve(scratch, plan.scratch);
        Self {
            kernels: &T::float_kernels().image,
            plan,
            batch,
            stage,
            weights,
            sums,
        }
    }

    /// The tables of the windows on the stage, of their pixels, and of consecutive rows.
    fn tables(&self) -> [Offsets; 3] {
        let (ConvPlan { stage, places, .. }, window) = (self.plan, self.plan.conv.window);
        let windows = stage.windows(*places, window.stride);
        let taps = stage.taps(window.kernel, window.dilation);
        [windows, taps, Lattice::line(1)].map(Offsets::new)
    }

    /// `y[window, output] = bias[output] + Σ x[window + tap] · weights[tap, output]`
    fn forward(&mut self, x: &[T], weights: &[T], bias: Option<&[T]>, y: Out<'_, T>) {
        let (kernels, plan) = (self.kernels, self.plan);
        let (depth, plane) = (plan.weight_rows, count(&plan.places));
        let [mut windows, mut taps, mut consecutive] = self.tables();
        let mut bias_row = [T::ZERO; 4 * MAX_LANES];
        for groups in plan.groups() {
            if plan.mirrored {
                self.pack_mirrored(weights, &groups);
            } else {
                self.pack_by_output(weights, &groups);
            }
            for images in blocks(self.batch, plan.images) {
                plan.fill_stage(kernels, x, &images, &groups, self.stage);
                for (pixels, panel) in pairs(blocks(plane, BLOCK), || plan.panels()) {
                    let (rows, width) = (rows_of(&images, &pixels), panel.len() * plan.lanes);
                    for (vector, to) in panel.clone().zip(bias_row.chunks_mut(plan.lanes)) {
                        if let Some(bias) = bias {
                            let from = (bias, plan.planes(0, &groups, vector, 1));
                            (kernels.interleave)(from, 1, (to, 0));
                        }
                    }
                    // Without input channels, an empty block still writes the bias.
                    for block in blocks(depth, BLOCK).chain((depth == 0).then_some(0..0)) {
                        let product = TiledProduct {
                            a: self.stage,
                            cells: plan.across_groups,
                            rows: windows.of(rows.clone()),
                            b: &self.weights[plan.panel_start(&panel) + block.start * width..],
                            base: (block.start == 0).then_some(&bias_row),
                            depth: taps.of(block),
                            vectors: panel.len(),
                            targets: consecutive.of(0..rows.len()),
                        };
                        (kernels.add_product)(&product, self.sums);
                    }
                    for (cell, image, vector) in cells(plan.lanes, &images, pixels.len(), &panel) {
                        let planes = plan.planes(image, &groups, vector, plane);
                        let to = (Dst::Uninit(&mut *y), planes.skip(pixels.start));
                        (kernels.spread)((&self.sums[cell..], width), pixels.len(), to);
                    }
                }
            }
        }
    }

    /// `dweights[tap, output] = Σ x[tap + window] · dy[window, output]`
    fn weight_grad(&mut self, x: &[T], dy: &[T], dweights: &mut [T]) {
        let (kernels, plan) = (self.kernels, self.plan);
        let (height, plane) = (plan.weight_rows, count(&plan.places));
        let [mut windows, mut taps, mut consecutive] = self.tables();
        for groups in plan.groups() {
            self.weights.fill(T::ZERO);
            for images in blocks(self.batch, plan.images) {
                plan.fill_stage(kernels, x, &images, &groups, self.stage);
                for (pixels, panel) in pairs(blocks(plane, BLOCK), || plan.panels()) {
                    let (start, width) = (plan.panel_start(&panel), panel.len() * plan.lanes);
                    for (cell, image, vector) in cells(plan.lanes, &images, pixels.len(), &panel) {
                        let planes = plan.planes(image, &groups, vector, plane);
                        let from = (dy, planes.skip(pixels.start));
                        (kernels.interleave)(from, pixels.len(), (&mut self.sums[cell..], width));
                    }
                    for rows in blocks(height, BLOCK) {
                        let product = TiledProduct {
                            a: self.stage,
                            cells: plan.across_groups,
                            rows: taps.of(rows.clone()),
                            depth: windows.of(rows_of(&images, &pixels)),
                            b: self.sums,
                            vectors: panel.len(),
                            targets: consecutive.of(0..rows.len()),
                            base: None,
                        };
                        (kernels.add_product)(
                            &product,
                            &mut self.weights[start + rows.start * width..],
                        );
                    }
                }
            }
            for panel in plan.panels() {
                let (start, width) = (plan.panel_start(&panel), panel.len() * plan.lanes);
                for (i, vector) in panel.enumerate() {
                    let from = (&self.weights[start + i * plan.lanes..], width);
                    let planes = plan.planes(0, &groups, vector, height);
                    (kernels.spread)(from, height, (Dst::Init(&mut *dweights), planes));
                }
            }
        }
    }

    /// `dx[window + tap, input] += Σ dy[window + output] · weights[tap, output, input]`
    fn input_grad(&mut self, dy: &[T], weights: &[T], dx: Out<'_, T>) {
        let (kernels, plan) = (self.kernels, self.plan);
        let (conv, window, canvas) = (plan.conv, plan.conv.window, plan.canvas);
        let [mut sources, mut outputs, mut windows, mut taps] = [
            plan.stage.windows(plan.places, [1, 1]),
            Lattice::line(plan.stage.steps[1]),
            canvas.windows(plan.places, window.stride),
            canvas.taps(window.kernel, window.dilation),
        ]
        .map(Offsets::new);
        let (kernel, plane) = (count(&window.kernel), count(&window.input));
        for groups in plan.groups() {
            self.pack_by_input(weights, &groups);
            for images in blocks(self.batch, plan.images) {
                plan.fill_stage(kernels, dy, &images, &groups, self.stage);
                for panel in plan.panels() {
                    let (start, width) = (plan.panel_start(&panel), panel.len() * plan.lanes);
                    self.sums.fill(T::ZERO);
                    let pixels = blocks(count(&plan.places), BLOCK);
                    for (pixels, block) in pairs(pixels, || blocks(conv.outputs, BLOCK)) {
                        let rows = rows_of(&images, &pixels);
                        for tap in 0..kernel {
                            let shift = taps.of(tap..tap + 1).values()[0];
                            let first = tap * conv.outputs + block.start;
                            let product = TiledProduct {
                                a: self.stage,
                                cells: plan.across_groups,
                                rows: sources.of(rows.clone()),
                                depth: outputs.of(block.clone()),
                                b: &self.weights[start + first * width..],
                                vectors: panel.len(),
                                targets: windows.of(rows.clone()),
                                base: None,
                            };
                            (kernels.add_product)(&product, &mut self.sums[shift * width..]);
                        }
                    }
                    for (cell, image, vector) in cells(plan.lanes, &images, canvas.steps[0], &panel)
                    {
                        let planes = plan.planes(image, &groups, vector, plane);
                        for [pixel, place, len] in canvas.runs() {
                            let from = (&self.sums[cell + place * width..], width);
                            (kernels.spread)(
                                from,
                                len,
                                (Dst::Uninit(&mut *dx), planes.skip(pixel)),
                            );
                        }
                    }
                }
            }
        }
    }

    /// Packs the weights of `groups` with a row per input and tap, and the outputs as columns.
    fn pack_by_output(&mut self, weights: &[T], groups: &Range<usize>) {
        let (plan, depth) = (self.plan, self.plan.weight_rows);
        for panel in plan.panels().filter(|_| depth > 0) {
            let (start, width) = (plan.panel_start(&panel), panel.len() * plan.lanes);
            for (i, vector) in panel.enumerate() {
                let from = (weights, plan.planes(0, groups, vector, depth));
                let to = &mut self.weights[start + i * plan.lanes..];
                (self.kernels.interleave)(from, depth, (to, width));
            }
        }
    }

    /// The same for a mirrored plan, whose inputs are the outputs of `weights` and whose taps run
    /// backwards.
    fn pack_mirrored(&mut self, weights: &[T], groups: &Range<usize>) {
        let (plan, conv) = (self.plan, self.plan.conv);
        let taps = count(&conv.window.kernel);
        let filter = conv.outputs * taps;
        for (panel, input) in pairs(plan.panels(), || 0..conv.inputs) {
            let (start, width) = (plan.panel_start(&panel), panel.len() * plan.lanes);
            let rows = &mut self.weights[start + input * taps * width..][..taps * width];
            for (i, vector) in panel.enumerate() {
                let planes = plan.planes_by(groups, vector, [conv.inputs * filter, taps]);
                let from = (weights, planes.skip(input * filter));
                (self.kernels.interleave)(from, taps, (&mut rows[i * plan.lanes..], width));
            }
            let (front, back) = rows.split_at_mut(taps / 2 * width);
            for (front, back) in front.chunks_mut(width).zip(back.rchunks_mut(width)) {
                front.swap_with_slice(back);
            }
        }
    }

    /// Packs the weights of `groups` with a row per tap and output, and the inputs as columns.
    fn pack_by_input(&mut self, weights: &[T], groups: &Range<usize>) {
        let (plan, conv) = (self.plan, self.plan.conv);
        let taps = count(&conv.window.kernel);
        let filter = conv.inputs * taps;
        for (panel, output) in pairs(plan.panels(), || 0..conv.outputs) {
            let (start, width) = (plan.panel_start(&panel), panel.len() * plan.lanes);
            for (i, vector) in panel.enumerate() {
                let planes = plan.planes_by(groups, vector, [conv.outputs * filter, taps]);
                let from = (weights, planes.skip(output * filter));
                let to = &mut self.weights[start + output * width + i * plan.lanes..];
                (self.kernels.interleave)(from, taps, (to, conv.outputs * width));
            }
        }
    }
}

/// Each of `outer` with each of `inner`.
fn pairs<O: Clone, I: Iterator>(
    outer: impl Iterator<Item = O>,
    inner: impl Fn() -> I,
) -> impl Iterator<Item = (O, I::Item)> {
    outer.flat_map(move |outer| inner().map(move |inner| (outer.clone(), inner)))
}

/// Each of `images` with each vector of `panel`, after where its first cell lies in the sums,
/// which have `rows` rows per image.
fn cells(
    lanes: usize,
    images: &Range<usize>,
    rows: usize,
    panel: &Range<usize>,
) -> impl Iterator<Item = (usize, usize, usize)> {
    pairs(0..images.len(), || 0..panel.len()).map(move |(slot, i)| {
        let cell = (slot * rows * panel.len() + i) * lanes;
        (cell, images.start + slot, panel.start + i)
    })
}
