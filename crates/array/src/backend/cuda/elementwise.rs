//! Formulas, copies and dropout.

use ndspace_arena::Result;

use super::{Cuda, CudaKernel, LaunchGrid, Parameter, Walk, WalkedOperand};
use crate::backend::{
    Input, ScratchView,
    elementwise::{AnyFormula, CopyCall, DropoutCall, FormulaCall},
    logic::SelectCall,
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
        let walk = Walk::new(layout.shape(), [a.layout, b.layout, c.layout, Some(layout)]);
        let parameters = parameters![
            code, &walk, a.start, a.number, b.start, b.number, c.start, c.number, out
        ];
        cuda.launch("map", dtype, LaunchGrid::each(walk.count), parameters)
    }
}

impl CudaKernel for CopyCall<'_> {
    fn queue(self, cuda: Cuda, scratch: ScratchView<'_>) -> Result<()> {
        let inputs = [Input::number(&true), self.from, self.from];
        let out = self.out;
        SelectCall { inputs, out }.queue(cuda, scratch)
    }
}

impl CudaKernel for DropoutCall<'_> {
    fn queue(self, cuda: Cuda, _: ScratchView<'_>) -> Result<()> {
        let Self { mask, x, out } = self;
        let ([first, second], scale) = (mask.keys, Parameter::float(x.dtype(), mask.scale));
        let parameters = parameters![x.len(), first, second, mask.threshold, scale, x, out];
        cuda.launch("dropout", x.dtype(), LaunchGrid::each(x.len()), parameters)
    }
}
