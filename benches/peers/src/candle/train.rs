//! The models in candle.

use std::collections::HashMap;

use candle_core::{D, DType, Device, Result, Tensor, Var};
use candle_nn::loss::{cross_entropy, mse};
use candle_nn::{AdamW, Linear, Optimizer, ParamsAdamW, ops};

use crate::heap;
use crate::job::{Block, Job, Outcome, time};

const HEADS: usize = 4;

pub struct Trainer {
    model: String,
    weights: HashMap<String, Var>,
    /// Batches of values, of labels or of windows of text.
    targets: Tensor,
    inputs: Option<Tensor>,
    lstm_state: Option<[Tensor; 2]>,
    adam: AdamW,
    steps: usize,
}

impl Trainer {
    pub fn new(model: &str, file: &str) -> Result<Self> {
        let mut tensors = candle_core::safetensors::load(file, &Device::Cpu)?;
        let targets = tensors.remove("targets").or(tensors.remove("windows"));
        let mut targets = targets.expect("the file has batches");
        if targets.dtype().is_int() {
            targets = targets.to_dtype(DType::U32)?;
        }
        let inputs = tensors.remove("inputs");
        let weights: HashMap<_, _> = tensors
            .into_iter()
            .map(|(name, t)| Ok((name, Var::from_tensor(&t)?)))
            .collect::<Result<_>>()?;
        let settings = ParamsAdamW {
            lr: 1e-3,
            weight_decay: 0.0,
            ..Default::default()
        };
        let adam = AdamW::new(weights.values().cloned().collect(), settings)?;
        Ok(Self {
            model: model.into(),
            weights,
            targets,
            inputs,
            lstm_state: None,
            adam,
            steps: 0,
        })
    }

    fn weight(&self, name: impl AsRef<str>) -> &Tensor {
        &self.weights[name.as_ref()]
    }

    /// The layer whose names are `pattern` with `*` replaced by `weight` and `bias`.
    fn linear(&self, pattern: &str, x: &Tensor) -> Result<Tensor> {
        let [weight, bias] =
            ["weight", "bias"].map(|part| self.weight(pattern.replace('*', part)).clone());
        x.apply(&Linear::new(weight, Some(bias)))
    }

    /// candle's fused layer norm has no backward pass.
    fn norm(&self, name: &str, x: &Tensor) -> Result<Tensor> {
        ops::layer_norm_slow(
            x,
            self.weight(format!("{name}.weight")),
            self.weight(format!("{name}.bias")),
            1e-5,
        )
    }

    fn classify(&self, mut x: Tensor) -> Result<Tensor> {
        if self.model == "mlp" {
            return self.linear(
                "4.*",
                &self
                    .linear("2.*", &self.linear("0.*", &x)?.relu()?)?
                    .relu()?,
            );
        }
        for n in [0, 3] {
            let bias = self.weight(format!("{n}.bias")).reshape((1, (), 1, 1))?;
            x = x
                .conv2d(self.weight(format!("{n}.weight")), 1, 1, 1, 1)?
                .broadcast_add(&bias)?
                .max_pool2d(2)?
                .relu()?;
        }
        self.linear("9.*", &self.linear("7.*", &x.flatten_from(1)?)?.relu()?)
    }

    fn embed(&self, table: &str, ids: &Tensor) -> Result<Tensor> {
        let (rows, positions) = ids.dims2()?;
        self.weight(table)
            .index_select(&ids.flatten_all()?, 0)?
            .reshape((rows, positions, ()))
    }

    fn lstm(&mut self, ids: &Tensor) -> Result<Tensor> {
        let x = self.embed("embedding.weight", ids)?;
        let (rows, positions, width) = x.dims3()?;
        let zeros = Tensor::zeros((rows, width), DType::F32, &Device::Cpu)?;
        let [mut h, mut c] = self.lstm_state.take().unwrap_or([zeros.clone(), zeros]);
        let mut outputs = Vec::new();
        for t in 0..positions {
            let gates = (self.linear("cell.*_ih", &x.get_on_dim(1, t)?.contiguous()?)?
                + self.linear("cell.*_hh", &h)?)?
            .chunk(4, 1)?;
            c = ((ops::sigmoid(&gates[1])? * c)?
                + (ops::sigmoid(&gates[0])? * gates[2].tanh()?)?)?;
            h = (ops::sigmoid(&gates[3])? * c.tanh()?)?;
            outputs.push(h.clone());
        }
        self.lstm_state = Some([h.detach(), c.detach()]);
        self.linear("head.*", &Tensor::stack(&outputs, 1)?)
    }

    fn transformer(&self, ids: &Tensor) -> Result<Tensor> {
        let mut x = self
            .embed("tokens.weight", ids)?
            .broadcast_add(self.weight("positions.weight"))?;
        let (rows, positions, width) = x.dims3()?;
        let mask = Tensor::tril2(positions, DType::F32, &Device::Cpu)?.log()?;
        for block in (0..)
            .map(|n| format!("blocks.{n}"))
            .take_while(|block| self.weights.contains_key(&format!("{block}.attend.0.bias")))
        {
            let stacked = self.linear(
                &format!("{block}.attend.1.in_proj_*"),
                &self.norm(&format!("{block}.attend.0"), &x)?,
            )?;
            let stacked = stacked.reshape((rows, positions, 3, HEADS, ()))?;
            let heads = |part| stacked.get_on_dim(2, part)?.transpose(1, 2)?.contiguous();
            let scores = (heads(0)?.matmul(&heads(1)?.t()?)? / ((width / HEADS) as f64).sqrt())?;
            let mixed =
                ops::softmax(&scores.broadcast_add(&mask)?, D::Minus1)?.matmul(&heads(2)?)?;
            x = (&x
                + self.linear(
                    &format!("{block}.attend.1.out_proj.*"),
                    &mixed.transpose(1, 2)?.flatten_from(2)?,
                )?)?;
            let hidden = self.linear(
                &format!("{block}.digest.1.*"),
                &self.norm(&format!("{block}.digest.0"), &x)?,
            )?;
            x = (&x + self.linear(&format!("{block}.digest.3.*"), &hidden.gelu_erf()?)?)?;
        }
        self.linear("head.*", &self.norm("norm", &x)?)
    }

    fn loss(&mut self, batch: usize) -> Result<Tensor> {
        let targets = self.targets.get(batch)?;
        if let Some(inputs) = &self.inputs {
            let x = inputs.get(batch)?;
            return match self.model.as_str() {
                "regression" => mse(&self.linear("0.*", &x)?, &targets),
                _ => cross_entropy(&self.classify(x)?, &targets),
            };
        }
        let [seen, next] = [0, 1].map(|start| targets.narrow(1, start, targets.dim(1)? - 1));
        let logits = if self.model == "lstm" {
            self.lstm(&seen?)?
        } else {
            self.transformer(&seen?)?
        };
        cross_entropy(&logits.flatten_to(1)?, &next?.flatten_all()?)
    }

    fn step(&mut self) -> Result<f32> {
        let loss = self.loss(self.steps % self.targets.dim(0)?)?;
        self.adam.backward_step(&loss)?;
        self.steps += 1;
        loss.to_scalar()
    }
}

impl Job for Trainer {
    fn run(&mut self, steps: u64) -> Outcome<Block> {
        let mut loss = 0.0;
        let time = time(steps, || self.step().map(|value| loss = value))?;
        Ok((time, loss.into()))
    }

    /// The peak of the heap.
    fn memory(&mut self) -> Outcome<Vec<usize>> {
        let (loss, peak) = heap::peak_of(|| self.step());
        Ok(loss.map(|_| vec![peak])?)
    }
}
