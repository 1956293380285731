use ndspace_array::raw;

use super::per_element;
use crate::{
    Array, Float, Mask, Result,
    autograd::{Backward, Forward, Op, Var},
};

/// Saves and gives the padding mask, if there is one as the extra input `at`.
fn padding<'s>(pass: &mut Forward<'s>, at: usize) -> Result<Option<Array<'s, bool>>> {
    let keep = (pass.input_count() > at)
        .then(|| pass.extra(at))
        .transpose()?;
    keep.iter().for_each(|keep| pass.save(keep));
    Ok(keep)
}

fn saved_padding<'s, T: Float>(
    pass: &mut Backward<'_, 's, T>,
    at: usize,
) -> Result<Option<Array<'s, bool>>> {
    (pass.input_count() > at).then(|| pass.saved()).transpose()
}

struct Attention(Mask);

impl<T: Float> Op<3, T> for Attention {
    fn forward<'s>(&self, qkv: [&Array<'s, T>; 3], pass: &mut Forward<'s>) -> Result<Array<'s, T>> {
        let keep = padding(pass, 3)?;
        qkv.iter().for_each(|input| pass.save(input));
        match &keep {
            Some(keep) => qkv[0].padded_attention(qkv[1], qkv[2], self.0, keep),
            None => qkv[0].attention(qkv[1], qkv[2], self.0),
        }
    }

    fn cost(&self, [_, keys, _]: [&Array<'_, T>; 3], result: &Array<'_, T>) -> Option<u64> {
        per_element(result, 6 * keys.shape()[keys.ndim() - 2])
    }

    fn backward<'s>(&self, dy: Array<'s, T>, pass: &mut Backward<'_, 's, T>) -> Result<()> {
        let keep = saved_padding(pass, 3)?;
        let grads = raw::attention_grad(
            [&pass.saved()?, &pass.saved()?, &pass.saved()?],
            (self.0, keep.as_ref()),
            &dy,
        )?;
        drop(dy);
        grads
            .into_iter()
            .enumerate()
            .try_for_each(|(input, grad)| pass.give(input, grad))
    }
}

struct SelfAttentionOp(Mask);

impl<T: Float> Op<1, T> for SelfAttentionOp {
    fn forward<'s>(
        &self,
        [stacked]: [&Array<'s, T>; 1],
        pass: &mut Forward<'s>,
    ) -> Result<Array<'s, T>> {
        let keep = padding(pass, 1)?;
        pass.save(stacked);
        raw::self_attention(stacked, (self.0, keep.as_ref()), None)
    }

    fn cost(&self, _: [&Array<'_, T>; 1], result: &Array<'_, T>) -> Option<u64> {
        per_element(result, 6 * result.shape()[1])
    }

    fn backward<'s>(&self, dy: Array<'s, T>, pass: &mut Backward<'_, 's, T>) -> Result<()> {
        let keep = saved_padding(pass, 1)?;
        let grad = raw::self_attention(&pass.saved()?, (self.0, keep.as_ref()), Some(&dy))?;
        drop(dy);
        pass.give(0, grad)
    }
}

impl<'s, T: Float> Var<'s, T> {
    /// From queries, keys and values stacked as `[sequences, positions, 3, heads, width]` to their
    /// attention, as `[sequences, positions, heads, width]`. `keep` is `[sequences, positions]`.
    #[track_caller]
    pub(crate) fn self_attention(
        &self,
        mask: Mask,
        keep: Option<&Array<'s, bool>>,
    ) -> Result<Self> {
        SelfAttentionOp(mask).apply_with([self], keep)
    }

    /// As [`Array::padded_attention`], with these queries. A query that sees no key gives and gets a
    /// gradient of zero.
    #[doc(alias("attention_mask", "key_padding_mask"))]
    #[track_caller]
    pub fn padded_attention(
        &self,
        keys: &Self,
        values: &Self,
        mask: Mask,
        keep: &Array<'s, bool>,
    ) -> Result<Self> {
        Attention(mask).apply_with([self, keys, values], [keep])
    }
}

impl<T: Float> Var<'_, T> {
    /// As [`Array::attention`], with these queries.
    #[doc(alias = "scaled_dot_product_attention")]
    #[track_caller]
    pub fn attention(&self, keys: &Self, values: &Self, mask: Mask) -> Result<Self> {
        Attention(mask).apply([self, keys, values])
    }
}
