//! 3×3 convolution by Winograd's F(4×4, 3×3), with a quarter of the multiplications.
//!
//! Each point of a transformed tile takes part in a matrix product of its own, over the channels.
//! Transformed weights are four times as large as the weights, so they are never held whole: a
//! block of them is made again for each block of tiles.

use std::ops::Range;

use super::lanes::{Planes, carve};
use super::plan::blocks;
use super::product::{BLOCK, Offsets, PixelLattice, TiledProduct};
use super::transform::{FromPoints, POINTS, TILE, TileGrid, ToPoints};
use super::{Convolution, ImageKernels, Out, count};
use crate::simd::MAX_LANES;
use crate::{DType, Dst, Float};

/// With fewer inputs or outputs, the transforms take most of what the products save.
const LEAST_CHANNELS: usize = 32;
/// An image with fewer tiles does not repay transforming the weights.
const LEAST_TILES: usize = 4;
/// The tiles of a block, unless one row has more. With [`DEPTH`], it suits a second-level cache.
const TILES: usize = 56;
/// The input channels of one product.
const DEPTH: usize = 64;
const TAPS: usize = 9;

pub(super) struct WinogradPlan {
    conv: Convolution,
    /// Whether `conv` is the mirror of the one that was asked for.
    mirrored: bool,
    places: [usize; 2],
    /// The tiles down and across one image.
    tiles: [usize; 2],
    /// The most rows of tiles in a block.
    rows: usize,
    lanes: usize,
    /// The output channels of one product.
    width: usize,
    /// The distances between points in the transformed inputs, weights and outputs.
    steps: [usize; 3],
    /// The lengths of those three in the scratch, and of the cells.
    pub scratch: [usize; 4],
}

impl WinogradPlan {
    /// A plan, if this method suits. The batch has no say, so an image gives the same bits in any.
    pub(super) fn new<T: Float>(conv: &Convolution, mirrored: bool) -> Option<Self> {
        let (window, places) = (conv.window, conv.window.places());
        let tiles = places.map(|places| places.div_ceil(TILE));
        let suits = T::DTYPE == DType::F32
            && (window.kernel, window.stride, window.dilation) == ([3; 2], [1; 2], [1; 2])
            && window.padding.iter().all(|&padding| padding <= 2)
            && conv.groups == 1
            && conv.inputs.min(conv.outputs) >= LEAST_CHANNELS
            && count(&tiles) >= LEAST_TILES
            && tiles[1] <= BLOCK
            // At least half of what the tiles compute is wanted.
            && count(&places) / count(&tiles) >= TILE * TILE / 2;
        if !suits {
            return None;
        }
        let kernels = &T::float_kernels().image;
        let (lanes, width) = (kernels.lanes, kernels.lanes * kernels.tile_vectors);
        let rows = (TILES / tiles[1])
            .min(count(&[conv.batch, tiles[0]]))
            .max(1);
        // An odd number of cache lines, so that the points of a tile do not evict each other.
        let steps = [
            rows * tiles[1] * DEPTH,
            DEPTH * width,
            rows * tiles[1] * width,
        ]
        .map(|len| len.next_multiple_of(2 * MAX_LANES) + MAX_LANES);
        let pixels = (rows.min(tiles[0]) * TILE + 2) * (tiles[1] * TILE + 2);
        Some(Self {
            conv: *conv,
            mirrored,
            places,
            tiles,
            rows,
            lanes,
            width,
            steps,
            scratch: [
                count(&[conv.inputs.div_ceil(DEPTH), POINTS, steps[0]]),
                POINTS * steps[1],
                POINTS * steps[2],
                pixels.max(DEPTH * TAPS) * lanes,
            ],
        })
    }

    /// Even blocks of the rows of tiles, which are numbered through all of `batch`.
    fn blocks(&self, batch: usize) -> impl Iterator<Item = Range<usize>> + use<> {
        let rows = batch * self.tiles[0];
        blocks(rows, rows.div_ceil(rows.div_ceil(self.rows).max(1)))
    }

    /// The parts of a block that lie in one image each, for the input or the output.
    fn bands(&self, block: &Range<usize>, input: bool) -> impl Iterator<Item = Band> {
        let ([down, across], window) = (self.tiles, self.conv.window);
        let (size, padding, overlap) = if input {
            (window.input, window.padding, 2)
        } else {
            (self.places, [0; 2], 0)
        };
        (block.start / down..block.end.div_ceil(down)).map(move |image| {
            let first = block.start.max(image * down);
            let rows = block.end.min((image + 1) * down) - first;
            let top = (first - image * down) * TILE;
            let [start, end] = [top, top + rows * TILE + overlap]
                .map(|row| row.saturating_sub(padding[0]).min(size[0]));
            Band {
                image,
                plane: size[0] * size[1],
                pixels: start * size[1]..end * size[1],
                first_tile: (first - block.start) * across,
                grid: TileGrid {
                    size: [end - start, size[1]],
                    margin: [padding[0].saturating_sub(top), padding[1]],
                    tiles: [rows, across],
                    steps: [0; 2],
                },
            }
        })
    }

