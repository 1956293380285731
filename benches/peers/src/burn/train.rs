//! Training steps in burn.

use burn::module::Module;
use burn::nn::loss::{CrossEntropyLossConfig, MseLoss, Reduction};
use burn::optim::{AdamConfig, GradientsParams};
use burn::tensor::{Int, Tensor};

use crate::heap;
use crate::job::{Block, Job, Outcome, time};
use crate::models::{Cnn, Dense, Lstm, Transformer};
use crate::tensors::Tensors;

/// Takes one step, and gives its loss.
struct Trainer(Box<dyn FnMut() -> f32>);

impl Trainer {
    /// Adam steps on `batches` in turn.
    fn new<M: Module + 'static, X: Clone + 'static, Y: Clone + 'static>(
        model: M,
        batches: impl Iterator<Item = (X, Y)>,
        mut loss: impl FnMut(&M, X, Y) -> Tensor<1> + 'static,
    ) -> Self {
        let mut turns = batches.collect::<Vec<_>>().into_iter().cycle();
        let (mut held, mut adam) = (Some(model), AdamConfig::new().with_epsilon(1e-8).init());
        Self(Box::new(move || {
            // It is moved, not cloned, so that burn can update the weights in place.
            let model = held.take().expect("the last step put it back");
            let (x, y) = turns.next().expect("the file has batches");
            let loss = loss(&model, x, y);
            let grads = GradientsParams::from_grads(loss.backward(), &model);
            let value = loss.into_scalar();
            held = Some(adam.step(1e-3, model, grads));
            value
        }))
    }
}

/// Each index of the first axis, in memory of its own.
macro_rules! batches {
    ($all:expr) => {
        $all.iter_dim(0).map(|batch| own(batch.squeeze_dim(0)))
    };
}

fn own<const D: usize, K: burn::tensor::kind::Basic>(view: Tensor<D, K>) -> Tensor<D, K> {
    Tensor::from_data(view.to_data(), &view.device())
}

/// The ids that a model sees in each window, and those that follow them.
fn windows(file: &mut Tensors) -> impl Iterator<Item = (Tensor<2, Int>, Tensor<1, Int>)> + use<> {
    batches!(file.integers::<3>("windows")).map(|window: Tensor<2, Int>| {
        let positions = window.dims()[1] - 1;
        let [seen, next] = [0, 1].map(|start| own(window.clone().narrow(1, start, positions)));
        (seen, next.flatten(0, 1))
    })
}

pub fn train(model: &str, file: &str) -> Outcome<Box<dyn Job>> {
    let file = &mut Tensors::read(file)?;
    let entropy = CrossEntropyLossConfig::new().init(&file.device);
    Ok(Box::new(match model {
        "regression" => Trainer::new(
            Dense::new(file, &[0]),
            batches!(file.floats::<3>("inputs")).zip(batches!(file.floats::<3>("targets"))),
            |net, x, y| MseLoss::new().forward(net.forward(x), y, Reduction::Mean),
        ),
        "mlp" => Trainer::new(
            Dense::new(file, &[0, 2, 4]),
            batches!(file.floats::<3>("inputs")).zip(batches!(file.integers::<2>("targets"))),
            move |net, x, y| entropy.forward(net.forward(x), y),
        ),
        "cnn" => Trainer::new(
            Cnn::new(file),
            batches!(file.floats::<5>("inputs")).zip(batches!(file.integers::<2>("targets"))),
            move |net, x, y| entropy.forward(net.forward(x), y),
        ),
        "lstm" => {
            let mut state = None;
            Trainer::new(Lstm::new(file), windows(file), move |net, x, y| {
                entropy.forward(net.forward(x, &mut state), y)
            })
        }
        "transformer" => Trainer::new(Transformer::new(file), windows(file), move |net, x, y| {
            entropy.forward(net.forward(x), y)
        }),
        _ => return Err(format!("unknown model {model:?}").into()),
    }))
}

impl Job for Trainer {
    fn run(&mut self, steps: u64) -> Outcome<Block> {
        let mut loss = 0.0;
        let time = time(steps, || {
            loss = self.0();
            Outcome::Ok(())
        })?;
        Ok((time, loss.into()))
    }

    /// The peak of the heap.
    fn memory(&mut self) -> Outcome<Vec<usize>> {
        Ok(vec![heap::peak_of(&mut self.0).1])
    }
}
