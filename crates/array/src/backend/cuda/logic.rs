//! Casts, comparisons and selection.

use ndspace_arena::Result;
use ndspace_ops::DType;

use super::{Cuda, CudaKernel, PackedWalk, WalkedOperand, moved_as};
use crate::backend::{
    Output, ScratchView,
    logic::{CastCall, ClosureCall, CompareCall, SelectCall},
};

impl CudaKernel for CastCall<'_> {
    fn queue(self, cuda: Cuda, _: ScratchView<'_>) -> Result<()> {
        use DType::{BF16, Bool, F16, F32, F64, I32, I64, U8, U32};
        let Self { x, out } = self;
        let cases = [Bool, U8, F16, BF16, I32, U32, F32, I64, F64];
        let to = cases.iter().position(|&to| to == out.dtype());
        let to = to.expect("the kernel has a case for each type") as u32;
        let walk = PackedWalk::new(out.layout.shape(), [Some(x.layout), Some(out.layout)]);
        cuda.launch(
            "cast",
            x.dtype(),
            walk.grid(),
            parameters![to, &walk, x, out],
        )
    }
}

impl CudaKernel for CompareCall<'_> {
    fn queue(self, cuda: Cuda, _: ScratchView<'_>) -> Result<()> {
        let (how, [a, b]) = (self.how as u32, self.inputs.map(WalkedOperand::of));
        let layout = self.out.layout;
        let walk = PackedWalk::new(layout.shape(), [a.layout, b.layout, Some(layout)]);
        let parameters = parameters![how, &walk, a.start, a.number, b.start, b.number, self.out];
        cuda.launch("compare", self.dtype, walk.grid(), parameters)
    }
}

impl CudaKernel for SelectCall<'_> {
    fn queue(self, cuda: Cuda, _: ScratchView<'_>) -> Result<()> {
        select(cuda, self.inputs.map(WalkedOperand::of), self.out)
    }
}

pub(super) fn select(
    cuda: Cuda,
    [mask, a, b]: [WalkedOperand<'_>; 3],
    out: Output<'_>,
) -> Result<()> {
    let layouts = [mask.layout, a.layout, b.layout, Some(out.layout)];
    let (walk, dtype) = (PackedWalk::new(out.layout.shape(), layouts), out.dtype());
    let (mask, flag) = (mask.start, mask.number);
    let parameters = parameters![&walk, mask, flag, a.start, a.number, b.start, b.number, out];
    cuda.launch("select", moved_as(dtype), walk.grid(), parameters)
}

impl CudaKernel for ClosureCall<'_> {
    fn queue(self, cuda: Cuda, _: ScratchView<'_>) -> Result<()> {
        Err(cuda.needs_host())
    }
}
