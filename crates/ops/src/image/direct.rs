//! Any convolution and its two gradients, as products over a padded copy of a few images.

use std::ops::Range;

use super::lanes::carve;
use super::plan::{ConvPlan, blocks};
use super::product::{BLOCK, Offsets, PixelLattice, TiledProduct};
use super::{ImageKernels, Out, count};
use crate::simd::MAX_LANES;
use crate::{Dst, Float};

/// One thread's work on some of the images.
pub(super) struct DirectJob<'a, T: Float> {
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

impl<'a, T: Float> DirectJob<'a, T> {
    pub(super) fn new(plan: &'a ConvPlan, batch: usize, scratch: Out<'a, T>) -> Self {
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
        [windows, taps, PixelLattice::line(1)].map(Offsets::new)
    }

    /// `y[window, output] = bias[output] + Σ x[window + tap] · weights[tap, output]`
    pub(super) fn forward(&mut self, x: &[T], weights: &[T], bias: Option<&[T]>, y: Out<'_, T>) {
        let (kernels, plan) = (self.kernels, self.plan);
        let (depth, plane) = (plan.weight_rows, count(&plan.places));
        let [mut windows, mut taps, mut consecutive] = self.tables();
        let mut bias_row = [T::ZERO; 4 * MAX_LANES];
        for groups in plan.groups() {
            if plan.mirrored {
                self.pack_mirrored(weights, &groups);
            } else if !plan.streamed {
                for panel in plan.panels() {
                    self.pack_by_output(
                        weights,
                        &groups,
                        &panel,
                        0..depth,
                        plan.panel_start(&panel),
                    );
                }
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
                        let packed = if plan.streamed {
                            self.pack_by_output(weights, &groups, &panel, block.clone(), 0);
                            0
                        } else {
                            plan.panel_start(&panel) + block.start * width
                        };
                        let product = TiledProduct {
                            a: self.stage,
                            cells: plan.across_groups,
                            rows: windows.of(rows.clone()),
                            b: &self.weights[packed..],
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
    pub(super) fn weight_grad(&mut self, x: &[T], dy: &[T], dweights: &mut [T]) {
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
    pub(super) fn input_grad(&mut self, dy: &[T], weights: &[T], dx: Out<'_, T>) {
        let (kernels, plan) = (self.kernels, self.plan);
        let (conv, window, canvas) = (plan.conv, plan.conv.window, plan.canvas);
        let [mut sources, mut outputs, mut windows, mut taps] = [
            plan.stage.windows(plan.places, [1, 1]),
            PixelLattice::line(plan.stage.steps[1]),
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

    /// Packs `rows` of a panel of the weights of `groups` at `start`, with a row per input and tap,
    /// and the outputs as columns.
    fn pack_by_output(
        &mut self,
        weights: &[T],
        groups: &Range<usize>,
        panel: &Range<usize>,
        rows: Range<usize>,
        start: usize,
    ) {
        let (plan, width) = (self.plan, panel.len() * self.plan.lanes);
        for (i, vector) in panel.clone().enumerate().filter(|_| !rows.is_empty()) {
            let planes = plan.planes(0, groups, vector, plan.weight_rows);
            let to = &mut self.weights[start + i * plan.lanes..];
            (self.kernels.interleave)((weights, planes.skip(rows.start)), rows.len(), (to, width));
        }
    }

    /// Packs all panels so for a mirrored plan, whose inputs are the outputs of `weights` and whose taps run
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
