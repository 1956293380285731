//! The convolution of sequences.

use ndspace_array::{ConvOptions, bail, raw};

use crate::{Error, ErrorKind, Float, Result, autograd::Var};

impl<T: Float> Var<'_, T> {
    /// The convolution of sequences, shaped `[batch, inputs, length]`, with a `weight` shaped
    /// `[outputs, inputs / groups, width]`. Each of the `options` is one number.
    #[track_caller]
    pub fn conv1d(&self, weight: &Self, bias: Option<&Self>, options: ConvOptions) -> Result<Self> {
        let (x, w) = (self.shape(), weight.shape());
        if x.len() != 3 || w.len() != 3 {
            bail!(
                Shape,
                "conv1d: the input has shape {x:?} and the weight {w:?}, not [batch, inputs, length] and \
                 [outputs, inputs / groups, width]"
            );
        }
        let (row, options) = (self.insert_axis(2)?, raw::along_rows(options)?);
        let y = row.conv2d(&weight.insert_axis(2)?, bias, options);
        let y = y.map_err(|error| match error.kind() {
            kind @ (ErrorKind::Shape | ErrorKind::Argument) => Error::new(
                kind,
                format!("conv1d of {x:?} by {w:?}, as images of one row: {error}"),
            ),
            _ => error,
        })?;
        y.reshape([0, 1, 3].map(|axis| y.shape()[axis]))
    }
}
