//! Attention, layer normalisation and dropout on the CPU.

use ndspace_arena::Result;
use ndspace_ops as ops;
use ndspace_ops::{DropMask, Float, Head, HeadScratch, NormGrads, SelfAttention};

use super::{Host, Stack};
use crate::{
    Array, Mask,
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
        let out = [out.as_slice_mut()?];
        for_each_head(site, heads, None, out, |_, head, [out], scratch| {
            head.forward(out, scratch)
        })
    }

    fn attention_grad<'s, T: Float>(
        &self,
        site: &Site<'s>,
        heads: Heads<'_, 's, T>,
        dy: &Array<'s, T>,
        [dq, dk, dv]: &mut [Array<'s, T>; 3],
    ) -> Result<()> {
        let dy = Stack::of(dy)?;
        let grads = [dq.as_slice_mut()?, dk.as_slice_mut()?, dv.as_slice_mut()?];
        for_each_head(site, heads, Some(&dy), grads, |n, head, grads, scratch| {
            head.backward(&dy.matrix(n), grads, scratch);
        })
    }

    fn self_attention<'s, T: Float>(
        &self,
        site: &Site<'s>,
        stacked: &Array<'s, T>,
        mask: Mask,
        dy: Option<&Array<'s, T>>,
    ) -> Result<Array<'s, T>> {
        let attention = SelfAttention {
            stacked: stacked.as_slice()?,
            shape: [0, 1, 3, 4].map(|axis| stacked.shape()[axis]),
            causal: mask == Mask::Causal,
        };
        let dy = dy.map(Array::as_slice).transpose()?;
        let shape = Shape::new(site.op, dy.map_or(&attention.shape, |_| stacked.shape()))?;
        site.compute(&shape, |out| {
            let mut scratch =
                site.allocate::<T>(&Shape::new(site.op, &[attention.scratch_len(dy)])?)?;
            // SAFETY: both kernels fill their output.
            let (out, scratch) = (
                unsafe { out.writer.host_uninit() }?,
                scratch.host_scratch()?,
            );
            match dy {
                None => attention.forward(out, scratch),
                Some(dy) => attention.backward(dy, out, scratch),
            };
            Ok(())
        })
    }
}

fn for_each_head<T: Float, const N: usize>(
    site: &Site<'_>,
    Heads {
        qkv: [q, k, v],
        causal,
    }: Heads<'_, '_, T>,
    dy: Option<&Stack<'_, T>>,
    outputs: [&mut [T]; N],
    run: impl Fn(usize, Head<'_, T>, [&mut [T]; N], &mut HeadScratch<'_, T>) + Sync,
) -> Result<()> {
    let count = q.shape()[..q.ndim() - 2].iter().product();
    let (q, k, v) = (Stack::of(q)?, Stack::of(k)?, Stack::of(v)?);
    let head = |n| Head {
        q: q.matrix(n),
        k: k.matrix(n),
        v: v.matrix(n),
        causal,
    };
    let (first, dy) = (head(0), dy.map(|dy| dy.matrix(0)));
    let len = first.scratch_len(dy.as_ref());
    let mut scratch = site.allocate::<T>(&Shape::new(site.op, &[len])?)?;
    let scratch = scratch.host_scratch()?;
    first.share(
        count,
        dy.as_ref(),
        outputs,
        scratch,
        |n, outputs, scratch| run(n, head(n), outputs, scratch),
    );
    Ok(())
}
