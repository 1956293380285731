//! GPT-2 under Hugging Face's names, for the `gpt2` and `finetune` examples.

pub mod adapters;
pub mod cache;
pub mod settings;

use std::path::Path;

use ndspace::{DType, checkpoint::LoadOptions, prelude::*};
use settings::Settings;

pub struct Gpt2 {
    tokens: Embedding,
    positions: Embedding,
    blocks: Vec<Block>,
    norm: LayerNorm,
    pub settings: Settings,
}
module!(Gpt2 { tokens as "wte", positions as "wpe", blocks as "h", norm as "ln_f"; skip settings });

struct Block {
    attention_norm: LayerNorm,
    qkv: Linear,
    attention_out: Linear,
    mlp_norm: LayerNorm,
    mlp_in: Linear,
    mlp_out: Linear,
}
module!(Block {
    attention_norm as "ln_1",
    qkv as "attn.c_attn",
    attention_out as "attn.c_proj",
    mlp_norm as "ln_2",
    mlp_in as "mlp.c_fc",
    mlp_out as "mlp.c_proj",
});

impl Gpt2 {
    pub fn new(settings: Settings, init: &mut Init) -> Result<Self> {
        let Settings { width, inner, .. } = settings;
        let norm = |init: &mut Init| LayerNorm::new(width, init).map(|norm| norm.eps(settings.eps));
        // GPT-2 stores its matrices as `[inputs, outputs]`.
        let block = |init: &mut Init| {
            Ok(Block {
                attention_norm: norm(init)?,
                qkv: Linear::new_transposed(width, 3 * width, init)?,
                attention_out: Linear::new_transposed(width, width, init)?,
                mlp_norm: norm(init)?,
                mlp_in: Linear::new_transposed(width, inner, init)?,
                mlp_out: Linear::new_transposed(inner, width, init)?,
            })
        };
        Ok(Self {
            tokens: Embedding::new(settings.vocabulary, width, init)?,
            positions: Embedding::new(settings.context, width, init)?,
            blocks: (0..settings.blocks)
                .map(|_| block(init))
                .collect::<Result<_>>()?,
            norm: norm(init)?,
            settings,
        })
    }

    /// The model in a Hugging Face folder, frozen, with its matrices read straight into `dtype`.
    pub fn load(folder: &Path, dtype: DType, device: &Device) -> Result<Self> {
        let mut model = Self::new(Settings::read(folder)?, &mut Init::blank(device))?;
        model.freeze_as(dtype)?;
        // Older files hold the causal mask, and a copy of the tied embedding.
        let is_spare = |name: &str| {
            name.ends_with(".attn.bias")
                || name.ends_with(".masked_bias")
                || name == "lm_head.weight"
        };
        let options = LoadOptions::new()
            .strip_prefix("transformer.")
            .skip(is_spare);
        options.load(folder, &mut model)?;
        Ok(model)
    }

    /// The mean loss of predicting `labels` from `ids`, both shaped `[rows, positions]`.
    pub fn loss<'s>(
        &'s self,
        tape: Tape<'s>,
        [ids, labels]: [&Array<'s, u32>; 2],
        dropout: f64,
    ) -> Result<Var<'s>> {
        let mut x = self.embed(tape, ids, 0)?.then(|x| x.dropout(dropout))?;
        for block in &self.blocks {
            x = block.forward(x, self.settings.heads, dropout, |qkv| {
                let part = |n| qkv.index(0, n);
                part(0)?.attention(&part(1)?, &part(2)?, Mask::Causal)
            })?;
        }
        let options = CrossEntropyOptions::new();
        x.through(&self.norm)?
            .then(|x| x.linear_cross_entropy(&self.tokens.weight, None, labels, &options))
    }

    /// The vectors of `[rows, positions]` ids, of which the first are at position `start`.
    fn embed<'s>(&'s self, tape: Tape<'s>, ids: &Array<'s, u32>, start: usize) -> Result<Var<'s>> {
        let at = Array::from_fn_in([ids.shape()[1]], |i| (start + i) as u32, tape.scope())?;
        let positions = self.positions.forward(tape, &at)?;
        self.tokens.forward(tape, ids)?.add(&positions)
    }
}

impl Block {
    /// `attend` maps `[3, rows, heads, positions, head width]` to the same without its first axis.
    fn forward<'s>(
        &'s self,
        x: Var<'s>,
        heads: usize,
        dropout: f64,
        attend: impl FnOnce(&Var<'s>) -> Result<Var<'s>>,
    ) -> Result<Var<'s>> {
        let [rows, positions, width] = [0, 1, 2].map(|axis| x.shape()[axis]);
        let by_head = [rows, positions, 3, heads, width / heads];
        let attended = (self.attention_norm.forward(&x)?.through(&self.qkv)?)
            .then(|qkv| attend(&qkv.reshape(by_head)?.permute([2, 0, 3, 1, 4])?))?
            .then(|mixed| mixed.swap_axes(1, 2)?.reshape(x.shape()))?
            .through(&self.attention_out)?;
        let x = residual(x, attended, dropout)?;
        let hidden = self.mlp_norm.forward(&x)?.through(&self.mlp_in)?;
        residual(x, hidden.into_gelu_tanh()?.through(&self.mlp_out)?, dropout)
    }
}

fn residual<'s>(x: Var<'s>, branch: Var<'s>, dropout: f64) -> Result<Var<'s>> {
    // Not `+`, which would panic where a budget is too small.
    x.add(&branch.then(|branch| branch.dropout(dropout))?)
}
