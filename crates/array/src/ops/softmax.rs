//! Softmax and the loss built on it.

use ndspace_arena::Result;
use ndspace_ops::Float;

use crate::{
    Array,
    backend::{
        Output,
        softmax::{ColumnSoftmaxCall, CrossEntropyCall, SoftmaxCall},
    },
    bail,
    context::OpContext,
};

impl<'s, T: Float> Array<'s, T> {
    /// `exp(x)` over its sum along `axis`, computed without overflow.
    #[track_caller]
    pub fn softmax(&self, axis: usize) -> Result<Self> {
        self.normalise("softmax", axis, false)
    }

    /// The logarithm of [`softmax`](Self::softmax), exact also where that rounds to 0.
    #[track_caller]
    pub fn log_softmax(&self, axis: usize) -> Result<Self> {
        self.normalise("log_softmax", axis, true)
    }

    #[track_caller]
    fn normalise(&self, op: &'static str, axis: usize, log: bool) -> Result<Self> {
        self.dims().axis(op, axis)?;
        let (context, last) = (OpContext::of(op, self), self.ndim() - 1);
        let rows = self.swap_axes(axis, last)?;
        if self.is_on_host() && axis != last && !rows.is_contiguous() {
            let (x, dims) = (self.dense(&context)?, self.dims().split(axis, axis + 1));
            return context.compute(self.dims(), |out| {
                let x = x.as_view();
                context.run(ColumnSoftmaxCall { x, dims, log, out })
            });
        }
        let rows = rows.dense(&context)?;
        let mut result = context.compute(rows.dims(), |out| {
            let x = rows.as_view();
            context.run(SoftmaxCall { x, log, out })
        })?;
        result.layout = result.layout.swap_axes(op, axis, last)?;
        Ok(result)
    }
}

/// The mean cross-entropy of `[.., classes]` logits, and its gradient if that is wanted.
#[track_caller]
pub fn cross_entropy<'s, T: Float>(
    logits: &Array<'s, T>,
    labels: &Array<'s, u32>,
    with_grad: bool,
) -> Result<(Array<'s, T>, Option<Array<'s, T>>)> {
    let context = OpContext::of("cross_entropy", logits).and(labels)?;
    if logits
        .shape()
        .split_last()
        .is_none_or(|(_, rows)| rows != labels.shape())
    {
        bail!(
            Shape,
            "cross_entropy: logits of shape {:?} do not fit labels of shape {:?}; \
             the logits need the labels' axes, then one for the classes",
            logits.shape(),
            labels.shape()
        );
    }
    let (logits, labels) = (logits.dense(&context)?, labels.dense(&context)?);
    let run = |losses: Output<'_>, grad: Option<Output<'_>>| {
        context.run(CrossEntropyCall {
            logits: logits.as_view(),
            labels: labels.as_view(),
            scale: 1.0 / labels.len() as f64,
            losses,
            grad,
        })
    };
    let (losses, grad) = context.compute_with::<T, _>(labels.dims(), |losses| {
        if with_grad {
            (context.compute(logits.dims(), |grad| run(losses, Some(grad)))).map(Some)
        } else {
            run(losses, None).map(|()| None)
        }
    })?;
    Ok((losses.mean_axis(..)?, grad))
}
