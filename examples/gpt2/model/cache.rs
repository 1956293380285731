//! Generation, with the keys and values of earlier tokens kept.

use ndspace::prelude::*;

use super::Gpt2;

/// The keys and values of the tokens read so far, as `[blocks, 2, 1, heads, positions, head width]`.
pub struct Cache<'s> {
    entries: Array<'s>,
    filled: usize,
}

impl Gpt2 {
    /// Room in `scope` for a prompt and the tokens to follow it.
    pub fn cache<'s>(
        &self,
        prompt: usize,
        new_tokens: usize,
        scope: &'s Scope,
    ) -> Result<Cache<'s>> {
        let super::Settings {
            context,
            blocks,
            heads,
            width,
            ..
        } = self.settings;
        // The last new token is never read back.
        let needed = prompt.saturating_add(new_tokens.saturating_sub(1));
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
        Ok(Cache {
            entries: Array::zeros_in([blocks, 2, 1, heads, needed, width / heads], scope)?,
            filled: 0,
        })
    }

    /// Reads `ids` after the cached tokens, and gives the likeliest id to follow.
    pub fn next_token(&self, ids: &[u32], cache: &mut Cache, scope: &Scope) -> Result<u32> {
        let (tape, new) = (Tape::eval(scope), cache.filled..cache.filled + ids.len());
        let row = Array::from_slice_in([1, ids.len()], ids, scope)?;
        let mut x = self.embed(tape, &row, new.start)?;
        for (n, block) in self.blocks.iter().enumerate() {
            x = block.forward(x, self.settings.heads, 0.0, |qkv| {
                let (qkv, entries) = (qkv.value(), &mut cache.entries);
                let mut room = entries.view_mut()?.index(0, n)?.slice(3, new.clone())?;
                room.assign(qkv.slice(0, 1..)?)?;
                let seen = entries.index(0, n)?.slice(3, ..new.end)?;
                let (keys, values) = (seen.index(0, 0)?, seen.index(0, 1)?);
                Ok(tape.input(&qkv.index(0, 0)?.attention(&keys, &values, Mask::Causal)?))
            })?;
        }
        cache.filled = new.end;
        let last = x.index(1, ids.len() - 1)?.through(&self.norm)?;
        self.tokens.logits(&last)?.value().argmax(1)?.item()
    }
}
