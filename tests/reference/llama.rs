//! `HuggingFaceTB/SmolLM2-135M-Instruct`: a Llama, with the names of `transformers`.

use std::path::Path;

use ndspace::{checkpoint::LoadOptions, prelude::*};

const VOCABULARY: usize = 49152;
const WIDTH: usize = 576;
const INNER: usize = 1536;
const BLOCKS: usize = 30;
const HEAD_WIDTH: usize = 64;
const KEY_HEADS: usize = 3;

fn norm(init: &mut Init) -> Result<RmsNorm> {
    Ok(RmsNorm::new(WIDTH, init)?.eps(1e-5))
}

struct Block {
    attention_norm: RmsNorm,
    query: Linear,
    key: Linear,
    value: Linear,
    attention_out: Linear,
    mlp_norm: RmsNorm,
    gate: Linear,
    up: Linear,
    down: Linear,
}
module!(Block {
    attention_norm as "input_layernorm",
    query as "self_attn.q_proj",
    key as "self_attn.k_proj",
    value as "self_attn.v_proj",
    attention_out as "self_attn.o_proj",
    mlp_norm as "post_attention_layernorm",
    gate as "mlp.gate_proj",
    up as "mlp.up_proj",
    down as "mlp.down_proj",
});

impl Block {
    fn new(init: &mut Init) -> Result<Self> {
        let (attention_norm, mlp_norm) = (norm(init)?, norm(init)?);
        let mut linear =
            |inputs, outputs| Linear::new(inputs, outputs, init).map(Linear::without_bias);
        Ok(Self {
            attention_norm,
            query: linear(WIDTH, WIDTH)?,
            key: linear(WIDTH, KEY_HEADS * HEAD_WIDTH)?,
            value: linear(WIDTH, KEY_HEADS * HEAD_WIDTH)?,
            attention_out: linear(WIDTH, WIDTH)?,
            mlp_norm,
            gate: linear(WIDTH, INNER)?,
            up: linear(WIDTH, INNER)?,
            down: linear(INNER, WIDTH)?,
        })
    }

    /// `x` is `[tokens, WIDTH]`, from position `start` on, and `cache` gets their keys and values.
    fn forward<'s>(
        &'s self,
        x: Var<'s>,
        (rotary, start): (&Rotary, usize),
        cache: &mut [Array<'static>; 2],
    ) -> Result<Var<'s>> {
        let (normed, tokens) = (self.attention_norm.forward(&x)?, x.shape()[0]);
        let heads = |layer: &'s Linear| {
            let y = layer.forward(&normed)?;
            y.reshape([1, tokens, y.shape()[1] / HEAD_WIDTH, HEAD_WIDTH])?
                .swap_axes(1, 2)
        };
        let queries = rotary.forward(&heads(&self.query)?, start)?;
        let new = [
            rotary.forward(&heads(&self.key)?, start)?,
            heads(&self.value)?,
        ];
        for (all, new) in cache.iter_mut().zip(new) {
            all.slice_mut(2, start..start + tokens)?
                .assign(new.value())?;
        }
        let seen = |all: &Array<'static>| {
            all.slice(2, ..start + tokens)
                .map(|all| x.tape().input(&all))
        };
        let mixed = queries.attention(&seen(&cache[0])?, &seen(&cache[1])?, Mask::Causal)?;
        let x = mixed
            .swap_axes(1, 2)?
            .reshape(x.shape())?
            .through(&self.attention_out)?
            + x;

        let normed = self.mlp_norm.forward(&x)?;
        let hidden = self.gate.forward(&normed)?.into_swish()? * self.up.forward(&normed)?;
        Ok(hidden.through(&self.down)? + x)
    }
}

pub struct Llama {
    tokens: Embedding,
    blocks: Vec<Block>,
    norm: RmsNorm,
    rotary: Rotary,
}
module!(Llama { tokens as "embed_tokens", blocks as "layers", norm, rotary });

impl Llama {
    /// The model in a Hugging Face folder, with its matrices in bf16, as the file has them.
    pub fn load(folder: &Path) -> Result<Self> {
        let init = &mut Init::blank(&Device::cpu());
        let mut model = Self {
            tokens: Embedding::new(VOCABULARY, WIDTH, init)?,
            blocks: (0..BLOCKS)
                .map(|_| Block::new(init))
                .collect::<Result<_>>()?,
            norm: norm(init)?,
            rotary: Rotary::new(HEAD_WIDTH, 8192, 100_000.0, init)?,
        };
        model.freeze_as(DType::BF16)?;
        LoadOptions::new()
            .strip_prefix("model.")
            .load(folder, &mut model)?;
        Ok(model)
    }

    /// The `count` likeliest tokens after `prompt`, chosen one by one, and the logits of the last.
    pub fn greedy(&self, prompt: &[u32], count: usize) -> Result<(Vec<u32>, Array<'static>)> {
        let room = || Array::zeros([1, KEY_HEADS, prompt.len() + count, HEAD_WIDTH]);
        let mut caches = (0..BLOCKS)
            .map(|_| Ok([room()?, room()?]))
            .collect::<Result<Vec<_>>>()?;
        let (mut ids, mut start, mut logits) = (prompt.to_vec(), 0, Array::zeros([1, VOCABULARY])?);
        let workspace = Workspace::new(&Config::planned())?;
        for _ in 0..count {
            let (scope, tokens) = (workspace.enter(), ids.len() - start);
            let new = Array::from_slice_in([tokens], &ids[start..], &scope)?;
            let mut x = self.tokens.forward(Tape::eval(&scope), &new)?;
            for (block, cache) in self.blocks.iter().zip(&mut caches) {
                x = block.forward(x, (&self.rotary, start), cache)?;
            }
            let scores = self
                .tokens
                .logits(&x.slice(0, tokens - 1..)?.through(&self.norm)?)?;
            logits.assign(scores.value())?;
            start = ids.len();
            ids.push(scores.value().argmax(1)?.item()?);
        }
        Ok((ids.split_off(prompt.len()), logits))
    }
}