    /// The vectors that hold `channels`: where each starts among them, and its channels.
    fn vectors(&self, channels: &Range<usize>) -> impl Iterator<Item = (usize, Range<usize>)> {
        let first = channels.start;
        blocks(channels.len(), self.lanes).map(move |v| (v.start, first + v.start..first + v.end))
    }

    /// The filters of `inputs`, as tiles one below the other, in a panel that is `width` wide.
    fn filters(&self, inputs: &Range<usize>, width: usize) -> TileGrid {
        TileGrid {
            size: [inputs.len() * 3, 3],
            margin: [0; 2],
            tiles: [inputs.len(), 1],
            steps: [width, self.steps[1]],
        }
    }

    /// Where the filters of `inputs` lie in the weights, for a vector of `outputs`.
    fn filter_planes(&self, inputs: &Range<usize>, outputs: &Range<usize>) -> Planes {
        Planes {
            first: (outputs.start * self.conv.inputs + inputs.start) * TAPS,
            pitch: self.conv.inputs * TAPS,
            count: outputs.len(),
        }
    }
}

/// Some whole rows of tiles in one image.
struct Band {
    image: usize,
    /// The length of a plane, and the part of it under the tiles.
    plane: usize,
    pixels: Range<usize>,
    /// How many tiles of the block come before.
    first_tile: usize,
    grid: TileGrid,
}

impl Band {
    /// Its part of `channels`, in images that have `all`.
    fn planes(&self, channels: &Range<usize>, all: usize) -> Planes {
        Planes {
            first: (self.image * all + channels.start) * self.plane + self.pixels.start,
            pitch: self.plane,
            count: channels.len(),
        }
    }

    fn grid(&self, steps: [usize; 2]) -> TileGrid {
        TileGrid { steps, ..self.grid }
    }
}

/// One thread's work on some of the images.
pub(super) struct WinogradJob<'a, T: Float> {
    kernels: &'static ImageKernels<T>,
    plan: &'a WinogradPlan,
    batch: usize,
    /// `[inputs / DEPTH, POINTS, tiles, DEPTH]`
    inputs: &'a mut [T],
    /// `[POINTS, DEPTH, width]`, of the weights or their gradient.
    weights: &'a mut [T],
    /// `[POINTS, tiles, width]`, of the output or its gradient.
    outputs: &'a mut [T],
    /// One vector of channels, on its way between planes and points.
    cells: &'a mut [T],
}

impl<'a, T: Float> WinogradJob<'a, T> {
    pub(super) fn new(plan: &'a WinogradPlan, batch: usize, scratch: Out<'a, T>) -> Self {
        let [inputs, weights, outputs, cells] = carve(scratch, plan.scratch);
        Self {
            kernels: &T::float_kernels().image,
            plan,
            batch,
            inputs,
            weights,
            outputs,
            cells,
        }
    }

    /// `y[point, tile, output] = Σ x[point, tile, input] · weights[point, input, output]`
    pub(super) fn forward(&mut self, x: &[T], weights: &[T], bias: Option<&[T]>, y: Out<'_, T>) {
        let (kernels, plan) = (self.kernels, self.plan);
        let (conv, steps, zeros) = (plan.conv, plan.steps, [T::ZERO; 4 * MAX_LANES]);
        let [mut tiles, mut channels, mut targets] =
            [DEPTH, 1, 1].map(|step| Offsets::new(PixelLattice::line(step)));
        let mut held = None;
        for block in plan.blocks(self.batch) {
            self.transform_input(x, &block);
            let rows = 0..block.len() * plan.tiles[1];
            for outputs in blocks(conv.outputs, plan.width) {
                let width = outputs.len().next_multiple_of(plan.lanes);
                for (part, inputs) in blocks(conv.inputs, DEPTH).enumerate() {
                    let wanted = Some([inputs.start, outputs.start]);
                    if std::mem::replace(&mut held, wanted) != wanted {
                        self.transform_weights(weights, &inputs, &outputs);
                    }
                    for point in 0..POINTS {
                        let product = TiledProduct {
                            a: &self.inputs[(part * POINTS + point) * steps[0]..],
                            cells: false,
                            rows: tiles.of(rows.clone()),
                            depth: channels.of(0..inputs.len()),
                            b: &self.weights[point * steps[1]..],
                            vectors: width / plan.lanes,
                            targets: targets.of(rows.clone()),
                            base: (part == 0).then_some(&zeros),
                        };
                        (kernels.add_product)(&product, &mut self.outputs[point * steps[2]..]);
                    }
                }
                for band in plan.bands(&block, false) {
                    for (column, vector) in plan.vectors(&outputs) {
                        let bias = bias.map_or(&[][..], |bias| &bias[vector.clone()]);
                        let points = &self.outputs[band.first_tile * width + column..];
                        let grid = band.grid([width, steps[2]]);
                        (kernels.from_points)(
                            FromPoints::Output { bias },
                            grid,
                            points,
                            self.cells,
                        );
                        let to = (Dst::Uninit(&mut *y), band.planes(&vector, conv.outputs));
                        (kernels.spread)((self.cells, plan.lanes), band.pixels.len(), to);
                    }
                }
            }
        }
    }

