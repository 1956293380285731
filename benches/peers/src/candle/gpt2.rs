//! GPT-2's greedy decoding in candle.

use std::{collections::HashMap, path::Path};

use candle_core::{Device, Result, Tensor};
use candle_nn::{kv_cache::KvCache, ops};

use crate::job::{Job, Outcome, boxed, time};

/// Every size of GPT-2 has heads of this width.
const HEAD_WIDTH: usize = 64;

pub struct Gpt2(HashMap<String, Tensor>);

impl Gpt2 {
    /// With `transposed`, the matrices are kept as `[outputs, inputs]`.
    pub fn load(folder: &Path, transposed: bool) -> Result<Self> {
        let file = candle_core::safetensors::load(folder.join("model.safetensors"), &Device::Cpu)?;
        let prepare = |(name, mut weight): (String, Tensor)| {
            if transposed && name.contains(".c_") && weight.rank() == 2 {
                weight = weight.t()?.contiguous()?.t()?;
            }
            Ok((name.trim_start_matches("transformer.").into(), weight))
        };
        file.into_iter()
            .map(prepare)
            .collect::<Result<_>>()
            .map(Self)
    }

    fn pair(&self, name: &str) -> [&Tensor; 2] {
        ["weight", "bias"].map(|part| &self.0[&format!("{name}.{part}")])
    }

    fn affine(&self, name: &str, x: &Tensor) -> Result<Tensor> {
        let [weight, bias] = self.pair(name);
        x.matmul(weight)?.broadcast_add(bias)
    }

    fn norm(&self, name: &str, x: &Tensor) -> Result<Tensor> {
        let [weight, bias] = self.pair(name);
        ops::layer_norm(x, weight, bias, 1e-5)
    }

    fn next_token(&self, token: u32, caches: &mut [KvCache]) -> Result<u32> {
        let table = &self.0["wte.weight"];
        let position = self.0["wpe.weight"].narrow(0, caches[0].current_seq_len(), 1)?;
        let mut x = (table.narrow(0, token as usize, 1)? + position)?;
        for (n, cache) in caches.iter_mut().enumerate() {
            let name = |layer| format!("h.{n}.{layer}");
            let qkv = self.affine(&name("attn.c_attn"), &self.norm(&name("ln_1"), &x)?)?;
            let qkv = qkv.reshape((3, (), 1, HEAD_WIDTH))?;
            let (keys, values) = cache.append(&qkv.get(1)?, &qkv.get(2)?)?;
            let scores = (qkv.get(0)?.matmul(&keys.t()?)? / (HEAD_WIDTH as f64).sqrt())?;
            let mixed = ops::softmax_last_dim(&scores)?.matmul(&values)?;
            x = (x + self.affine(&name("attn.c_proj"), &mixed.reshape((1, ()))?)?)?;
            let hidden = self.affine(&name("mlp.c_fc"), &self.norm(&name("ln_2"), &x)?)?;
            x = (x + self.affine(&name("mlp.c_proj"), &hidden.gelu()?)?)?;
        }
        let logits = self.norm("ln_f", &x)?.matmul(&table.t()?)?;
        logits.squeeze(0)?.argmax(0)?.to_scalar()
    }
}

/// Generates `length` tokens from `first`, one a step, and then starts again.
pub fn generate(model: Gpt2, first: u32, length: usize) -> Outcome<Box<dyn Job>> {
    let blocks = model.0.keys().filter(|name| name.ends_with("ln_1.bias"));
    let mut caches: Vec<_> = blocks.map(|_| KvCache::new(1, length)).collect();
    let mut token = first;
    boxed(move |steps| {
        let time = time(steps, || {
            if caches[0].current_seq_len() == length {
                caches.iter_mut().for_each(KvCache::reset);
                token = first;
            }
            model
                .next_token(token, &mut caches)
                .map(|next| token = next)
        })?;
        Ok((time, token.into()))
    })
}
