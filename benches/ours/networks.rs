//! The feed-forward models that the benchmarks time. `peers/python/torch_models.py` has the same.

use ndspace::prelude::*;

/// Adds linear layers of these sizes, with a ReLU between each two.
pub fn dense(mut net: Sequential, sizes: &[usize], init: &mut Init) -> Result<Sequential> {
    for (n, pair) in sizes.windows(2).enumerate() {
        net = if n > 0 { net.then(Relu) } else { net };
        net = net.then(Linear::new(pair[0], pair[1], init)?);
    }
    Ok(net)
}

/// For rows of 784 pixels.
pub fn mlp(init: &mut Init) -> Result<Sequential> {
    dense(Sequential::new(), &[784, 256, 128, 10], init)
}

/// For images of `[1, 28, 28]`.
pub fn cnn(init: &mut Init) -> Result<Sequential> {
    convolutional(&[1, 16, 32], 28, init)
}

/// For square images. A convolution between each two numbers of channels halves their side.
pub fn convolutional(channels: &[usize], side: usize, init: &mut Init) -> Result<Sequential> {
    let mut net = Sequential::new();
    for pair in channels.windows(2) {
        let conv = Conv2d::new(pair[0], pair[1], 3, ConvOptions::new().padding(1), init)?;
        net = net.then(conv).then(MaxPool2d::new(2)).then(Relu);
    }
    let last = channels.len() - 1;
    let features = channels[last] * (side >> last).pow(2);
    dense(net.then(Flatten), &[features, 128, 10], init)
}
