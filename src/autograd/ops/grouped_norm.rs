//! RMS and group normalisation.

use ndspace_array::raw;

use super::per_element;
use crate::{
    Array, Float, Result,
    autograd::{Backward, Forward, Op, Var},
};

struct RmsNormOp {
    eps: f64,
}

impl<T: Float> Op<2, T> for RmsNormOp {
    fn forward<'s>(
        &self,
        [x, weight]: [&Array<'s, T>; 2],
        pass: &mut Forward<'s>,
    ) -> Result<Array<'s, T>> {
        let (y, inverse) = raw::rms_norm(x, weight, self.eps)?;
        [x, weight, &inverse]
            .into_iter()
            .for_each(|array| pass.save(array));
        Ok(y)
    }

    fn cost(&self, _: [&Array<'_, T>; 2], result: &Array<'_, T>) -> Option<u64> {
        per_element(result, 4)
    }

    fn backward<'s>(&self, dy: Array<'s, T>, pass: &mut Backward<'_, 's, T>) -> Result<()> {
        let (x, weight, inverse) = (pass.saved::<T>()?, pass.saved()?, pass.saved()?);
        if pass.needs(1) {
            let row = raw::rms_norm_weight_grad([&x, &weight, &inverse], &dy)?;
            pass.give(1, row.reshape(weight.shape())?)?;
        }
        if pass.needs(0) {
            pass.give(0, raw::rms_norm_input_grad([&x, &weight, &inverse], dy)?)?;
        }
        Ok(())
    }
}

struct GroupNormOp {
    groups: usize,
    eps: f64,
}

impl<T: Float> Op<3, T> for GroupNormOp {
    fn forward<'s>(
        &self,
        inputs: [&Array<'s, T>; 3],
        pass: &mut Forward<'s>,
    ) -> Result<Array<'s, T>> {
        let (y, [mean, inverse]) = raw::group_norm(inputs, self.groups, self.eps)?;
        for array in [inputs[0], inputs[1], &mean, &inverse] {
            pass.save(array);
        }
        Ok(y)
    }

    fn cost(&self, _: [&Array<'_, T>; 3], result: &Array<'_, T>) -> Option<u64> {
        per_element(result, 8)
    }

    fn backward<'s>(&self, dy: Array<'s, T>, pass: &mut Backward<'_, 's, T>) -> Result<()> {
        let saved = [pass.saved()?, pass.saved()?, pass.saved()?, pass.saved()?];
        let (dx, [dweight, dbias]) = raw::group_norm_grad(saved.each_ref(), &dy, pass.needs(0))?;
        drop((saved, dy));
        pass.give(1, dweight)?;
        pass.give(2, dbias)?;
        dx.map_or(Ok(()), |dx| pass.give(0, dx))
    }
}

impl<T: Float> Var<'_, T> {
    /// As [`Array::rms_norm`].
    #[track_caller]
    pub fn rms_norm(&self, weight: &Self, eps: f64) -> Result<Self> {
        RmsNormOp { eps }.apply([self, weight])
    }

    /// As [`Array::group_norm`].
    #[track_caller]
    pub fn group_norm(&self, groups: usize, weight: &Self, bias: &Self, eps: f64) -> Result<Self> {
        GroupNormOp { groups, eps }.apply([self, weight, bias])
    }
}
