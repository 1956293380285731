//! GPT-2 on plain arrays, read from a Hugging Face folder.

use std::path::Path;

use ndspace::{
    Mask,
    files::{Safetensors, read_text},
    prelude::*,
};

/// A weight and a bias. GPT-2 stores its matrices as `[inputs, outputs]`.
type Pair = [Array<'static>; 2];

struct Block {
    attention_norm: Pair,
    qkv: Pair,
    attention_out: Pair,
    mlp_norm: Pair,
    mlp_in: Pair,
    mlp_out: Pair,
}

pub struct Gpt2 {
    tokens: Array<'static>,
    positions: Array<'static>,
    blocks: Vec<Block>,
    norm: Pair,
    heads: usize,
    eps: f64,
    end_of_text: Option<u64>,
}

/// The keys and values of the tokens read so far, as `[blocks, 2, heads, positions, head width]`.
pub struct Cache<'s> {
    entries: Array<'s>,
    filled: usize,
}

impl Gpt2 {
    pub fn load(folder: &Path, device: &Device) -> Result<Self> {
        let path = folder.join("config.json");
        let bad = |why: String| Error::new(ErrorKind::Format, format!("{}: {why}", path.display()));
        let config: serde_json::Value =
            serde_json::from_str(&read_text(&path)?).map_err(|e| bad(e.to_string()))?;
        let count = |key| {
            config[key]
                .as_u64()
                .filter(|&n| n > 0)
                .ok_or_else(|| bad(format!("`{key}` is missing; is this GPT-2?")))
        };
        let (blocks, heads) = (count("n_layer")?, count("n_head")? as usize);
        let supported = [
            ("activation_function", "gelu_new".into()),
            ("scale_attn_weights", true.into()),
            ("scale_attn_by_inverse_layer_idx", false.into()),
            ("tie_word_embeddings", serde_json::Value::from(true)),
        ];
        if let Some((key, value)) = supported
            .iter()
            .find(|(key, value)| config.get(key).is_some_and(|v| v != value))
        {
            return Err(bad(format!(
                "`{key}` is {}, and only {value} is supported",
                config[key]
            )));
        }

        let mut file = Safetensors::open(folder.join("model.safetensors"))?;
        let prefix = if file.names().any(|name| name.starts_with("transformer.")) {
            "transformer."
        } else {
            ""
        };
        let mut read = |name: &str| file.read(&format!("{prefix}{name}"), device);
        let (tokens, positions) = (read("wte.weight")?, read("wpe.weight")?);
        if tokens.ndim() != 2 || positions.ndim() != 2 || tokens.shape()[1] % heads != 0 {
            return Err(bad(format!(
                "{heads} heads do not fit embeddings of {:?} and {:?}",
                tokens.shape(),
                positions.shape()
            )));
        }
        let mut pair = |name: String| {
            Result::<_>::Ok([
                read(&format!("{name}.weight"))?,
                read(&format!("{name}.bias"))?,
            ])
        };
        let block = |n| {
            Ok(Block {
                attention_norm: pair(format!("h.{n}.ln_1"))?,
                qkv: pair(format!("h.{n}.attn.c_attn"))?,
                attention_out: pair(format!("h.{n}.attn.c_proj"))?,
                mlp_norm: pair(format!("h.{n}.ln_2"))?,
                mlp_in: pair(format!("h.{n}.mlp.c_fc"))?,
                mlp_out: pair(format!("h.{n}.mlp.c_proj"))?,
            })
        };
        let blocks = (0..blocks).map(block).collect::<Result<_>>()?;
        let eps = config["layer_norm_epsilon"].as_f64().unwrap_or(1e-5);
        Ok(Self {
            tokens,
            positions,
            blocks,
            norm: pair("ln_f".into())?,
            heads,
            eps,
            end_of_text: config["eos_token_id"].as_u64(),
        })
    }

    /// Whether the model ends a text with `id`.
    pub fn ends_text(&self, id: u32) -> bool {
        self.end_of_text == Some(id.into())
    }

    /// Room in `scope` for a prompt and the tokens to follow it.
    pub fn cache<'s>(
        &self,
        prompt: usize,
        new_tokens: usize,
        scope: &'s Scope,
    ) -> Result<Cache<'s>> {
        // The last new token is never read back.
        let (context, needed) = (
            self.positions.shape()[0],
            prompt.saturating_add(new_tokens.saturating_sub(1)),
        );
        if needed > context {
            let more = if prompt > context {
                String::new()
            } else {
                format!(" and {new_tokens} more were asked for")
            };
            let message = format!(
                "the prompt has {prompt} tokens{more}, but the model's context is {context}"
            );
            return Err(Error::new(ErrorKind::Argument, message));
        }
        let shape = [
            self.blocks.len(),
            2,
            self.heads,
            needed,
            self.tokens.shape()[1] / self.heads,
        ];
        Ok(Cache {
            entries: Array::zeros_in(shape, scope)?,
            filled: 0,
        })
    }

    /// Reads `ids` after the cached tokens, and gives the likeliest id to follow.
    pub fn next_token(&self, ids: &[u32], cache: &mut Cache, scope: &Scope) -> Result<u32> {
        let (new, width) = (
            cache.filled..cache.filled + ids.len(),
            self.tokens.shape()[1],
        );

        let mut x = self
            .tokens
            .take(0, &Array::from_slice_in([ids.len()], ids, scope)?)?;
        x += self.positions.slice(0, new.clone())?;
        for (n, block) in self.blocks.iter().enumerate() {
            let qkv = affine(self.normalise(&x, &block.attention_norm)?, &block.qkv)?;
            let by_head = [ids.len(), 3, self.heads, width / self.heads];
            let qkv = qkv.then(|qkv| qkv.reshape(by_head)?.permute([1, 2, 0, 3]))?;
            cache
                .entries
                .view_mut()?
                .index(0, n)?
                .slice(2, new.clone())?
                .assign(qkv.slice(0, 1..)?)?;

            let seen = cache.entries.index(0, n)?.slice(2, ..new.end)?;
            let mixed =
                qkv.index(0, 0)?
                    .attention(&seen.index(0, 0)?, &seen.index(0, 1)?, Mask::Causal)?;
            drop(qkv);
            let mixed = mixed.then(|mixed| mixed.swap_axes(0, 1)?.reshape(x.shape()))?;
            x += affine(mixed, &block.attention_out)?;
            let hidden = affine(self.normalise(&x, &block.mlp_norm)?, &block.mlp_in)?;
            x += affine(hidden.into_gelu_tanh()?, &block.mlp_out)?;
        }
        cache.filled = new.end;
        self.normalise(&x.index(0, ids.len() - 1)?, &self.norm)?
            .then(|last| last.matmul(&self.tokens.t()))?
            .argmax(0)?
            .item()
    }

    fn normalise<'s>(&self, x: &Array<'s>, [weight, bias]: &Pair) -> Result<Array<'s>> {
        x.layer_norm(weight, bias, self.eps)
    }
}

/// It takes `x` by value, to free it as soon as the product is made.
fn affine<'s>(x: Array<'s>, [weight, bias]: &Pair) -> Result<Array<'s>> {
    let mut y = x.then(|x| x.matmul(weight))?;
    // Not `+=`, which would panic on a file whose bias has another shape.
    y.add_scaled(1.0, bias).map(|()| y)
}
