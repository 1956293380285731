//! Attention, layer normalisation and dropout on the CPU.

use ndspace_arena::Result;
use ndspace_ops as ops;
use ndspace_ops::{DropMask, Float, Head, HeadScratch, NormGrads};

use super::{Host, Stack};
use crate::{
    Array,
    backend::{
        Output,
        sequence::{Heads, SequenceBackend},
    },
    geometry::Shape,
    site::Site,
};

impl SequenceBackend for Host {
    fn dropout<T: Float>(
        &self,
        mask: &DropMask,
        x: &Array<'_, T>,
        out: Output<'_, T>,
    ) -> Result<()> {
        // SAFETY: the kernel fills its output.
        ops::dropout(mask, x.as_slice()?, unsafe { out.writer.host_uninit() }?);
        Ok(())
    }

    fn layer_norm<T: Float>(
        &self,
        [x, weight, bias]: [&Array<'_, T>; 3],
        eps: T,
        out: Output<'_, T>,
    ) -> Result<()> {
        // SAFETY: the kernel fills its output.
        let out = unsafe { out.writer.host_uninit() }?;
        ops::layer_norm(
            x.as_slice()?,
            [weight.as_slice()?, bias.as_slice()?],
            eps,
            out,
        );
        Ok(())
    }

    fn layer_norm_grad<T: Float>(
        &self,
        _: &Site<'_>,
        [x, weight, dy]: [&Array<'_, T>; 3],
        eps: T,
        [dx, dw, db]: [Output<'_, T>; 3],
    ) -> Result<()> {
        // SAFETY: the kernel fills the gradient of `x`.
        let dx = unsafe { dx.writer.host_uninit() }?;
        let grads = NormGrads {
            x: dx,
            weight: dw.host_slice()?,
            bias: db.host_slice()?,
        };
        ops::layer_norm_grad(
            [x.as_slice()?, weight.as_slice()?, dy.as_slice()?],
            eps,
            grads,
        );
        Ok(())
    }

    fn attention<'s, T: Float>(
        &self,
        site: &Site<'s>,
        heads: Heads<'_, 's, T>,
        out: &mut Array<'s, T>,
    ) -> Result<()> {
        let out = out.as_slice_mut()?;
        for_each_head(site, heads, None, |n, head, scratch| {
            head.forward(nth(out, n, head.q.rows * head.v.cols), scratch)
        })
    }

    fn attention_grad<'s, T: Float>(
        &self,
        site: &Site<'s>,
        heads: Heads<'_, 's, T>,
        dy: &Array<'s, T>,
        [dq, dk, dv]: &mut [Array<'s, T>; 3],
    ) -> Result<()> {
        let (dy, dq, dk, dv) = (
            Stack::of(dy)?,
            dq.as_slice_mut()?,
            dk.as_slice_mut()?,
            dv.as_slice_mut()?,
        );
        for_each_head(site, heads, Some(&dy), |n, head, scratch| {
            let [q, k, v] = [head.q, head.k, head.v].map(|m| m.rows * m.cols);
            head.backward(
                &dy.matrix(n),
                [nth(dq, n, q), nth(dk, n, k), nth(dv, n, v)],
                scratch,
            );
        })
    }
}

fn nth<T>(parts: &mut [T], n: usize, len: usize) -> &mut [T] {
    &mut parts[n * len..][..len]
}

fn for_each_head<T: Float>(
    site: &Site<'_>,
    Heads {
        qkv: [q, k, v],
        causal,
    }: Heads<'_, '_, T>,
    dy: Option<&Stack<'_, T>>,
    mut run: impl FnMut(usize, Head<'_, T>, &mut HeadScratch<'_, T>),
) -> Result<()> {
    let count = q.shape()[..q.ndim() - 2].iter().product();
    let (q, k, v) = (Stack::of(q)?, Stack::of(k)?, Stack::of(v)?);
    let head = |n| Head {
        q: q.matrix(n),
        k: k.matrix(n),
        v: v.matrix(n),
        causal,
    };
    let mut scores = site.full(
        &[1 + usize::from(dy.is_some()), head(0).scores_len()],
        T::ZERO,
    )?;
    let packing = head(0).packing_len(dy.map(|dy| dy.matrix(0)).as_ref());
    let mut packing = site.allocate::<T>(&Shape::new(site.op, &[packing])?)?;
    let scratch = &mut HeadScratch {
        scores: scores.as_slice_mut()?,
        packing: packing.host_scratch()?,
    };
    (0..count).for_each(|n| run(n, head(n), scratch));
    Ok(())
}
