//! How one pass of a convolution divides its work, from the shapes alone.

use std::ops::Range;

use super::lanes::Planes;
use super::product::{BLOCK, PixelLattice};
use super::{ConvPass, Convolution, ImageKernels, Window, count};
use crate::Float;
use crate::simd::LINE_BYTES;

/// Small images share a product until their copies take this much.
const STAGE_BYTES: usize = 128 << 10;
/// Larger weights would leave the cache between being packed and being read.
const PACKED_BYTES: usize = 1 << 20;

/// Consecutive ranges of `size` that cover `0..len`.
pub(super) fn blocks(len: usize, size: usize) -> impl Iterator<Item = Range<usize>> + Clone {
    // Without a division, which would take longer than a short block does.
    let mut start = 0;
    std::iter::from_fn(move || {
        let block = start..start + size.min(len - start);
        start = block.end;
        (!block.is_empty()).then_some(block)
    })
}

/// The layout of a copy of one group's channels, inside their padding.
#[derive(Clone, Copy)]
pub(super) struct PaddedLayout {
    size: [usize; 2],
    padding: [usize; 2],
    channels: usize,
    /// The distances between images, channels, rows and pixels.
    pub steps: [usize; 4],
}

impl PaddedLayout {
    pub(super) fn new<T>(
        size: [usize; 2],
        padding: [usize; 2],
        channels: usize,
        cell: usize,
    ) -> Self {
        let [height, width] = [0, 1].map(|axis| size[axis] + 2 * padding[axis]);
        let (mut plane, line) = (count(&[height, width, cell]), LINE_BYTES / size_of::<T>());
        // Planes that lie a power of two apart would evict each other.
        if channels > 1 && plane.is_multiple_of(8 * line) {
            plane += line;
        }
        Self {
            size,
            padding,
            channels,
            steps: [
                count(&[channels, plane]),
                plane,
                count(&[width, cell]),
                cell,
            ],
        }
    }

    /// The image's contiguous runs: where each starts in a plane and in the copy, and its length.
    #[inline(always)]
    pub(super) fn runs(&self) -> impl Iterator<Item = [usize; 3]> + use<> {
        let ([height, width], [.., row, cell]) = (self.size, self.steps);
        let (runs, len) = match self.padding[1] {
            0 => (1, height * width),
            _ => (height, width),
        };
        let corner = self.padding[0] * row + self.padding[1] * cell;
        (0..runs).map(move |run| [run * len, corner + run * row, len])
    }

    /// The first pixel of each of `places`, image by image.
    pub(super) fn windows(&self, places: [usize; 2], stride: [usize; 2]) -> PixelLattice {
        self.lattice(self.steps[0], places, stride)
    }

    /// The pixels of a window, channel by channel.
    pub(super) fn taps(&self, kernel: [usize; 2], dilation: [usize; 2]) -> PixelLattice {
        self.lattice(self.steps[1], kernel, dilation)
    }

    fn lattice(&self, outer: usize, inner: [usize; 2], [down, across]: [usize; 2]) -> PixelLattice {
        let [.., row, cell] = self.steps;
        PixelLattice {
            inner,
            steps: [outer, count(&[down, row]), count(&[across, cell])],
        }
    }
}

/// The convolution whose forward pass, with the kernel turned round, is the input's gradient of
/// `conv`. It keeps the sums over all taps in registers. There is none for a stride, for windows of
/// padding alone, or if its own padding would be most of the work.
fn mirror(conv: &Convolution) -> Option<Convolution> {
    let (window, places) = (conv.window, conv.window.places());
    let padding = |axis: usize| {
        let reach = (window.kernel[axis] - 1) * window.dilation[axis];
        let padding = reach.checked_sub(window.padding[axis])?;
        (window.stride[axis] == 1 && padding <= places[axis] / 2).then_some(padding)
    };
    Some(Convolution {
        inputs: conv.outputs,
        outputs: conv.inputs,
        window: Window {
            input: places,
            padding: [padding(0)?, padding(1)?],
            ..window
        },
        ..*conv
    })
}

pub(super) struct ConvPlan {
    pub conv: Convolution,
    /// The lanes in a vector, and the vectors across a tile.
    pub lanes: usize,
    tile_vectors: usize,
    /// Whether `conv` is the [`mirror`] of the one that was asked for.
    pub mirrored: bool,
    /// Whether the weights are packed a block at a time, just before each product.
    pub streamed: bool,
    pub places: [usize; 2],
    /// Whether lanes hold groups, since each has too few channels to fill them.
    pub across_groups: bool,
    /// The channels in a group of the side whose channels the lanes hold.
    channels: usize,
    /// How many vectors those take.
    pub vectors: usize,
    /// The rows of the weights when those channels are their columns.
    pub weight_rows: usize,
    /// How many images are staged together.
    pub images: usize,
    /// The copy of the other side: the input, or for its gradient, the output's gradient.
    pub stage: PaddedLayout,
    /// The input, in rows of a product's output.
    pub canvas: PaddedLayout,
    /// The lengths of the stage, the weights and the sums in the scratch.
    pub scratch: [usize; 3],
}

