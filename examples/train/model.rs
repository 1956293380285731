//! The network that the flags ask for.

use ndspace::{files::Split, prelude::*};

use super::flags::{Flags, Model};

/// The output channels of the CNN's blocks. Each block halves both sides of the image.
const CHANNELS: [usize; 2] = [16, 32];
const SHRINK: usize = 1 << CHANNELS.len();

/// The model. For a CNN, it also turns the rows of `data` back into images.
pub fn build(flags: &Flags, data: &mut Split, init: &mut Init) -> Result<Sequential> {
    let (mut model, mut width) = match flags.model {
        Model::Mlp => (Sequential::new(), data.features()),
        Model::Cnn => convolutions(data, init)?,
    };
    for &next in flags.hidden() {
        model = model.then(Linear::new(width, next, init)?).then(Relu);
        width = next;
    }
    Ok(model.then(Linear::new(width, data.classes.len(), init)?))
}

/// The layers from an image to a row, and the length of that row.
fn convolutions(data: &mut Split, init: &mut Init) -> Result<(Sequential, usize)> {
    let [height @ (SHRINK..), width @ (SHRINK..)] = data.example_shape[..] else {
        let message = format!(
            "--model cnn needs grey images of at least [{SHRINK}, {SHRINK}], but each example \
             has shape {:?}; use --model mlp",
            data.example_shape
        );
        return Err(Error::new(ErrorKind::Argument, message));
    };
    for (inputs, labels) in [&mut data.train, &mut data.test] {
        *inputs = inputs.reshape([labels.len(), 1, height, width])?;
    }
    let (mut model, mut channels) = (Sequential::new(), 1);
    for next in CHANNELS {
        model = model
            .then(Conv2d::new(
                channels,
                next,
                3,
                ConvOptions::new().padding(1),
                init,
            )?)
            .then(Relu)
            .then(MaxPool2d::new(2));
        channels = next;
    }
    Ok((
        model.then(Flatten),
        channels * (height / SHRINK) * (width / SHRINK),
    ))
}
