//! Attention and its gradients.

use ndspace_arena::Result;
use ndspace_ops::{self as ops, Float, Head};

use super::{CpuKernel, Output, PlainView, ScratchSize, ScratchView, matmul::Matrices};

/// Queries, keys and values, shaped `[.., positions, width]`. None is empty, and the strides of the
/// last two axes are not negative.
///
/// The heads of the queries are split evenly, and in order, among those of the keys and values, and
/// among the rows of `keep`.
pub(crate) struct Heads<'a> {
    pub(crate) qkv: [PlainView<'a>; 3],
    pub(crate) causal: bool,
    /// Shaped `[.., keys]`.
    pub(crate) keep: Option<PlainView<'a>>,
}

impl<'a> Heads<'a> {
    /// How many heads the queries have, and how many the keys.
    pub(super) fn counts(&self) -> [usize; 2] {
        [0, 1].map(|which| self.qkv[which].shape().iter().rev().skip(2).product())
    }

    /// The head of each number.
    fn each<T: Float>(&self) -> impl Fn(usize) -> Head<'a, T> + Sync + use<'a, T> {
        let ([q, k, v], causal) = (self.qkv.each_ref().map(Matrices::of), self.causal);
        let ([heads, key_heads], keys) = (self.counts(), k.first().rows);
        let keep = self.keep.as_ref().map(PlainView::values::<bool>);
        move |n| Head {
            q: q.get(n),
            k: k.get(n / (heads / key_heads)),
            v: v.get(n / (heads / key_heads)),
            causal,
            keep: keep.map(|keep| &keep[n / (heads / (keep.len() / keys)) * keys..][..keys]),
        }
    }

    fn scratch(&self, dy: Option<&PlainView<'_>>) -> ScratchSize {
        with_float!(self.qkv[0].dtype(), T => {
            let dy = dy.map(|dy| Matrices::of(dy).first());
            ScratchSize::of::<T>(self.each::<T>()(0).scratch_len(dy.as_ref()))
        })
    }
}

/// On the CPU, `out` exists.
pub(crate) struct AttentionCall<'a> {
    pub(crate) heads: Heads<'a>,
    pub(crate) out: Output<'a>,
}

impl CpuKernel for AttentionCall<'_> {
    fn scratch(&self) -> ScratchSize {
        self.heads.scratch(None)
    }

    fn run(self, scratch: ScratchView<'_>) -> Result<()> {
        with_float!(self.out.dtype(), T => {
            let ([heads, _], head) = (self.heads.counts(), self.heads.each::<T>());
            head(0).share(heads, None, [self.out.values()], scratch.slots(), |n, [out], scratch| {
                head(n).forward(out, scratch);
            });
        });
        Ok(())
    }
}

/// On the CPU, `grads` exist and hold zeros. `dy` has strides as the heads do.
pub(crate) struct AttentionGradCall<'a> {
    pub(crate) heads: Heads<'a>,
    pub(crate) dy: PlainView<'a>,
    pub(crate) grads: [Output<'a>; 3],
}

impl CpuKernel for AttentionGradCall<'_> {
    fn scratch(&self) -> ScratchSize {
        self.heads.scratch(Some(&self.dy))
    }

    fn run(self, scratch: ScratchView<'_>) -> Result<()> {
        with_float!(self.dy.dtype(), T => self.run_as::<T>(scratch));
        Ok(())
    }
}

impl AttentionGradCall<'_> {
    /// The heads that share their keys add to the same gradients, so one thread takes them all.
    fn run_as<T: Float>(self, scratch: ScratchView<'_>) {
        let ([heads, groups], head) = (self.heads.counts(), self.heads.each::<T>());
        let (dy, size) = (Matrices::<T>::of(&self.dy), heads / groups);
        head(0).share(
            groups,
            Some(&dy.first()),
            self.grads.map(Output::values),
            scratch.slots(),
            |group, [dq, dk, dv], scratch| {
                for (n, dq) in (group * size..).zip(dq.chunks_exact_mut(dq.len() / size)) {
                    head(n).backward(&dy.get(n), [dq, dk, dv], scratch);
                }
            },
        );
    }
}

/// From `[sequences, positions, 3, heads, width]`, which is not empty, to
/// `[sequences, positions, heads, width]`. Given that result's gradient, it gives that of `stacked`.
pub(crate) struct SelfAttentionCall<'a> {
    pub(crate) stacked: PlainView<'a>,
    pub(crate) causal: bool,
    /// Shaped `[sequences, positions]`.
    pub(crate) keep: Option<PlainView<'a>>,
    pub(crate) dy: Option<PlainView<'a>>,
    pub(crate) out: Output<'a>,
}

impl<'a> SelfAttentionCall<'a> {
    fn operands<T: Float>(&self) -> (ops::StackedHeads<'a, T>, Option<&'a [T]>) {
        let attention = ops::StackedHeads {
            stacked: self.stacked.values(),
            shape: [0, 1, 3, 4].map(|axis| self.stacked.shape()[axis]),
            causal: self.causal,
            keep: self.keep.as_ref().map(PlainView::values),
        };
        (attention, self.dy.as_ref().map(PlainView::values))
    }
}

impl CpuKernel for SelfAttentionCall<'_> {
    fn scratch(&self) -> ScratchSize {
        with_float!(self.out.dtype(), T => {
            let (attention, dy) = self.operands::<T>();
            ScratchSize::of::<T>(attention.scratch_len(dy))
        })
    }

    fn run(self, scratch: ScratchView<'_>) -> Result<()> {
        with_float!(self.out.dtype(), T => {
            let (attention, dy) = self.operands::<T>();
            self.out.fill(|out| match dy {
                None => attention.forward(out, scratch.slots()),
                Some(dy) => attention.backward(dy, out, scratch.slots()),
            });
        });
        Ok(())
    }
}
