//! The steps that are held to budgets. `peers/python/torch_budget.py` has the same.

#[allow(dead_code)]
#[path = "../../examples/char_model/transformer.rs"]
mod transformer;

use ndspace::prelude::*;

use self::transformer::{Size, Transformer};
use crate::resnet::ResNet18;

pub enum Model {
    Transformer(Box<Transformer>, Array<'static, u32>),
    ResNet(Box<ResNet18>, Array<'static>, Array<'static, u32>),
    /// One matrix, by which a state is multiplied 10,000 times.
    Chain(Param),
}

impl Model {
    pub fn new(name: &str) -> Result<Self> {
        let (init, rng) = (&mut Init::new(0, &Device::cpu()), &mut Rng::seed(0));
        Ok(match name {
            "transformer" => {
                let size = Size {
                    alphabet: 96,
                    context: 64,
                    width: 128,
                    heads: 4,
                    blocks: 24,
                    recompute: false,
                };
                let windows = Array::from_fn([16, 65], |_| rng.below(96) as u32)?;
                Self::Transformer(Box::new(Transformer::new(&size, init)?), windows)
            }
            "resnet18" => Self::ResNet(
                Box::new(ResNet18::new(init)?),
                Array::randn([16, 3, 224, 224], rng)?,
                Array::from_fn([16], |_| rng.below(1000) as u32)?,
            ),
            "chain" => Self::Chain(Param::new(reflection(200, rng)?)),
            _ => return Err(Error::other(format!("unknown model {name:?}"))),
        })
    }

    pub fn module(&self) -> &dyn Module {
        match self {
            Self::Transformer(net, _) => &**net,
            Self::ResNet(net, ..) => net,
            Self::Chain(matrix) => matrix,
        }
    }

    pub fn loss<'s>(&'s self, tape: Tape<'s>) -> Result<Var<'s>> {
        match self {
            Self::Transformer(net, windows) => {
                let (ids, next) = (windows.slice(1, ..64)?, windows.slice(1, 1..)?);
                net.forward(tape, &ids)?.cross_entropy(&next)
            }
            Self::ResNet(net, images, labels) => {
                tape.input(images).through(net)?.cross_entropy(labels)
            }
            Self::Chain(matrix) => {
                let matrix = tape.param(matrix);
                let product = (0..10_000).try_fold(matrix.clone(), |x, _| x.matmul(&matrix))?;
                product.sin()?.mean()
            }
        }
    }
}

/// A dense orthogonal matrix, whose powers neither overflow nor vanish.
fn reflection(size: usize, rng: &mut Rng) -> Result<Array<'static>> {
    let normal = Array::<f32>::randn([size, 1], rng)?;
    let identity = Array::from_fn([size, size], |at| f32::from(at / size == at % size))?;
    Ok(identity - normal.matmul(&normal.t())? * (2.0 / normal.square()?.sum()?))
}
