//! Formulas, copies and dropout, element by element.

use ndspace_arena::Result;
use ndspace_ops::{self as ops, Binary, DropMask, Element, Formula, MulAdd, Pow, Unary, UnaryGrad};

use super::{
    CpuKernel, Input, Output, PlainView, ScratchView,
    strided::{Repeats, RunInputs, RunKernel, copy, for_each_run_unordered, whole_or},
};
use crate::storage::{Elements, ElementsMut};

/// A [`Formula`] as a value.
#[derive(Clone, Copy)]
pub(crate) enum AnyFormula {
    Unary(Unary),
    UnaryGrad(UnaryGrad),
    Binary(Binary),
    MulAdd(MulAdd),
    Pow(Pow),
}

macro_rules! any_formula_from {
    ($($kind:ident)*) => {$(
        impl From<$kind> for AnyFormula {
            #[inline(always)]
            fn from(formula: $kind) -> Self {
                Self::$kind(formula)
            }
        }
    )*};
}
any_formula_from!(Unary UnaryGrad Binary MulAdd Pow);

/// `formula` of the inputs. `out` has any layout, and may exist.
pub(crate) struct FormulaCall<'a> {
    pub(crate) formula: AnyFormula,
    pub(crate) inputs: &'a [Input<'a>],
    pub(crate) out: Output<'a>,
}

impl CpuKernel for FormulaCall<'_> {
    fn run(self, _: ScratchView<'_>) -> Result<()> {
        let dtype = self.out.dtype();
        match self.formula {
            AnyFormula::Unary(f) => with_float!(dtype, T => self.run_as::<T, 1>(f)),
            AnyFormula::UnaryGrad(f) => with_float!(dtype, T => self.run_as::<T, 2>(f)),
            AnyFormula::Binary(f) => with_number!(dtype, T => self.run_as::<T, 2>(f)),
            AnyFormula::MulAdd(f) => with_float!(dtype, T => self.run_as::<T, 3>(f)),
            AnyFormula::Pow(f) => with_float!(dtype, T => self.run_as::<T, 2>(f)),
        }
        Ok(())
    }
}

impl FormulaCall<'_> {
    #[inline(always)]
    fn run_as<T: Element, const N: usize>(self, formula: impl Formula<T, N>) {
        self.run_with(&mut move |inputs, out| {
            let inputs = std::array::from_fn(|input| inputs.src(input));
            out.write(|dst| formula.run(inputs, dst));
        });
    }

    /// One copy of the loop serves all formulas and types.
    #[inline(never)]
    fn run_with(self, kernel: &mut RunKernel<'_>) {
        for_each_run_unordered(self.inputs, Repeats::Single, self.out, kernel);
    }
}

/// `out` has any layout, and may exist.
pub(crate) struct CopyCall<'a> {
    pub(crate) from: Input<'a>,
    pub(crate) out: Output<'a>,
}

impl CpuKernel for CopyCall<'_> {
    /// Only the test for a single run is inlined, where most of it is known.
    #[inline(always)]
    fn run(self, _: ScratchView<'_>) -> Result<()> {
        let Self { from, out } = self;
        whole_or(&[from], Repeats::Single, out, &mut copy_run, |out, _| {
            copy(from, out)
        });
        Ok(())
    }
}

#[inline(always)]
fn copy_run(inputs: &RunInputs<'_>, out: ElementsMut<'_>) {
    let from = inputs.elements(0);
    if from.len() == out.len() {
        return out.copy_from(from);
    }
    let one = from.as_bits();
    // The type that stands for 16 bits is a float, whose -0 has a bit set.
    if with_bits!(one.dtype(), B => one.values::<B>()[0].to_f64().to_bits() == 0) {
        out.write_zeros();
    } else {
        fill(one, out.into_bits());
    }
}

fn fill(one: Elements<'_>, out: ElementsMut<'_>) {
    with_bits!(out.dtype(), B => {
        let value = one.values::<B>()[0];
        out.write_each(|_| value);
    });
}

pub(crate) struct DropoutCall<'a> {
    pub(crate) mask: DropMask,
    pub(crate) x: PlainView<'a>,
    pub(crate) out: Output<'a>,
}

impl CpuKernel for DropoutCall<'_> {
    fn run(self, _: ScratchView<'_>) -> Result<()> {
        let Self { mask, x, out } = self;
        with_float!(x.dtype(), T => out.fill(|out| ops::dropout::<T>(&mask, x.values(), out)));
        Ok(())
    }
}

#[cfg(feature = "cuda")]
mod cuda {
    use super::*;
    use crate::backend::{
        cuda::{Cuda, CudaKernel, LaunchGrid, Parameter, Walk, WalkedOperand},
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
}