impl ConvPlan {
    pub(super) fn new<T: Float>(conv: &Convolution, pass: ConvPass) -> Self {
        let mirror = mirror(conv).filter(|_| pass == ConvPass::InputGrad);
        let (conv, mirrored) = (mirror.as_ref().unwrap_or(conv), mirror.is_some());
        let ImageKernels {
            lanes,
            tile_vectors,
            ..
        } = T::float_kernels().image;
        let (window, backwards) = (conv.window, pass == ConvPass::InputGrad && !mirrored);
        let places = window.places();
        let (channels, staged, size, padding) = if backwards {
            (conv.inputs, conv.outputs, places, [0; 2])
        } else {
            (conv.outputs, conv.inputs, window.input, window.padding)
        };
        let across_groups = conv.groups.min(lanes) > channels;
        let (vectors, cell) = if across_groups {
            (channels, lanes)
        } else {
            (channels.div_ceil(lanes), 1)
        };
        let stage = PaddedLayout::new::<T>(size, padding, staged, cell);
        let canvas = PaddedLayout::new::<T>(window.input, window.padding, 1, 1);
        let width = vectors.min(tile_vectors) * lanes;
        let canvas_len = count(&[canvas.steps[0], width, backwards.into()]);

        let bytes = count(&[stage.steps[0].max(canvas_len).max(1), size_of::<T>()]);
        let weight_rows = count(&[staged, count(&window.kernel)]);
        let packed = count(&[weight_rows, vectors, lanes]);
        let packed_bytes = count(&[packed, size_of::<T>()]);
        let streamed = pass == ConvPass::Forward && packed_bytes > PACKED_BYTES;
        // Each stage reads all the weights, so large weights repay a larger one.
        let images = (BLOCK / count(&places)).min(STAGE_BYTES.max(packed_bytes / 4) / bytes);
        let images = images.min(conv.batch).max(1);
        let sums = if backwards {
            count(&[images, canvas_len])
        } else {
            count(&[images, count(&places)]).min(BLOCK) * width
        };
        Self {
            conv: *conv,
            lanes,
            tile_vectors,
            mirrored,
            streamed,
            places,
            across_groups,
            channels,
            vectors,
            weight_rows,
            images,
            stage,
            canvas,
            scratch: [
                count(&[images, stage.steps[0]]),
                if streamed { BLOCK * width } else { packed },
                sums,
            ],
        }
    }

    /// The groups that are computed together.
    pub(super) fn groups(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        blocks(self.conv.groups, self.stage.steps[3])
    }

    /// The runs of vectors that one product computes.
    pub(super) fn panels(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        blocks(self.vectors, self.tile_vectors)
    }

    /// Where a panel of the weights starts.
    pub(super) fn panel_start(&self, panel: &Range<usize>) -> usize {
        panel.start * self.lanes * self.weight_rows
    }

    /// The planes in the lanes of `vector`, where groups and channels lie these distances apart.
    pub(super) fn planes_by(
        &self,
        groups: &Range<usize>,
        vector: usize,
        [group, channel]: [usize; 2],
    ) -> Planes {
        let (first, pitch, count) = if self.across_groups {
            (vector, group, groups.len())
        } else {
            let first = vector * self.lanes;
            (first, channel, self.lanes.min(self.channels - first))
        };
        Planes {
            first: groups.start * group + first * channel,
            pitch,
            count,
        }
    }

    /// The planes in the lanes of `vector`, in an array of `[images, all channels, plane]`.
    pub(super) fn planes(
        &self,
        image: usize,
        groups: &Range<usize>,
        vector: usize,
        plane: usize,
    ) -> Planes {
        let group = self.channels * plane;
        self.planes_by(groups, vector, [group, plane])
            .skip(image * self.conv.groups * group)
    }

    /// Copies `groups` of `images` to the stage, and leaves its padding alone.
    pub(super) fn fill_stage<T>(
        &self,
        kernels: &ImageKernels<T>,
        from: &[T],
        images: &Range<usize>,
        groups: &Range<usize>,
        to: &mut [T],
    ) {
        let stage = &self.stage;
        let plane = count(&stage.size);
        for (slot, image) in images.clone().enumerate() {
            let first = (image * self.conv.groups + groups.start) * stage.channels;
            for channel in 0..stage.channels {
                let to = &mut to[slot * stage.steps[0] + channel * stage.steps[1]..];
                let planes = Planes {
                    first: (first + channel) * plane,
                    pitch: stage.channels * plane,
                    count: groups.len(),
                };
                if self.across_groups {
                    (kernels.interleave_rows)((from, planes), stage, to);
                } else {
                    (kernels.copy_rows)(&from[planes.first..][..plane], stage, to);
                }
            }
        }
    }
}
