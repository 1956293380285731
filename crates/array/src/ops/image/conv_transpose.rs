//! The transposed convolution. It is the gradient of a convolution's input, and that convolution
//! is its own input's gradient.

use ndspace_arena::Result;
use ndspace_ops::{Binary, Float};

use super::{
    ConvOptions, Pair, conv2d, conv2d_input_grad, conv2d_weight_grad, images, require_positive,
};
use crate::{Array, bail, context::OpContext, ops::elementwise::binary};

const OP: &str = "conv_transpose2d";

/// The settings of a transposed convolution.
#[derive(Clone, Copy, Debug)]
pub struct TransposedConv {
    options: ConvOptions,
    output_padding: [usize; 2],
}

impl TransposedConv {
    /// The settings, if they are possible.
    pub fn new(options: ConvOptions, output_padding: impl Pair) -> Result<Self> {
        let (
            ConvOptions {
                stride, dilation, ..
            },
            output_padding,
        ) = (options, output_padding.both());
        require_positive(OP, "stride", stride)?;
        require_positive(OP, "dilation", dilation)?;
        if (0..2).any(|axis| output_padding[axis] >= stride[axis].max(dilation[axis])) {
            bail!(
                Argument,
                "{OP}: the output padding {output_padding:?} must be less than the stride {stride:?} or the dilation {dilation:?}"
            );
        }
        Ok(Self {
            options,
            output_padding,
        })
    }

    /// The shape of the weight from `inputs` to `outputs` channels.
    pub fn weight_shape(
        self,
        inputs: usize,
        outputs: usize,
        kernel: impl Pair,
    ) -> Result<[usize; 4]> {
        let (kernel, groups) = (kernel.both(), self.options.groups);
        require_positive(OP, "kernel", kernel)?;
        if groups == 0 || !inputs.is_multiple_of(groups) || !outputs.is_multiple_of(groups) {
            bail!(
                Argument,
                "{OP}: {inputs} input and {outputs} output channels do not split into {groups} groups; \
                 the groups must divide both"
            );
        }
        Ok([inputs, outputs / groups, kernel[0], kernel[1]])
    }

    /// The result, plus one `bias` per output channel.
    #[track_caller]
    pub fn forward<'s, T: Float>(
        self,
        x: &Array<'s, T>,
        weight: &Array<'s, T>,
        bias: Option<&Array<'s, T>>,
    ) -> Result<Array<'s, T>> {
        let context = OpContext::of(OP, x).and(weight)?;
        let shape = self.output_shape(x.shape(), weight.shape())?;
        if let Some(bias) = bias {
            context.admit(bias)?;
            if bias.shape() != [shape[1]] {
                bail!(
                    Shape,
                    "{OP}: the bias has shape {:?}, but the weight has {} outputs",
                    bias.shape(),
                    shape[1]
                );
            }
        }
        let y = conv2d_input_grad(&shape, weight, &self.extended(x)?, self.options)?;
        match bias {
            Some(bias) => binary(Binary::Add, y, &bias.insert_axis(1)?.insert_axis(2)?),
            None => Ok(y),
        }
    }

    /// The gradient of the input, which had shape `x`.
    #[track_caller]
    pub fn input_grad<'s, T: Float>(
        self,
        x: &[usize],
        weight: &Array<'s, T>,
        dy: &Array<'s, T>,
    ) -> Result<Array<'s, T>> {
        conv2d(dy, weight, None, self.options)?
            .slice(2, ..x[2])?
            .slice(3, ..x[3])
    }

    /// The gradient of the weight, which had shape `weight`.
    #[track_caller]
    pub fn weight_grad<'s, T: Float>(
        self,
        x: &Array<'s, T>,
        weight: &[usize],
        dy: &Array<'s, T>,
    ) -> Result<Array<'s, T>> {
        conv2d_weight_grad(dy, weight, &self.extended(x)?, self.options)
    }

    fn output_shape(self, x: &[usize], weight: &[usize]) -> Result<[usize; 4]> {
        let [batch, channels, height, width] = images(OP, x)?;
        let (outputs, kernel) = match *weight {
            [inputs, outputs, down, across] if inputs == channels => {
                (outputs.saturating_mul(self.options.groups), [down, across])
            }
            _ => bail!(
                Shape,
                "{OP}: the weight has shape {weight:?}, but the input of shape {x:?} needs \
                 [{channels}, outputs / groups, height, width]"
            ),
        };
        self.weight_shape(channels, outputs, kernel)?;
        let ConvOptions {
            stride,
            padding,
            dilation,
            ..
        } = self.options;
        let side = |axis: usize, len: usize| {
            let padded = ((len - 1).checked_mul(stride[axis])?)
                .checked_add((kernel[axis] - 1).checked_mul(dilation[axis])?)?
                .checked_add(self.output_padding[axis] + 1)
                .filter(|&padded| padded <= i32::MAX as usize)?;
            (padded.checked_sub(padding[axis].checked_mul(2)?)).filter(|&side| side > 0)
        };
        match (side(0, height), side(1, width)) {
            (Some(height), Some(width)) => Ok([batch, outputs, height, width]),
            _ => bail!(
                Shape,
                "{OP}: images of {:?} with a kernel of {kernel:?}, stride {stride:?}, dilation {dilation:?} and \
                 padding {padding:?} do not give 1 to {} pixels a side; the padding is cut off the result",
                [height, width],
                i32::MAX
            ),
        }
    }

    /// `x` as the convolution of the result would have it: each whole stride of output padding
    /// makes room for one more row or column, which is zero.
    #[track_caller]
    fn extended<'s, T: Float>(self, x: &Array<'s, T>) -> Result<Array<'s, T>> {
        let [down, across] =
            [0, 1].map(|axis| self.output_padding[axis] / self.options.stride[axis]);
        if [down, across] == [0; 2] {
            return Ok(x.clone());
        }
        let [batch, channels, height, width] = images(OP, x.shape())?;
        let mut extended = x.new_zeros([batch, channels, height + down, width + across])?;
        extended
            .slice_mut(2, ..height)?
            .slice(3, ..width)?
            .assign(x)?;
        Ok(extended)
    }
}
