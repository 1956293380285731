//! Casts, comparisons and selection.

use ndspace_arena::Result;
use ndspace_ops::DType;

use super::{Cuda, CudaKernel, LaunchGrid, Walk, WalkedOperand};
use crate::backend::{
    Input, ScratchView,
    logic::{CastCall, ClosureCall, CompareCall, SelectCall},
};

impl CudaKernel for CastCall<'_> {
    fn queue(self, cuda: Cuda, _: ScratchView<'_>) -> Result<()> {
        use DType::{BF16, Bool, F16, F32, F64, I32, I64, U8, U32};
        let Self { x, out } = self;
        let cases = [Bool, U8, I32, U32, I64, F32, F64, F16, BF16];
        let to = cases.iter().position(|&to| to == out.dtype());
        let to = to.expect("the kernel has a case for each type") as u32;
        let walk = Walk::new(out.layout.shape(), [Some(x.layout), None, None, None]);
        let from = WalkedOperand::of(Input::View(x));
        let parameters = parameters![to, &walk, from.start, from.number, out];
        cuda.launch("cast", x.dtype(), LaunchGrid::each(walk.count), parameters)
    }
}

impl CudaKernel for CompareCall<'_> {
    fn queue(self, cuda: Cuda, _: ScratchView<'_>) -> Result<()> {
        let (how, [a, b]) = (self.how as u32, self.inputs.map(WalkedOperand::of));
        let walk = Walk::new(self.out.layout.shape(), [a.layout, b.layout, None, None]);
        let grid = LaunchGrid::each(walk.count);
        let parameters = parameters![how, &walk, a.start, a.number, b.start, b.number, self.out];
        cuda.launch("compare", self.dtype, grid, parameters)
    }
}

impl CudaKernel for SelectCall<'_> {
    fn queue(self, cuda: Cuda, _: ScratchView<'_>) -> Result<()> {
        let ([mask, a, b], out) = (self.inputs.map(WalkedOperand::of), self.out);
        let layouts = [mask.layout, a.layout, b.layout, Some(out.layout)];
        let (walk, dtype) = (Walk::new(out.layout.shape(), layouts), out.dtype());
        let (mask, mask_number) = (mask.start, mask.number);
        let parameters = parameters![
            &walk,
            mask,
            mask_number,
            a.start,
            a.number,
            b.start,
            b.number,
            out
        ];
        cuda.launch("select", dtype, LaunchGrid::each(walk.count), parameters)
    }
}

impl CudaKernel for ClosureCall<'_> {
    fn queue(self, cuda: Cuda, _: ScratchView<'_>) -> Result<()> {
        Err(cuda.needs_host())
    }
}
