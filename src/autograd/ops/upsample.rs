//! Ops that enlarge images: the transposed convolution, and nearest-neighbour upsampling.

use ndspace_array::{
    ConvOptions, Pair,
    raw::{self, TransposedConv},
};

use super::per_element;
use crate::{
    Array, Float, Result,
    autograd::{Backward, Forward, Op, Var},
};

/// Of an input and a weight, plus a bias if there is a third input.
struct ConvTranspose(TransposedConv);

impl<T: Float, const N: usize> Op<N, T> for ConvTranspose {
    fn forward<'s>(
        &self,
        inputs: [&Array<'s, T>; N],
        pass: &mut Forward<'s>,
    ) -> Result<Array<'s, T>> {
        let (x, weight, bias) = (inputs[0], inputs[1], inputs.get(2).copied());
        pass.save_for(1, x);
        pass.save_for(0, weight);
        self.0.forward(x, weight, bias)
    }

    fn cost(&self, inputs: [&Array<'_, T>; N], _: &Array<'_, T>) -> Option<u64> {
        let weight = inputs[1];
        per_element(inputs[0], 2 * weight.len() / weight.shape()[0].max(1))
    }

    fn backward<'s>(&self, mut dy: Array<'s, T>, pass: &mut Backward<'_, 's, T>) -> Result<()> {
        let (x, weight) = (pass.saved_for::<T>(1)?, pass.saved_for::<T>(0)?);
        dy = dy.contiguous()?;
        if N == 3 && pass.needs(2) {
            pass.give(2, raw::sum_per_channel(&dy)?)?;
        }
        if let Some(x) = x {
            pass.give(1, self.0.weight_grad(&x, pass.shape(1), &dy)?)?;
        }
        if let Some(weight) = weight {
            pass.give(0, self.0.input_grad(pass.shape(0), &weight, &dy)?)?;
        }
        Ok(())
    }
}

struct Nearest([usize; 2]);

impl<T: Float> Op<1, T> for Nearest {
    fn forward<'s>(&self, [x]: [&Array<'s, T>; 1], _: &mut Forward<'s>) -> Result<Array<'s, T>> {
        raw::upsample_nearest2d(x, self.0)
    }

    fn cost(&self, _: [&Array<'_, T>; 1], _: &Array<'_, T>) -> Option<u64> {
        Some(0)
    }

    fn backward<'s>(&self, dy: Array<'s, T>, pass: &mut Backward<'_, 's, T>) -> Result<()> {
        pass.give(0, raw::upsample_nearest2d_grad(&dy, self.0)?)
    }
}

impl<T: Float> Var<'_, T> {
    /// The transposed convolution of images, shaped `[batch, inputs, height, width]`, with a `weight`
    /// shaped `[inputs, outputs / groups, height, width]`.
    ///
    /// It undoes the change of size of a [`conv2d`](Self::conv2d) with the same `options`: a side of `n`
    /// becomes `(n - 1) stride - 2 padding + (kernel - 1) dilation + 1 + output_padding`.
    #[doc(alias = "deconv")]
    #[track_caller]
    pub fn conv_transpose2d(
        &self,
        weight: &Self,
        bias: Option<&Self>,
        options: ConvOptions,
        output_padding: impl Pair,
    ) -> Result<Self> {
        let op = ConvTranspose(TransposedConv::new(options, output_padding)?);
        match bias {
            Some(bias) => op.apply([self, weight, bias]),
            None => op.apply([self, weight]),
        }
    }

    /// Repeats each pixel of images, shaped `[batch, channels, height, width]`, `factor` times down
    /// and across.
    #[doc(alias = "interpolate")]
    #[track_caller]
    pub fn upsample_nearest2d(&self, factor: impl Pair) -> Result<Self> {
        Nearest(raw::sides(factor)).apply([self])
    }
}
