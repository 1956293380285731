//! The models in ndspace.

#[allow(dead_code)]
#[path = "../../../examples/char_model/lstm.rs"]
mod lstm;
#[path = "../../../examples/char_model/transformer.rs"]
mod transformer;

use ndspace::{files::Safetensors, prelude::*};

use crate::{HEADS, LEARNING_RATE, Trainer};

enum Net {
    /// With its batches of inputs.
    Classifier(Sequential, Array<'static>),
    Lstm(lstm::Lstm, Box<lstm::Memory>),
    Transformer(transformer::Transformer),
}

pub struct Ours {
    net: Net,
    /// Batches of labels, or of windows of text.
    ids: Array<'static, u32>,
    grads: Grads,
    adam: Adam,
    workspace: Workspace,
}

impl Net {
    fn new(model: &str, file: &mut Safetensors) -> Result<Self> {
        let init = &mut Init::new(0, &Device::cpu());
        let size = |name: &str, axis: usize| file.info(name).map(|info| info.shape()[axis]);
        let linear = |n: usize, init: &mut Init| {
            Linear::new(
                size(&format!("{n}.weight"), 1)?,
                size(&format!("{n}.weight"), 0)?,
                init,
            )
        };
        let classifier = match model {
            "mlp" => Sequential::new()
                .then(linear(0, init)?)
                .then(Relu)
                .then(linear(2, init)?)
                .then(Relu)
                .then(linear(4, init)?),
            "cnn" => {
                let mut net = Sequential::new();
                for name in ["0.weight", "3.weight"] {
                    let conv = Conv2d::new(
                        size(name, 1)?,
                        size(name, 0)?,
                        3,
                        ConvOptions::new().padding(1),
                        init,
                    )?;
                    net = net.then(conv).then(MaxPool2d::new(2)).then(Relu);
                }
                net.then(Flatten)
                    .then(linear(7, init)?)
                    .then(Relu)
                    .then(linear(9, init)?)
            }
            "lstm" => {
                let lstm = lstm::Lstm::new(size("head.weight", 0)?, size("head.weight", 1)?, init)?;
                let memory = lstm.blank_memory(size("ids", 1)?)?;
                return Ok(Self::Lstm(lstm, Box::new(memory)));
            }
            _ => {
                let size = transformer::Size {
                    alphabet: size("head.weight", 0)?,
                    context: size("positions.weight", 0)?,
                    width: size("head.weight", 1)?,
                    heads: HEADS,
                    blocks: file
                        .names()
                        .filter(|name| name.ends_with("in_proj_bias"))
                        .count(),
                    recompute: model.ends_with("recomputed"),
                };
                return transformer::Transformer::new(&size, init).map(Self::Transformer);
            }
        };
        Ok(Self::Classifier(
            classifier,
            file.read("inputs", &Device::cpu())?,
        ))
    }

    fn module(&mut self) -> &mut dyn Module {
        match self {
            Self::Classifier(net, _) => net,
            Self::Lstm(net, _) => net,
            Self::Transformer(net) => net,
        }
    }
}

impl Ours {
    pub fn new(model: &str, file: &str, config: &Config) -> Result<Self> {
        let (cpu, mut file) = (&Device::cpu(), Safetensors::open(file)?);
        let mut net = Net::new(model, &mut file)?;
        net.module().visit_mut(Name::ROOT, &mut |name, param| {
            param
                .assign(file.read(&name.to_string(), cpu).unwrap())
                .unwrap();
        });
        Ok(Self {
            ids: file.read("ids", cpu)?,
            grads: Grads::new(net.module())?,
            adam: Adam::new(net.module(), LEARNING_RATE)?,
            workspace: Workspace::new(config)?,
            net,
        })
    }
}

impl Trainer for Ours {
    fn step(&mut self) -> crate::Result<f32> {
        let batch = self.adam.steps() as usize % self.ids.shape()[0];
        let ids = self.ids.index(0, batch)?;
        let shifted = || Result::<_>::Ok((ids.slice(1, ..ids.shape()[1] - 1)?, ids.slice(1, 1..)?));
        let loss = self.workspace.scoped(|scope| {
            let tape = Tape::train(scope);
            let loss = match &mut self.net {
                Net::Classifier(net, inputs) => net
                    .forward(&tape.input(&inputs.index(0, batch)?))?
                    .cross_entropy(&ids)?,
                Net::Transformer(net) => shifted()
                    .and_then(|(ids, next)| net.forward(tape, &ids)?.cross_entropy(&next))?,
                Net::Lstm(net, memory) => {
                    return shifted().and_then(|(ids, next)| {
                        net.learn(tape, &ids, &next, memory, &mut self.grads)
                    });
                }
            };
            let value = loss.item()?;
            loss.backward(&mut self.grads).map(|()| value)
        })?;
        self.adam.step(self.net.module(), &mut self.grads)?;
        Ok(loss)
    }

    fn memory(&mut self) -> crate::Result<Vec<usize>> {
        let (stats, gradients) = (
            self.workspace.stats(),
            self.net.module().param_count() * size_of::<f32>(),
        );
        Ok(vec![
            stats.capacity,
            stats.peak_live_bytes,
            stats.cycle_bytes,
            gradients,
        ])
    }
}
