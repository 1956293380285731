//! Element-wise calls whose operands differ in type: casts, comparisons, selection and closures.

use std::hint::select_unpredictable;

use ndspace_arena::Result;
use ndspace_ops::{DType, Element};

use super::{
    CpuKernel, Input, Output, PlainView, ScratchView,
    strided::{Repeats, RunKernel, for_each_run, for_each_run_unordered},
};
use crate::storage::{Elements, ElementsMut};

/// Converts `x`, of any layout, to the output's type.
pub(crate) struct CastCall<'a> {
    pub(crate) x: PlainView<'a>,
    pub(crate) out: Output<'a>,
}

impl CpuKernel for CastCall<'_> {
    fn run(self, _: ScratchView<'_>) -> Result<()> {
        let Self { x, out } = self;
        let cast: fn(Elements<'_>, ElementsMut<'_>) =
            with_element!(x.dtype(), T => with_element!(out.dtype(), U => cast::<T, U>));
        for_each_run_unordered(
            &[Input::View(x)],
            Repeats::Expanded,
            out,
            &mut |inputs, out| {
                cast(inputs.elements(0), out);
            },
        );
        Ok(())
    }
}

fn cast<T: Element, U: Element>(x: Elements<'_>, out: ElementsMut<'_>) {
    out.write(|out| ndspace_ops::cast::<T, U>(x.values(), out));
}

/// The `compare` kernel of CUDA knows these by their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessEqual,
}

/// Compares two inputs of `dtype`.
pub(crate) struct CompareCall<'a> {
    pub(crate) how: Comparison,
    pub(crate) dtype: DType,
    pub(crate) inputs: [Input<'a>; 2],
    pub(crate) out: Output<'a>,
}

impl CpuKernel for CompareCall<'_> {
    fn run(self, _: ScratchView<'_>) -> Result<()> {
        let compare: fn(Comparison, [Elements<'_>; 2], ElementsMut<'_>) =
            with_element!(self.dtype, T => compare::<T>);
        for_each_run_unordered(
            &self.inputs,
            Repeats::Expanded,
            self.out,
            &mut |inputs, out| {
                compare(self.how, [inputs.elements(0), inputs.elements(1)], out);
            },
        );
        Ok(())
    }
}

fn compare<T: Element>(how: Comparison, [a, b]: [Elements<'_>; 2], out: ElementsMut<'_>) {
    let (a, b) = (&a.values::<T>()[..out.len()], &b.values::<T>()[..out.len()]);
    match how {
        Comparison::Less => out.write_each(|i| a[i] < b[i]),
        Comparison::LessEqual => out.write_each(|i| a[i] <= b[i]),
        _ => out.write_each(|i| (a[i] == b[i]) == (how == Comparison::Equal)),
    }
}

/// Of the inputs `[mask, a, b]`, takes `a` where the mask holds and `b` elsewhere.
pub(crate) struct SelectCall<'a> {
    pub(crate) inputs: [Input<'a>; 3],
    pub(crate) out: Output<'a>,
}

impl CpuKernel for SelectCall<'_> {
    fn run(self, _: ScratchView<'_>) -> Result<()> {
        for_each_run_unordered(
            &self.inputs,
            Repeats::Expanded,
            self.out,
            &mut |inputs, out| {
                let (a, b) = (inputs.elements(1).as_bits(), inputs.elements(2).as_bits());
                let (mask, out) = (inputs.values::<bool>(0, out.len()), out.into_bits());
                with_bits!(out.dtype(), B => {
                    let (a, b) = (&a.values::<B>()[..mask.len()], &b.values::<B>()[..mask.len()]);
                    out.write_each(|i| select_unpredictable(mask[i], a[i], b[i]));
                });
            },
        );
        Ok(())
    }
}

/// Runs a loop around the user's closure, in row-major order. Only the CPU can. Without inputs,
/// all of the output is one run.
pub(crate) struct ClosureCall<'a> {
    pub(crate) inputs: &'a [Input<'a>],
    pub(crate) kernel: &'a mut RunKernel<'a>,
    pub(crate) out: Output<'a>,
}

impl CpuKernel for ClosureCall<'_> {
    #[inline(always)]
    fn run(self, _: ScratchView<'_>) -> Result<()> {
        for_each_run(self.inputs, Repeats::Expanded, self.out, self.kernel);
        Ok(())
    }
}
