//! A convolution of sequences, as one of images with a single row.

use ndspace_arena::Result;

use super::ConvOptions;
use crate::bail;

/// The settings of a `conv1d` as those of a convolution along the rows of images.
pub fn along_rows(options: ConvOptions) -> Result<ConvOptions> {
    let ConvOptions {
        stride,
        padding,
        dilation,
        ..
    } = options;
    for (setting, pair) in [
        ("stride", stride),
        ("padding", padding),
        ("dilation", dilation),
    ] {
        if pair[0] != pair[1] {
            bail!(
                Argument,
                "conv1d: the {setting} is {pair:?}, but a sequence has one axis; give one number"
            );
        }
    }
    Ok((options.stride([1, stride[1]]))
        .padding([0, padding[1]])
        .dilation([1, dilation[1]]))
}
