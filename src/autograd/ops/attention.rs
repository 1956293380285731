use ndspace_array::raw;

use super::per_element;
use crate::{
    Array, Float, Mask, Result,
    autograd::{Backward, Forward, Op, Var},
};

struct Attention(Mask);

impl<T: Float> Op<3, T> for Attention {
    fn forward<'s>(&self, qkv: [&Array<'s, T>; 3], pass: &mut Forward<'s>) -> Result<Array<'s, T>> {
        qkv.iter().for_each(|input| pass.save(input));
        qkv[0].attention(qkv[1], qkv[2], self.0)
    }

    fn cost(&self, [_, keys, _]: [&Array<'_, T>; 3], result: &Array<'_, T>) -> Option<u64> {
        per_element(result, 6 * keys.shape()[keys.ndim() - 2])
    }

    fn backward<'s>(&self, dy: Array<'s, T>, pass: &mut Backward<'_, 's, T>) -> Result<()> {
        let grads = raw::attention_grad(
            [&pass.saved()?, &pass.saved()?, &pass.saved()?],
            self.0,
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
        pass.save(stacked);
        raw::self_attention(stacked, self.0, None)
    }

    fn cost(&self, _: [&Array<'_, T>; 1], result: &Array<'_, T>) -> Option<u64> {
        per_element(result, 6 * result.shape()[1])
    }

    fn backward<'s>(&self, dy: Array<'s, T>, pass: &mut Backward<'_, 's, T>) -> Result<()> {
        let grad = raw::self_attention(&pass.saved()?, self.0, Some(&dy))?;
        drop(dy);
        pass.give(0, grad)
    }
}

impl<T: Float> Var<'_, T> {
    /// From queries, keys and values stacked as `[sequences, positions, 3, heads, width]` to their
    /// attention, as `[sequences, positions, heads, width]`.
    #[track_caller]
    pub(crate) fn self_attention(&self, mask: Mask) -> Result<Self> {
        SelfAttentionOp(mask).apply([self])
    }

    /// As [`Array::attention`], with these queries.
    #[doc(alias = "scaled_dot_product_attention")]
    #[track_caller]
    pub fn attention(&self, keys: &Self, values: &Self, mask: Mask) -> Result<Self> {
        Attention(mask).apply([self, keys, values])
    }
}
