//! Softmax and cross-entropy.

use ndspace_arena::Result;

use super::{Address, Cuda, CudaKernel, Lanes, Parameter};
use crate::backend::{
    PlainView, ScratchView,
    softmax::{CrossEntropyCall, SoftmaxCall},
};

impl CudaKernel for SoftmaxCall<'_> {
    fn queue(self, cuda: Cuda, _: ScratchView<'_>) -> Result<()> {
        let Self { x, log, out } = self;
        with_totals(cuda, x, x.len() / x.columns().max(1), |rows, parts| {
            let parameters = parameters![rows, parts, log, x, out];
            cuda.launch("softmax", x.dtype(), rows.grid(), parameters)
        })
    }
}

impl CudaKernel for CrossEntropyCall<'_> {
    fn queue(self, cuda: Cuda, _: ScratchView<'_>) -> Result<()> {
        let (x, labels, losses, grad) = (self.logits, self.labels, self.losses, self.grad);
        let scale = Parameter::float(x.dtype(), self.scale);
        with_totals(cuda, x, labels.len(), |rows, parts| {
            // The kernel checks each label.
            cuda.0.checking(|fault| {
                let parameters = parameters![rows, parts, x, labels, losses, scale, grad, fault];
                cuda.launch("cross_entropy", x.dtype(), rows.grid(), parameters)
            })
        })
    }
}

/// Gives `launch` the `rows` of `x` and, if they are cut, the totals of their parts.
fn with_totals(
    cuda: Cuda,
    x: PlainView<'_>,
    rows: usize,
    launch: impl FnOnce(&Lanes, Option<Address>) -> Result<()>,
) -> Result<()> {
    let rows = &Lanes::cut([rows, x.columns(), 1], 2 * x.dtype().size());
    rows.with_results(cuda, |parts| {
        if rows.is_cut() {
            let parameters = parameters![rows, x, parts];
            cuda.launch("softmax_parts", x.dtype(), rows.grid(), parameters)?;
        }
        launch(rows, parts)
    })
}
