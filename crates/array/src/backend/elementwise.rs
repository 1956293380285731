//! Formulas, copies and dropout, element by element.

use ndspace_arena::Result;
use ndspace_ops::{
    self as ops, Binary, DropMask, Element, Formula, MulAdd, Pow, Src, Unary, UnaryGrad,
};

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
            let mut sources = [Src::Dst; N];
            for (input, source) in sources.iter_mut().enumerate() {
                *source = inputs.src(input);
            }
            out.write(|dst| formula.run(sources, dst));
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
