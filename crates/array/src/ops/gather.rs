//! Picking and joining.

use std::borrow::Borrow;

use ndspace_arena::{Result, Scope};
use ndspace_ops::{Element, Number};

use crate::{
    Array,
    backend::{
        PlainView,
        concat::{ConcatCall, PartAt},
        gather::{GatherCall, ScatterAddCall},
    },
    bail,
    context::OpContext,
    geometry::Shape,
};

impl<'s, T: Element> Array<'s, T> {
    /// The entries at `indices` along `axis`, which the axes of `indices` replace.
    #[track_caller]
    pub fn take(&self, axis: usize, indices: &Array<'s, u32>) -> Result<Self> {
        self.take_with(&OpContext::of("take", self).and(indices)?, axis, indices)
    }

    /// The arrays end to end along `axis`. Their other axes must match.
    #[track_caller]
    pub fn concat(axis: usize, parts: &[impl Borrow<Self>]) -> Result<Self> {
        Self::concat_as("concat", axis, parts)
    }

    /// [`concat`](Self::concat), under the name that errors and recordings give it.
    #[track_caller]
    pub(super) fn concat_as(
        op: &'static str,
        axis: usize,
        parts: &[impl Borrow<Self>],
    ) -> Result<Self> {
        let (context, first) = Self::context_of_all(op, parts)?;
        let (others, mut len) = (first.replace(op, axis, &[0])?, 0usize);
        for part in parts.iter().map(Borrow::borrow) {
            if part.ndim() != first.len() || part.dims().replace(op, axis, &[0])? != others {
                bail!(
                    Shape,
                    "{op}: shapes {first:?} and {:?} differ in more than axis {axis}",
                    part.shape()
                );
            }
            len = len.saturating_add(part.shape()[axis]);
        }
        let part = |n: usize| {
            let PlainView { buffer, layout } = parts[n].borrow().as_view();
            (buffer, *layout)
        };
        let shape = first.replace(op, axis, &[len])?;
        Self::join(&context, &shape, axis, parts.len(), &part)
    }

    /// Arrays of one shape, side by side along a new axis at `axis`.
    #[track_caller]
    pub fn stack(axis: usize, parts: &[impl Borrow<Self>]) -> Result<Self> {
        let op = "stack";
        let (context, first) = Self::context_of_all(op, parts)?;
        if let Some(odd) = parts
            .iter()
            .map(Borrow::borrow)
            .find(|part| *part.dims() != first)
        {
            bail!(Shape, "{op}: shapes {first:?} and {:?} differ", odd.shape());
        }
        let one = parts[0].borrow().layout.insert_axis(op, axis)?;
        let part = |n: usize| {
            let PlainView { buffer, layout } = parts[n].borrow().as_view();
            let layout = layout.insert_axis(op, axis);
            (buffer, layout.expect("it has the shape of the first part"))
        };
        let shape = one.shape().replace(op, axis, &[parts.len()])?;
        Self::join(&context, &shape, axis, parts.len(), &part)
    }

    fn join<'a>(
        context: &OpContext<'s>,
        shape: &Shape,
        axis: usize,
        count: usize,
        part: &'a PartAt<'a>,
    ) -> Result<Self> {
        context.compute(shape, |out| {
            context.run(ConcatCall {
                axis,
                count,
                part,
                out,
            })
        })
    }

    /// The context of an op on all `parts`, and the shape of the first.
    #[track_caller]
    fn context_of_all(
        op: &'static str,
        parts: &[impl Borrow<Self>],
    ) -> Result<(OpContext<'s>, Shape)> {
        let Some(first) = parts.first().map(Borrow::borrow) else {
            bail!(Argument, "{op}: there are no arrays to join");
        };
        let context = parts
            .iter()
            .try_fold(OpContext::of(op, first), |context, part| {
                context.and(part.borrow())
            })?;
        Ok((context, *first.dims()))
    }

    fn take_with(
        &self,
        context: &OpContext<'s>,
        axis: usize,
        indices: &Array<'s, u32>,
    ) -> Result<Self> {
        let shape = self.dims().replace(context.op, axis, indices.shape())?;
        let dims = self.dims().split(axis, axis + 1);
        let (x, indices) = (self.dense(context)?, indices.dense(context)?);
        context.compute(&shape, |out| {
            let (x, indices) = (x.as_view(), indices.as_view());
            context.run(GatherCall {
                x,
                dims,
                indices,
                out,
            })
        })
    }
}

/// The rows of `x` at `rows`, in `scope` whatever the homes of the two.
#[track_caller]
pub fn take_in<'s, T: Element>(
    x: &Array<'s, T>,
    rows: &Array<'s, u32>,
    scope: &'s Scope,
) -> Result<Array<'s, T>> {
    let context = OpContext::scope("take", scope);
    context.admit(x)?;
    context.admit(rows)?;
    x.take_with(&context, 0, rows)
}

/// Adds each entry of `x` to the entry of `out` that [`Array::take`] would have read it from.
#[track_caller]
pub fn scatter_add<'s, T: Number>(
    out: &mut Array<'_, T>,
    axis: usize,
    indices: &Array<'s, u32>,
    x: &Array<'s, T>,
) -> Result<()> {
    let context = OpContext::of("scatter_add", x).and(indices)?;
    context.admit(out)?;
    let taken = out.dims().replace(context.op, axis, indices.shape())?;
    if taken != *x.dims() {
        bail!(
            Shape,
            "scatter_add: the indices pick shape {taken:?}, but the values have {:?}",
            x.shape()
        );
    }
    let dims = out.dims().split(axis, axis + 1);
    let (x, indices) = (x.dense(&context)?, indices.dense(&context)?);
    context.run(ScatterAddCall {
        x: x.as_view(),
        dims,
        indices: indices.as_view(),
        out: out.dense_output(context.op)?,
    })
}
