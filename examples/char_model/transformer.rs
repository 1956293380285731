//! A small decoder-only transformer.

use ndspace::prelude::*;

pub struct Size {
    pub alphabet: usize,
    pub context: usize,
    pub width: usize,
    pub heads: usize,
    pub blocks: usize,
    /// Trades a second forward pass for the memory of the blocks' activations.
    pub recompute: bool,
}

pub struct Transformer {
    tokens: Embedding,
    positions: Embedding,
    blocks: Sequential,
    norm: LayerNorm,
    head: Linear,
}
module!(Transformer {
    tokens,
    positions,
    blocks,
    norm,
    head
});

impl Transformer {
    pub fn new(size: &Size, init: &mut Init) -> Result<Self> {
        Ok(Self {
            tokens: Embedding::new(size.alphabet, size.width, init)?,
            positions: Embedding::new(size.context, size.width, init)?,
            blocks: (0..size.blocks).try_fold(Sequential::new(), |blocks, _| {
                let block = Block::new(size, init)?;
                Result::<_>::Ok(if size.recompute {
                    blocks.then(Recompute(block))
                } else {
                    blocks.then(block)
                })
            })?,
            norm: LayerNorm::new(size.width, init)?,
            head: Linear::new(size.width, size.alphabet, init)?,
        })
    }

    /// For `[rows, positions]` ids, the logits of the id after each.
    pub fn forward<'s>(&'s self, tape: Tape<'s>, ids: &Array<'s, u32>) -> Result<Var<'s>> {
        let positions = tape
            .param(&self.positions.weight)
            .slice(0, ..ids.shape()[1])?;
        (self.tokens.forward(tape, ids)? + positions)
            .through(&self.blocks)?
            .through(&self.norm)?
            .through(&self.head)
    }
}

struct Block {
    attend: Sequential,
    digest: Sequential,
}
module!(Block { attend, digest });

impl Block {
    fn new(&Size { width, heads, .. }: &Size, init: &mut Init) -> Result<Self> {
        Ok(Self {
            attend: Sequential::new()
                .then(LayerNorm::new(width, init)?)
                .then(MultiHeadAttention::new(width, heads, init)?.causal()),
            digest: Sequential::new()
                .then(LayerNorm::new(width, init)?)
                .then(Linear::new(width, 4 * width, init)?)
                .then(Gelu)
                .then(Linear::new(4 * width, width, init)?),
        })
    }
}

impl Layer for Block {
    fn forward<'s>(&'s self, x: &Var<'s>) -> Result<Var<'s>> {
        self.forward_owned(x.clone())
    }

    fn forward_owned<'s>(&'s self, x: Var<'s>) -> Result<Var<'s>> {
        let x = self.attend.forward(&x)? + x;
        Ok(self.digest.forward(&x)? + x)
    }
}
