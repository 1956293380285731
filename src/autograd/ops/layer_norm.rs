use ndspace_array::raw;

use super::per_element;
use crate::{
    Array, Float, Result,
    autograd::{Backward, Forward, Op, Var},
};

struct LayerNormOp {
    eps: f64,
}

impl<T: Float> Op<3, T> for LayerNormOp {
    fn forward<'s>(
        &self,
        [x, weight, bias]: [&Array<'s, T>; 3],
        pass: &mut Forward<'s>,
    ) -> Result<Array<'s, T>> {
        pass.save(x);
        pass.save(weight);
        x.layer_norm(weight, bias, self.eps)
    }

    fn cost(&self, _: [&Array<'_, T>; 3], result: &Array<'_, T>) -> Option<u64> {
        per_element(result, 8)
    }

    fn backward<'s>(&self, dy: Array<'s, T>, pass: &mut Backward<'_, 's, T>) -> Result<()> {
        let grads = raw::layer_norm_grad([&pass.saved()?, &pass.saved()?, &dy], self.eps)?;
        drop(dy);
        grads
            .into_iter()
            .enumerate()
            .try_for_each(|(input, grad)| pass.give(input, grad))
    }
}

impl<T: Float> Var<'_, T> {
    /// As [`Array::layer_norm`].
    #[track_caller]
    pub fn layer_norm(&self, weight: &Self, bias: &Self, eps: f64) -> Result<Self> {
        LayerNormOp { eps }.apply([self, weight, bias])
    }
}
