//! Training on a text and sampling from the result, one cycle per step and per character.

use ndspace::prelude::*;

use super::{
    lstm::{Lstm, Memory},
    transformer::{Size, Transformer},
};

pub const ROWS: usize = 16;
pub const CONTEXT: usize = 64;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Kind {
    Lstm,
    Transformer,
}

enum Model {
    /// With the memory of the training rows, and that of the sample.
    Lstm(Lstm, Box<[Memory; 2]>),
    Transformer(Transformer),
}

pub struct Learner {
    model: Model,
    grads: Grads,
    adam: Adam,
    rng: Rng,
    text: Vec<u32>,
    /// The last characters of the sample, the newest at the end.
    recent: [u32; CONTEXT],
    /// Room for one character's probabilities.
    odds: Vec<f32>,
    pub workspace: Workspace,
}

impl Learner {
    /// `text` holds more than `CONTEXT` ids, each below `alphabet`.
    pub fn new(
        kind: Kind,
        text: Vec<u32>,
        alphabet: usize,
        width: usize,
        seed: u64,
        device: &Device,
    ) -> Result<Self> {
        let init = &mut Init::new(seed, device);
        let mut model = match kind {
            Kind::Lstm => {
                let lstm = Lstm::new(alphabet, width, init)?;
                let memories = [lstm.blank_memory(ROWS)?, lstm.blank_memory(1)?];
                Model::Lstm(lstm, Box::new(memories))
            }
            Kind::Transformer => {
                let size = Size {
                    alphabet,
                    context: CONTEXT,
                    width,
                    heads: 4,
                    blocks: 2,
                    recompute: false,
                };
                Model::Transformer(Transformer::new(&size, init)?)
            }
        };
        Ok(Self {
            grads: Grads::new(model.module())?,
            adam: Adam::new(model.module(), 0.0)?.weight_decay(0.01),
            model,
            rng: Rng::seed(seed),
            recent: std::array::from_fn(|i| text[i]),
            text,
            odds: vec![0.0; alphabet],
            workspace: Workspace::new(&Config::learning().on(device))?,
        })
    }

    /// One update. Returns its loss.
    pub fn train(&mut self, lr: f64) -> Result<f32> {
        // Each row reads on from where it stopped, so that the LSTM's memory stays meaningful.
        let (text, read) = (&self.text, self.adam.steps() as usize * CONTEXT);
        let id = |i: usize| {
            text[(i / (CONTEXT + 1) * text.len() / ROWS + read + i % (CONTEXT + 1)) % text.len()]
        };
        let loss = self.workspace.scoped(|scope| {
            let (tape, window) = (
                Tape::train(scope),
                Array::from_fn_in([ROWS, CONTEXT + 1], id, scope)?,
            );
            let (ids, next_ids) = (window.slice(1, ..CONTEXT)?, window.slice(1, 1..)?);
            match &mut self.model {
                Model::Lstm(lstm, memories) => {
                    lstm.learn(tape, &ids, &next_ids, &mut memories[0], &mut self.grads)
                }
                Model::Transformer(transformer) => {
                    let logits = transformer.forward(tape, &ids)?;
                    let loss = logits.then(|logits| logits.cross_entropy(&next_ids))?;
                    let value = loss.item()?;
                    loss.backward(&mut self.grads).map(|()| value)
                }
            }
        })?;
        self.grads.clip_norm(1.0)?;
        self.adam.set_lr(lr);
        self.adam.step(self.model.module(), &mut self.grads)?;
        Ok(loss)
    }

    /// Draws the sample's next character.
    pub fn sample(&mut self, temperature: f32) -> Result<u32> {
        self.workspace.scoped(|scope| {
            let (tape, ids) = (
                Tape::eval(scope),
                Array::from_slice_in([1, CONTEXT], &self.recent, scope)?,
            );
            let logits = match &mut self.model {
                Model::Lstm(lstm, memories) => {
                    lstm.predict(tape, &ids.index(1, CONTEXT - 1)?, &mut memories[1])?
                }
                Model::Transformer(transformer) => {
                    transformer.forward(tape, &ids)?.index(1, CONTEXT - 1)?
                }
            };
            (logits.value() / temperature)
                .then(|scaled| scaled.softmax(1))?
                .copy_to_slice(&mut self.odds)
        })?;
        if self.odds.iter().any(|odds| odds.is_nan()) {
            let message = "the model's output is not a number; lower --lr";
            return Err(Error::new(ErrorKind::Gradient, message));
        }
        let (odds, mut left) = (&self.odds, self.rng.uniform::<f32>());
        let drawn = odds.iter().position(|odds| {
            left -= odds;
            left < 0.0
        });
        self.recent.rotate_left(1);
        self.recent[CONTEXT - 1] = drawn.unwrap_or(odds.len() - 1) as u32;
        Ok(self.recent[CONTEXT - 1])
    }
}

impl Model {
    fn module(&mut self) -> &mut dyn Module {
        match self {
            Self::Lstm(lstm, _) => lstm,
            Self::Transformer(transformer) => transformer,
        }
    }
}
