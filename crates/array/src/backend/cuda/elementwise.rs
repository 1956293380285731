//! Formulas, copies and dropout.

use ndspace_arena::Result;

use super::{
    Cuda, CudaKernel, LaunchGrid, PACK, PackedWalk, Parameter, WalkedOperand, logic::select,
};
use crate::backend::{
    Input, ScratchView,
    elementwise::{AnyFormula, CopyCall, DropoutCall, FormulaCall},
};

impl CudaKernel for FormulaCall<'_> {
    fn queue(self, cuda: Cuda, _: ScratchView<'_>) -> Result<()> {
        let code = ndspace_cuda::formula_code(match self.formula {
            AnyFormula::Unary(formula) => formula.name(),
            AnyFormula::UnaryGrad(formula) => formula.name(),
            AnyFormula::Binary(formula) => formula.name(),
            AnyFormula::MulAdd(formula) => formula.name(),
            AnyFormula::Pow(formula) => formula.name(),
        });
        let (dtype, layout) = (self.out.dtype(), self.out.layout);
        let out = self.out.into_address();
        let [a, b, c] = std::array::from_fn(|input| match self.inputs.get(input) {
            Some(Input::Output) => WalkedOperand::at(out, dtype, Some(layout)),
            Some(&input) => WalkedOperand::of(input),
            None => WalkedOperand::unused(dtype),
        });
        let walk = PackedWalk::new(layout.shape(), [a.layout, b.layout, c.layout, Some(layout)]);
        let parameters = parameters![
            code, &walk, a.start, a.number, b.start, b.number, c.start, c.number, out
        ];
        cuda.launch("map", dtype, walk.grid(), parameters)
    }
}

impl CudaKernel for CopyCall<'_> {
    fn queue(self, cuda: Cuda, _: ScratchView<'_>) -> Result<()> {
        let from = WalkedOperand::of(self.from);
        let unused = WalkedOperand::unused(self.out.dtype());
        select(
            cuda,
            [WalkedOperand::of(Input::number(&true)), from, unused],
            self.out,
        )
    }
}

impl CudaKernel for DropoutCall<'_> {
    fn queue(self, cuda: Cuda, _: ScratchView<'_>) -> Result<()> {
        let Self { mask, x, out } = self;
        let ([first, second], scale) = (mask.keys, Parameter::float(x.dtype(), mask.scale));
        let parameters = parameters![x.len(), first, second, mask.threshold, scale, x, out];
        let grid = LaunchGrid::each(x.len().div_ceil(PACK));
        cuda.launch("dropout", x.dtype(), grid, parameters)
    }
}
