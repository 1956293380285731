//! Attention, layer normalisation and dropout on a GPU. Attention holds its whole score matrix
//! here, and runs its products as batched matmuls.

use ndspace_arena::Result;
use ndspace_cuda::{Grid, arguments};
use ndspace_ops::{DropMask, Float, Reduce};

use super::{Cuda, launch, start, target};
use crate::{
    Array,
    backend::{
        Backend, Output,
        sequence::{Heads, SequenceBackend},
    },
    raw::matmul_into,
    site::Site,
};

impl SequenceBackend for Cuda {
    #[inline(never)]
    fn dropout<T: Float>(
        &self,
        mask: &DropMask,
        x: &Array<'_, T>,
        out: Output<'_, T>,
    ) -> Result<()> {
        let (count, [first, second], scale) = (x.len(), mask.keys, T::from_f64(mask.scale));
        // SAFETY: see the parent module.
        unsafe {
            launch!(self, dropout::<T>(count, first, second, mask.threshold, scale, start(x), target(out)) on Grid::each(count))
        }
    }

    #[inline(never)]
    fn layer_norm<T: Float>(
        &self,
        inputs: [&Array<'_, T>; 3],
        eps: T,
        out: Output<'_, T>,
    ) -> Result<()> {
        let (rows, cols, team) = rows_of(inputs[0], inputs[1].len());
        let [x, weight, bias] = inputs.map(start);
        // SAFETY: see the parent module.
        unsafe {
            launch!(self, layer_norm::<T>(rows, cols, team, eps, x, weight, bias, target(out)) on Grid::teams(rows, team))
        }
    }

    #[inline(never)]
    fn layer_norm_grad<T: Float>(
        &self,
        site: &Site<'_>,
        inputs: [&Array<'_, T>; 3],
        eps: T,
        [dx, dw, db]: [Output<'_, T>; 3],
    ) -> Result<()> {
        let (rows, cols, team) = rows_of(inputs[0], inputs[1].len());
        let [x, weight, dy] = inputs.map(start);
        // SAFETY: see the parent module.
        let terms = site.compute::<T>(inputs[0].dims(), |terms| unsafe {
            launch!(self, layer_norm_grad::<T>(rows, cols, team, eps, x, weight, dy, target(dx), target(terms))
                on Grid::teams(rows, team))
        })?;
        self.reduce(Reduce::Sum, &terms, [1, rows, cols], dw)?;
        self.reduce(Reduce::Sum, inputs[2], [1, rows, cols], db)
    }

    #[inline(never)]
    fn attention<'s, T: Float>(
        &self,
        site: &Site<'s>,
        heads: Heads<'_, 's, T>,
        out: &mut Array<'s, T>,
    ) -> Result<()> {
        matmul_into(out, &self.weights(site, &heads)?, heads.qkv[2], false)
    }

    #[inline(never)]
    fn attention_grad<'s, T: Float>(
        &self,
        site: &Site<'s>,
        heads: Heads<'_, 's, T>,
        dy: &Array<'s, T>,
        [dq, dk, dv]: &mut [Array<'s, T>; 3],
    ) -> Result<()> {
        let ([q, k, v], weights) = (heads.qkv, self.weights(site, &heads)?);
        matmul_into(dv, &transposed(site, &weights)?, dy, false)?;
        let mut scores = dy.matmul(&transposed(site, v)?)?;
        let (rows, keys, team) = rows_of(&scores, k.shape()[k.ndim() - 2]);
        let out = scores.output(site.op)?;
        // SAFETY: see the parent module.
        unsafe {
            launch!(self, attention_score_grad::<T>(rows, keys, team, scale(q), start(&weights), target(out))
                on Grid::teams(rows, team))?;
        }
        matmul_into(dq, &scores, k, false)?;
        matmul_into(dk, &transposed(site, &scores)?, q, false)
    }
}

impl Cuda {
    fn weights<'s, T: Float>(
        &self,
        site: &Site<'s>,
        heads: &Heads<'_, 's, T>,
    ) -> Result<Array<'s, T>> {
        let [q, k, _] = heads.qkv;
        let mut scores = q.matmul(&transposed(site, k)?)?;
        let (rows, keys, team) = rows_of(&scores, k.shape()[k.ndim() - 2]);
        let (queries, out) = (q.shape()[q.ndim() - 2], scores.output(site.op)?);
        // SAFETY: see the parent module.
        unsafe {
            launch!(self, attention_weights::<T>(rows, queries, keys, team, heads.causal, scale(q), target(out))
                on Grid::teams(rows, team))?;
        }
        Ok(scores)
    }
}

/// The number and length of the rows of `x`, and the threads that share each.
fn rows_of<T: Float>(x: &Array<'_, T>, cols: usize) -> (usize, usize, u32) {
    (x.len() / cols.max(1), cols, Grid::team_size(cols))
}

fn scale<T: Float>(q: &Array<'_, T>) -> T {
    T::from_f64((q.shape()[q.ndim() - 1] as f64).sqrt().recip())
}

/// Each matrix of `x` transposed, with its products going to `site`.
fn transposed<'s, T: Float>(site: &Site<'s>, x: &Array<'s, T>) -> Result<Array<'s, T>> {
    Ok(Array {
        home: site.home,
        ..x.swap_axes(x.ndim() - 2, x.ndim() - 1)?
    })
}
