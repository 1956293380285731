use ndspace::prelude::*;

use crate::assert_steady;

pub fn cnn() -> Result<()> {
    let (init, rng) = (&mut Init::new(0, &Device::cpu()), &mut Rng::seed(0));
    let mut model = Sequential::new()
        .then(Conv2d::new(3, 8, 3, ConvOptions::new().padding(1), init)?)
        .then(BatchNorm::new(8, init)?)
        .then(Relu)
        .then(MaxPool2d::new(2))
        .then(Conv2d::new(8, 8, 2, ConvOptions::new().groups(8), init)?)
        .then(AvgPool2d::new(2))
        .then(Flatten)
        .then(BatchNorm::new(32, init)?)
        .then(Linear::new(32, 3, init)?);
    let (mut grads, mut adam) = (Grads::new(&model)?, Adam::new(&model, 1e-3)?);
    let images = Array::rand([4, 10, 10, 3], rng)?.permute([0, 3, 1, 2])?;
    let labels = Array::from_slice([4], &[0, 1, 2, 0])?;
    let workspace = Workspace::new(&Config::learning())?;
    assert_steady(|| {
        workspace.scoped(|scope| {
            model.forward(&Tape::eval(scope).input(&images))?;
            let scores = model.forward(&Tape::train(scope).input(&images))?;
            scores.cross_entropy(&labels)?.backward(&mut grads)
        })?;
        adam.step(&mut model, &mut grads)
    })
}
