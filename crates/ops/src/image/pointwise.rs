//! 1×1 convolution as one matrix product for each image, which copies neither image nor weights.

use std::mem::MaybeUninit;

use super::{ConvPass, Convolution, Out, count};
use crate::operand::assume_init;
use crate::{Dst, Epilogue, Float, Matrix, matmul, matmul_scratch};

/// Smaller planes leave lanes empty, and are better off sharing a product with other images.
const LEAST_PIXELS: usize = 48;

pub(super) struct PointwisePlan {
    inputs: usize,
    outputs: usize,
    pixels: usize,
    pass: ConvPass,
}

impl PointwisePlan {
    /// A plan, if this method suits.
    pub(super) fn new(conv: &Convolution, pass: ConvPass) -> Option<Self> {
        let (window, pixels) = (conv.window, count(&conv.window.input));
        let suits = (window.kernel, window.stride, window.padding) == ([1; 2], [1; 2], [0; 2])
            && conv.groups == 1
            && conv.inputs.min(conv.outputs) > 0
            && pixels >= LEAST_PIXELS;
        suits.then_some(Self {
            inputs: conv.inputs,
            outputs: conv.outputs,
            pixels,
            pass,
        })
    }

    /// The factors of one image's product, from the pass's operands.
    fn factors<'a, T>(&self, [a, b]: [&'a [T]; 2]) -> [Matrix<'a, T>; 2] {
        let (inputs, outputs, pixels) = (self.inputs, self.outputs, self.pixels);
        let matrix =
            |data, [rows, cols]: [usize; 2], [row_stride, col_stride]: [usize; 2]| Matrix {
                data,
                rows,
                cols,
                row_stride,
                col_stride,
            };
        let planes = |data, channels| matrix(data, [channels, pixels], [pixels, 1]);
        match self.pass {
            ConvPass::Forward => [matrix(b, [outputs, inputs], [inputs, 1]), planes(a, inputs)],
            ConvPass::InputGrad => [
                matrix(b, [inputs, outputs], [1, inputs]),
                planes(a, outputs),
            ],
            ConvPass::WeightGrad => [planes(b, outputs), matrix(a, [pixels, inputs], [1, pixels])],
        }
    }

    pub(super) fn scratch<T: Float>(&self) -> usize {
        let [a, b] = self.factors::<T>([&[]; 2]);
        matmul_scratch(&a, &b)
    }

    /// The output or the input's gradient, for `batch` images, which are not none.
    #[allow(unsafe_code)]
    pub(super) fn each_image<T: Float>(
        &self,
        batch: usize,
        [images, weights]: [&[T]; 2],
        bias: Option<&[T]>,
        out: Out<'_, T>,
        scratch: Out<'_, T>,
    ) {
        let outs = out.chunks_mut(out.len() / batch);
        for (image, out) in images.chunks(images.len() / batch).zip(outs) {
            let out = match bias {
                None => Dst::Uninit(out),
                Some(bias) => {
                    for (channel, plane) in out.chunks_mut(self.pixels).enumerate() {
                        plane.fill(MaybeUninit::new(bias[channel]));
                    }
                    // SAFETY: every plane has just been filled.
                    Dst::Init(unsafe { assume_init(out) })
                }
            };
            self.multiply([image, weights], bias.is_some(), out, scratch);
        }
    }

    /// Adds the weights' gradient of each image to `dweights`.
    pub(super) fn weight_grad<T: Float>(
        &self,
        [x, dy]: [&[T]; 2],
        dweights: &mut [T],
        scratch: Out<'_, T>,
    ) {
        let dy = dy.chunks(count(&[self.outputs, self.pixels]));
        for (x, dy) in x.chunks(count(&[self.inputs, self.pixels])).zip(dy) {
            self.multiply([x, dy], true, Dst::Init(dweights), scratch);
        }
    }

    fn multiply<T: Float>(
        &self,
        operands: [&[T]; 2],
        accumulate: bool,
        out: Dst<'_, T>,
        scratch: Out<'_, T>,
    ) {
        let [a, b] = self.factors(operands);
        let epilogue = Epilogue {
            accumulate,
            bias: None,
        };
        matmul(a, b, epilogue, out, scratch);
    }
}
