//! `sentence-transformers/all-MiniLM-L6-v2`: a BERT encoder, with the names of `transformers`.

use std::path::Path;

use ndspace::{
    checkpoint::{LoadOptions, Unmatched},
    prelude::*,
};

const WIDTH: usize = 384;
const HEADS: usize = 12;

fn norm(init: &mut Init) -> Result<LayerNorm> {
    Ok(LayerNorm::new(WIDTH, init)?.eps(1e-12))
}

struct Embeddings {
    word_embeddings: Embedding,
    position_embeddings: Embedding,
    token_type_embeddings: Embedding,
    norm: LayerNorm,
}
module!(Embeddings {
    word_embeddings,
    position_embeddings,
    token_type_embeddings,
    norm as "LayerNorm",
});

impl Embeddings {
    /// Every token is of type 0, as in a single sentence.
    fn forward<'s>(&'s self, tape: Tape<'s>, ids: &Array<'s, u32>) -> Result<Var<'s>> {
        let places = (tape.param(&self.position_embeddings.weight)).slice(0, ..ids.shape()[1])?;
        let kind = tape.param(&self.token_type_embeddings.weight).index(0, 0)?;
        (self.word_embeddings.forward(tape, ids)? + kind + places).through(&self.norm)
    }
}

struct SelfAttention {
    query: Linear,
    key: Linear,
    value: Linear,
}
module!(SelfAttention { query, key, value });

impl SelfAttention {
    fn forward<'s>(&'s self, x: &Var<'s>, keep: &Array<'s, bool>) -> Result<Var<'s>> {
        let by_head = [x.shape()[0], x.shape()[1], HEADS, WIDTH / HEADS];
        let heads = |layer: &'s Linear| layer.forward(x)?.reshape(by_head)?.swap_axes(1, 2);
        let (q, k, v) = (heads(&self.query)?, heads(&self.key)?, heads(&self.value)?);
        let mixed = q.padded_attention(&k, &v, Mask::None, keep)?;
        drop((q, k, v));
        mixed.swap_axes(1, 2)?.reshape(x.shape())
    }
}

/// The end of a residual branch.
struct Output {
    dense: Linear,
    norm: LayerNorm,
}
module!(Output { dense, norm as "LayerNorm" });

impl Output {
    fn new(inputs: usize, init: &mut Init) -> Result<Self> {
        let (dense, norm) = (Linear::new(inputs, WIDTH, init)?, norm(init)?);
        Ok(Self { dense, norm })
    }

    fn forward<'s>(&'s self, branch: Var<'s>, x: Var<'s>) -> Result<Var<'s>> {
        (branch.through(&self.dense)? + x).through(&self.norm)
    }
}

struct Attention {
    inner: SelfAttention,
    output: Output,
}
module!(Attention { inner as "self", output });

struct Block {
    attention: Attention,
    intermediate: Linear,
    output: Output,
}
module!(Block { attention, intermediate as "intermediate.dense", output });

impl Block {
    fn new(init: &mut Init) -> Result<Self> {
        let inner = SelfAttention {
            query: Linear::new(WIDTH, WIDTH, init)?,
            key: Linear::new(WIDTH, WIDTH, init)?,
            value: Linear::new(WIDTH, WIDTH, init)?,
        };
        let output = Output::new(WIDTH, init)?;
        Ok(Self {
            attention: Attention { inner, output },
            intermediate: Linear::new(WIDTH, 4 * WIDTH, init)?,
            output: Output::new(4 * WIDTH, init)?,
        })
    }

    fn forward<'s>(&'s self, x: Var<'s>, keep: &Array<'s, bool>) -> Result<Var<'s>> {
        let mixed = self.attention.inner.forward(&x, keep)?;
        let x = self.attention.output.forward(mixed, x)?;
        let hidden = self.intermediate.forward(&x)?.into_gelu()?;
        self.output.forward(hidden, x)
    }
}

/// It has no dropout, and no pooler, which sentence embeddings do not use.
pub struct MiniLm {
    embeddings: Embeddings,
    blocks: Vec<Block>,
}
module!(MiniLm { embeddings, blocks as "encoder.layer" });

impl MiniLm {
    pub fn new(init: &mut Init) -> Result<Self> {
        let embeddings = Embeddings {
            word_embeddings: Embedding::new(30522, WIDTH, init)?,
            position_embeddings: Embedding::new(512, WIDTH, init)?,
            token_type_embeddings: Embedding::new(2, WIDTH, init)?,
            norm: norm(init)?,
        };
        let blocks = (0..6).map(|_| Block::new(init)).collect::<Result<_>>()?;
        Ok(Self { embeddings, blocks })
    }

    /// The model in a Hugging Face folder, and the names that only one of the two has.
    pub fn load(folder: &Path, device: &Device) -> Result<(Self, Unmatched)> {
        let mut model = Self::new(&mut Init::blank(device))?;
        let unmatched = LoadOptions::new().lenient().load(folder, &mut model)?;
        Ok((model, unmatched))
    }

    /// The last hidden states of `[batch, positions]` ids, where `keep` is false at the padding.
    pub fn forward<'s>(
        &'s self,
        tape: Tape<'s>,
        ids: &Array<'s, u32>,
        keep: &Array<'s, bool>,
    ) -> Result<Var<'s>> {
        let x = self.embeddings.forward(tape, ids)?;
        (self.blocks.iter()).try_fold(x, |x, block| block.forward(x, keep))
    }
}

/// Each sentence's embedding: the mean of its tokens' states, scaled to a length of 1.
pub fn sentence_embeddings<'s>(states: &Var<'s>, keep: &Array<'s, bool>) -> Result<Var<'s>> {
    let counts = keep.within(states.tape().scope()).cast::<f32>()?;
    let sums = states.mul(counts.insert_axis(2)?)?.sum_axis(1)?;
    sums.div(sums.square()?.sum_axis(1)?.sqrt()?.insert_axis(1)?)
}
