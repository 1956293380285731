//! ResNet-18, as torchvision has it.

use ndspace::prelude::*;

struct BasicBlock {
    branch: Sequential,
    shortcut: Sequential,
}
module!(BasicBlock { branch, shortcut });

impl Layer for BasicBlock {
    fn forward<'s>(&'s self, x: &Var<'s>) -> Result<Var<'s>> {
        (self.branch.forward(x)? + self.shortcut.forward(x)?).into_relu()
    }
}

/// Adds a convolution that keeps the size of its images, but for the stride, and a batch norm.
fn normalised(
    net: Sequential,
    [inputs, outputs, kernel, stride]: [usize; 4],
    init: &mut Init,
) -> Result<Sequential> {
    let options = ConvOptions::new().stride(stride).padding(kernel / 2);
    let conv = Conv2d::new(inputs, outputs, kernel, options, init)?.without_bias();
    Ok(net.then(conv).then(BatchNorm::new(outputs, init)?))
}

/// For images of `[3, 224, 224]`.
pub fn resnet18(init: &mut Init) -> Result<Sequential> {
    let stem = normalised(Sequential::new(), [3, 64, 7, 2], init)?.then(Relu);
    let mut net = stem.then(MaxPool2d::new(PoolOptions::new(3).stride(2).padding(1)));
    let mut inputs = 64;
    for outputs in [64, 64, 128, 128, 256, 256, 512, 512] {
        let stride = outputs / inputs;
        let first = normalised(Sequential::new(), [inputs, outputs, 3, stride], init)?;
        let branch = normalised(first.then(Relu), [outputs, outputs, 3, 1], init)?;
        let shortcut = match stride {
            1 => Sequential::new(),
            _ => normalised(Sequential::new(), [inputs, outputs, 1, stride], init)?,
        };
        (net, inputs) = (net.then(BasicBlock { branch, shortcut }), outputs);
    }
    let features = net.then(AvgPool2d::new(7)).then(Flatten);
    Ok(features.then(Linear::new(512, 1000, init)?))
}
