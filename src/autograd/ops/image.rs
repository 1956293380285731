//! Convolution and pooling.

use ndspace_array::{ConvOptions, PoolOptions, raw};

use super::per_element;
use crate::{
    Array, Float, Result,
    autograd::{Backward, Forward, Op, Var},
};

/// Of an input and a weight, plus a bias if there is a third input.
struct Conv(ConvOptions);

impl<T: Float, const N: usize> Op<N, T> for Conv {
    fn forward<'s>(
        &self,
        inputs: [&Array<'s, T>; N],
        pass: &mut Forward<'s>,
    ) -> Result<Array<'s, T>> {
        let (x, weight, bias) = (inputs[0], inputs[1], inputs.get(2).copied());
        pass.save_for(1, x);
        pass.save_for(0, weight);
        raw::conv2d(x, weight, bias, self.0)
    }

    fn cost(&self, inputs: [&Array<'_, T>; N], result: &Array<'_, T>) -> Option<u64> {
        let weight = inputs[1];
        per_element(result, 2 * weight.len() / weight.shape()[0].max(1))
    }

    fn backward<'s>(&self, mut dy: Array<'s, T>, pass: &mut Backward<'_, 's, T>) -> Result<()> {
        let (x, weight) = (pass.saved_for::<T>(1)?, pass.saved_for::<T>(0)?);
        dy = dy.contiguous()?;
        if N == 3 && pass.needs(2) {
            pass.give(2, raw::sum_per_channel(&dy)?)?;
        }
        if let Some(x) = x {
            pass.give(1, raw::conv2d_weight_grad(&x, pass.shape(1), &dy, self.0)?)?;
        }
        if let Some(weight) = weight {
            pass.give(
                0,
                raw::conv2d_input_grad(pass.shape(0), &weight, &dy, self.0)?,
            )?;
        }
        Ok(())
    }
}

struct MaxPool(PoolOptions);

impl<T: Float> Op<1, T> for MaxPool {
    fn forward<'s>(&self, [x]: [&Array<'s, T>; 1], pass: &mut Forward<'s>) -> Result<Array<'s, T>> {
        let (y, winners) = raw::max_pool2d(x, self.0, pass.is_recording())?;
        if let Some(winners) = &winners {
            pass.save(winners);
        }
        Ok(y)
    }

    fn cost(&self, [x]: [&Array<'_, T>; 1], _: &Array<'_, T>) -> Option<u64> {
        per_element(x, 16)
    }

    fn backward<'s>(&self, dy: Array<'s, T>, pass: &mut Backward<'_, 's, T>) -> Result<()> {
        let winners = pass.saved()?;
        pass.give(
            0,
            raw::max_pool2d_grad(pass.shape(0), &winners, &dy, self.0)?,
        )
    }
}

struct AvgPool(PoolOptions);

impl<T: Float> Op<1, T> for AvgPool {
    fn forward<'s>(&self, [x]: [&Array<'s, T>; 1], _: &mut Forward<'s>) -> Result<Array<'s, T>> {
        raw::avg_pool2d(x, self.0)
    }

    fn cost(&self, [x]: [&Array<'_, T>; 1], _: &Array<'_, T>) -> Option<u64> {
        per_element(x, 8)
    }

    fn backward<'s>(&self, dy: Array<'s, T>, pass: &mut Backward<'_, 's, T>) -> Result<()> {
        pass.give(0, raw::avg_pool2d_grad(pass.shape(0), &dy, self.0)?)
    }
}

impl<T: Float> Var<'_, T> {
    /// The convolution of images, shaped `[batch, inputs, height, width]`, with a `weight` shaped
    /// `[outputs, inputs / groups, height, width]`. As in PyTorch, the kernel is not flipped.
    ///
    /// On the CPU, the shapes and the element type choose how it and each of its gradients are computed.
    /// The batch has no part in the choice, and the scratch stops growing with it after a few images.
    ///
    /// | Convolution | Method | Scratch from the workspace |
    /// |---|---|---|
    /// | 1×1 with no stride, padding or groups, on 48 pixels or more | A matrix product for each image | About 256 KiB at most |
    /// | From 32 channels or more to a few, such as colours, and the input's gradient of the reverse | A matrix product for each band of rows | A band of 512 pixels for each tap, and that of the product |
    /// | 3×3 in `f32` with no stride, dilation or groups, 32 channels or more on both sides, and outputs from about 6×6 to 960 wide | Winograd's F(4×4, 3×3), with a quarter of the multiplications | 1.6 MiB for 64 input channels and 5 MiB for 512; more beyond a width of 224 |
    /// | Depthwise in `f32`, with no stride, on rows of two vectors or more or with few channels; not the weights' gradient | Plane by plane, with pixels in the vector lanes | One plane |
    /// | Any other | Direct sums, with a vector lane for each output channel, or for each group if groups are narrow | About one image and at most one copy of the weights |
    ///
    /// Winograd's error is relative to the largest values in a tile of 4×4 outputs, and a NaN or an
    /// infinity can spread to all of the tiles that read it.
    #[track_caller]
    pub fn conv2d(&self, weight: &Self, bias: Option<&Self>, options: ConvOptions) -> Result<Self> {
        match bias {
            Some(bias) => Conv(options).apply([self, weight, bias]),
            None => Conv(options).apply([self, weight]),
        }
    }

    /// The largest value in each window of images, shaped `[batch, channels, height, width]`.
    /// NaN wins, and the first of equal values gets the gradient.
    ///
    /// It saves one byte for each result, or four if the window has more than 256 cells.
    #[track_caller]
    pub fn max_pool2d(&self, window: impl Into<PoolOptions>) -> Result<Self> {
        MaxPool(window.into()).apply([self])
    }

    /// The mean of each window of images, shaped `[batch, channels, height, width]`.
    #[track_caller]
    pub fn avg_pool2d(&self, window: impl Into<PoolOptions>) -> Result<Self> {
        AvgPool(window.into()).apply([self])
    }

    /// The same values with the axes from `axis` on merged into one.
    #[track_caller]
    pub fn flatten(&self, axis: usize) -> Result<Self> {
        raw::shape_of(self.value()).axis("flatten", axis)?;
        let (kept, merged) = self.shape().split_at(axis);
        self.reshape(raw::Shape::joined(
            "flatten",
            &[kept, &[merged.iter().product()]],
        )?)
    }
}
