//! ResNet-18, with the names that torchvision and timm give its parts.

use ndspace::prelude::*;

/// A convolution that keeps the size of its images, but for the stride.
fn conv([inputs, outputs, kernel, stride]: [usize; 4], init: &mut Init) -> Result<Conv2d> {
    let options = ConvOptions::new().stride(stride).padding(kernel / 2);
    Ok(Conv2d::new(inputs, outputs, kernel, options, init)?.without_bias())
}

struct BasicBlock {
    conv1: Conv2d,
    bn1: BatchNorm,
    conv2: Conv2d,
    bn2: BatchNorm,
    /// It is empty where the block keeps its input's shape.
    downsample: Sequential,
}
module!(BasicBlock {
    conv1,
    bn1,
    conv2,
    bn2,
    downsample
});

impl BasicBlock {
    fn new(inputs: usize, outputs: usize, init: &mut Init) -> Result<Self> {
        let stride = outputs / inputs;
        Ok(Self {
            conv1: conv([inputs, outputs, 3, stride], init)?,
            bn1: BatchNorm::new(outputs, init)?,
            conv2: conv([outputs, outputs, 3, 1], init)?,
            bn2: BatchNorm::new(outputs, init)?,
            downsample: match stride {
                1 => Sequential::new(),
                _ => Sequential::new()
                    .then(conv([inputs, outputs, 1, stride], init)?)
                    .then(BatchNorm::new(outputs, init)?),
            },
        })
    }
}

impl Layer for BasicBlock {
    fn forward<'s>(&'s self, x: &Var<'s>) -> Result<Var<'s>> {
        let hidden = self.conv1.forward(x)?.through(&self.bn1)?.into_relu()?;
        let branch = hidden.through(&self.conv2)?.through(&self.bn2)?;
        (branch + self.downsample.forward(x)?).into_relu()
    }
}

/// From images of `[3, height, width]` to the logits of 1,000 classes.
pub struct ResNet18 {
    conv1: Conv2d,
    bn1: BatchNorm,
    layer1: Sequential,
    layer2: Sequential,
    layer3: Sequential,
    layer4: Sequential,
    fc: Linear,
}
module!(ResNet18 {
    conv1,
    bn1,
    layer1,
    layer2,
    layer3,
    layer4,
    fc
});

impl ResNet18 {
    pub fn new(init: &mut Init) -> Result<Self> {
        let stage = |inputs, outputs, init: &mut Init| {
            let first = Sequential::new().then(BasicBlock::new(inputs, outputs, init)?);
            Result::<_>::Ok(first.then(BasicBlock::new(outputs, outputs, init)?))
        };
        Ok(Self {
            conv1: conv([3, 64, 7, 2], init)?,
            bn1: BatchNorm::new(64, init)?,
            layer1: stage(64, 64, init)?,
            layer2: stage(64, 128, init)?,
            layer3: stage(128, 256, init)?,
            layer4: stage(256, 512, init)?,
            fc: Linear::new(512, 1000, init)?,
        })
    }
}

impl Layer for ResNet18 {
    fn forward<'s>(&'s self, images: &Var<'s>) -> Result<Var<'s>> {
        let stem = self.conv1.forward(images)?.through(&self.bn1)?;
        let pool = PoolOptions::new(3).stride(2).padding(1);
        let mut x = stem.into_relu()?.then(|x| x.max_pool2d(pool))?;
        for stage in [&self.layer1, &self.layer2, &self.layer3, &self.layer4] {
            x = x.through(stage)?;
        }
        let whole = PoolOptions::new([x.shape()[2], x.shape()[3]]);
        x.then(|x| x.avg_pool2d(whole))?
            .through(&Flatten)?
            .through(&self.fc)
    }
}
