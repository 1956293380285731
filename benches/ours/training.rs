//! Whole training steps. `peers/python/torch_models.py` has the same models.

#[allow(dead_code)]
#[path = "../../examples/char_model/lstm.rs"]
mod lstm;
#[path = "../../examples/char_model/transformer.rs"]
pub mod transformer;

use ndspace::prelude::*;

use super::networks::{cnn, dense, mlp};
use crate::job::{Block, Job, Outcome, time};

const BATCHES: usize = 16;
const ALPHABET: usize = 96;
const CONTEXT: usize = 64;
const WIDTH: usize = 128;
const TEXT_ROWS: usize = 16;

/// A model with all its batches, which lie along the first axis.
pub enum Problem {
    Regression(Sequential, Array<'static>, Array<'static>),
    Classifier(Sequential, Array<'static>, Array<'static, u32>),
    Lstm(lstm::Lstm, Array<'static, u32>, Box<lstm::Memory>),
    Transformer(transformer::Transformer, Array<'static, u32>),
}

impl Problem {
    /// The model of this name, with random weights and batches.
    pub fn new(name: &str) -> Outcome<Self> {
        let (init, rng) = (&mut Init::new(0, &Device::cpu()), &mut Rng::seed(0));
        let labels = Array::from_fn([BATCHES, 64], |_| rng.below(10) as u32)?;
        let shape = [BATCHES, TEXT_ROWS, CONTEXT + 1];
        let windows = Array::from_fn(shape, |_| rng.below(ALPHABET) as u32)?;
        Ok(match name {
            "regression" => Self::Regression(
                dense(Sequential::new(), &[10, 1], init)?,
                Array::rand([BATCHES, 32, 10], rng)?,
                Array::rand([BATCHES, 32, 1], rng)?,
            ),
            "mlp" => Self::Classifier(mlp(init)?, Array::randn([BATCHES, 64, 784], rng)?, labels),
            "cnn" => Self::Classifier(
                cnn(init)?,
                Array::randn([BATCHES, 64, 1, 28, 28], rng)?,
                labels,
            ),
            "lstm" => {
                let lstm = lstm::Lstm::new(ALPHABET, WIDTH, init)?;
                let memory = Box::new(lstm.blank_memory(TEXT_ROWS)?);
                Self::Lstm(lstm, windows, memory)
            }
            "transformer" | "deep" | "deep-recomputed" => {
                let size = transformer::Size {
                    alphabet: ALPHABET,
                    context: CONTEXT,
                    width: WIDTH,
                    heads: 4,
                    blocks: if name == "transformer" { 2 } else { 24 },
                    recompute: name == "deep-recomputed",
                };
                Self::Transformer(transformer::Transformer::new(&size, init)?, windows)
            }
            _ => return Err(format!("unknown model {name:?}").into()),
        })
    }

    pub fn module(&mut self) -> &mut dyn Module {
        match self {
            Self::Regression(net, ..) | Self::Classifier(net, ..) => net,
            Self::Lstm(net, ..) => net,
            Self::Transformer(net, _) => net,
        }
    }

    /// Adds one batch's gradients to `grads`, and gives its loss if it is to be `read`, for which
    /// a GPU must catch up.
    fn learn(&mut self, batch: usize, read: bool, scope: &Scope, grads: &mut Grads) -> Result<f32> {
        let tape = Tape::train(scope);
        let shifted = |windows: &Array<'static, u32>| {
            let window = windows.index(0, batch)?;
            let context = window.shape()[1] - 1;
            Result::<_>::Ok((window.slice(1, ..context)?, window.slice(1, 1..)?))
        };
        let loss = match self {
            Self::Regression(net, inputs, targets) => net
                .forward(&tape.input(&inputs.index(0, batch)?))?
                .mse(&targets.index(0, batch)?)?,
            Self::Classifier(net, inputs, labels) => net
                .forward(&tape.input(&inputs.index(0, batch)?))?
                .cross_entropy(&labels.index(0, batch)?)?,
            Self::Lstm(net, windows, memory) => {
                let (ids, next) = shifted(windows)?;
                return net.learn(tape, &ids, &next, memory, grads);
            }
            Self::Transformer(net, windows) => {
                let (ids, next) = shifted(windows)?;
                net.forward(tape, &ids)?.cross_entropy(&next)?
            }
        };
        let value = if read { loss.item()? } else { 0.0 };
        loss.backward(grads).map(|()| value)
    }
}

/// Takes Adam steps on the batches in turn.
struct Trainer {
    problem: Problem,
    grads: Grads,
    adam: Adam,
    workspace: Workspace,
}

pub fn train(config: &Config, mut problem: Problem) -> Outcome<Box<dyn Job>> {
    Ok(Box::new(Trainer {
        grads: Grads::new(problem.module())?,
        adam: Adam::new(problem.module(), 1e-3)?,
        workspace: Workspace::new(config)?,
        problem,
    }))
}

impl Job for Trainer {
    fn run(&mut self, steps: u64) -> Outcome<Block> {
        let (mut loss, end) = (0.0, self.adam.steps() + steps);
        let time = time(steps, || {
            let batch = self.adam.steps() as usize % BATCHES;
            let is_last = self.adam.steps() + 1 == end;
            let learn = |scope: &Scope| self.problem.learn(batch, is_last, scope, &mut self.grads);
            loss = self.workspace.scoped(learn)?;
            self.adam.step(self.problem.module(), &mut self.grads)
        })?;
        Ok((time, loss.into()))
    }

    /// The capacity, the peak of live bytes, the sum of allocations and the gradients.
    fn memory(&mut self) -> Outcome<Vec<usize>> {
        let stats = self.workspace.stats();
        Ok(vec![
            stats.capacity,
            stats.peak_live_bytes,
            stats.cycle_bytes,
            self.problem.module().param_count() * size_of::<f32>(),
        ])
    }
}