    /// `dweights[point, input, output] += Σ x[point, tile, input] · dy[point, tile, output]`
    pub(super) fn weight_grad(&mut self, x: &[T], dy: &[T], dweights: &mut [T]) {
        let (kernels, plan) = (self.kernels, self.plan);
        let (conv, steps, zeros) = (plan.conv, plan.steps, [T::ZERO; 4 * MAX_LANES]);
        let [mut tiles, mut channels] =
            [DEPTH, 1].map(|step| Offsets::new(PixelLattice::line(step)));
        for block in plan.blocks(self.batch) {
            self.transform_input(x, &block);
            for outputs in blocks(conv.outputs, plan.width) {
                let width = outputs.len().next_multiple_of(plan.lanes);
                for band in plan.bands(&block, false) {
                    for (column, vector) in plan.vectors(&outputs) {
                        let from = (dy, band.planes(&vector, conv.outputs));
                        (kernels.interleave)(from, band.pixels.len(), (self.cells, plan.lanes));
                        let points = &mut self.outputs[band.first_tile * width + column..];
                        let grid = band.grid([width, steps[2]]);
                        (kernels.to_points)(ToPoints::OutputGrad, grid, self.cells, points);
                    }
                }
                for (part, inputs) in blocks(conv.inputs, DEPTH).enumerate() {
                    let rows = channels.of(0..inputs.len());
                    for point in 0..POINTS {
                        let product = TiledProduct {
                            a: &self.inputs[(part * POINTS + point) * steps[0]..],
                            cells: false,
                            rows,
                            depth: tiles.of(0..block.len() * plan.tiles[1]),
                            b: &self.outputs[point * steps[2]..],
                            vectors: width / plan.lanes,
                            targets: rows,
                            base: Some(&zeros),
                        };
                        (kernels.add_product)(&product, &mut self.weights[point * steps[1]..]);
                    }
                    let (grid, len) = (plan.filters(&inputs, width), inputs.len() * TAPS);
                    for (column, vector) in plan.vectors(&outputs) {
                        let planes = plan.filter_planes(&inputs, &vector);
                        (kernels.interleave)((dweights, planes), len, (self.cells, plan.lanes));
                        let points = &self.weights[column..];
                        (kernels.from_points)(FromPoints::WeightGrad, grid, points, self.cells);
                        let to = (Dst::Init(&mut *dweights), planes);
                        (kernels.spread)((self.cells, plan.lanes), len, to);
                    }
                }
            }
        }
    }

    fn transform_input(&mut self, x: &[T], block: &Range<usize>) {
        let (kernels, plan) = (self.kernels, self.plan);
        for band in plan.bands(block, true) {
            for (channel, vector) in plan.vectors(&(0..plan.conv.inputs)) {
                let from = (x, band.planes(&vector, plan.conv.inputs));
                (kernels.interleave)(from, band.pixels.len(), (self.cells, plan.lanes));
                let part = channel / DEPTH * POINTS * plan.steps[0];
                let points = &mut self.inputs[part + band.first_tile * DEPTH + channel % DEPTH..];
                let grid = band.grid([DEPTH, plan.steps[0]]);
                (kernels.to_points)(ToPoints::Input, grid, self.cells, points);
            }
        }
    }

    fn transform_weights(&mut self, weights: &[T], inputs: &Range<usize>, outputs: &Range<usize>) {
        let (kernels, plan, lanes) = (self.kernels, self.plan, self.plan.lanes);
        let grid = plan.filters(inputs, outputs.len().next_multiple_of(lanes));
        for (column, vector) in plan.vectors(outputs) {
            if plan.mirrored {
                // The inputs here are the outputs of `weights`.
                for (input, cells) in inputs.clone().zip(self.cells.chunks_mut(TAPS * lanes)) {
                    let planes = Planes {
                        first: (input * plan.conv.outputs + vector.start) * TAPS,
                        pitch: TAPS,
                        count: vector.len(),
                    };
                    (kernels.interleave)((weights, planes), TAPS, (cells, lanes));
                }
            } else {
                let from = (weights, plan.filter_planes(inputs, &vector));
                (kernels.interleave)(from, inputs.len() * TAPS, (self.cells, lanes));
            }
            let kind = ToPoints::Weights {
                turned: plan.mirrored,
            };
            (kernels.to_points)(kind, grid, self.cells, &mut self.weights[column..]);
        }
    }
}
