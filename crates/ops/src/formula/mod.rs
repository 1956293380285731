//! Element-wise ops, each defined once as a formula.

mod arithmetic;
mod binary;
mod map;
mod unary;

pub use arithmetic::{Arithmetic, Real};
pub(crate) use arithmetic::{add_product, flush, gated, gelu, gelu_slope};
pub use binary::{Binary, MulAdd, Pow};
pub(crate) use binary::{binary_kernel, mul_add_kernel, pow_kernel};
pub use unary::{Keeps, Unary, UnaryGrad};
pub(crate) use unary::{unary_grad_kernel, unary_kernel};

use crate::share::share_dst;
use crate::simd::MAX_LANES;
use crate::{Dst, Element, Float, Number, Src, Team};

/// Seals [`Formula`].
pub trait SealedFormula {}

/// An element-wise op with `N` inputs of type `T`.
pub trait Formula<T, const N: usize>: SealedFormula + Copy {
    /// The op's name in snake case, unique among all formulas.
    fn name(self) -> &'static str;

    /// Computes every element of `out`, and returns them.
    ///
    /// # Panics
    /// If an input slice's length is not that of `out`, or [`Src::Dst`] meets [`Dst::Uninit`].
    fn run<'o>(self, inputs: [Src<'_, T>; N], out: Dst<'o, T>) -> &'o mut [T];
}

/// About how many nanoseconds an op on `len` elements takes.
#[inline(always)]
fn cost(len: usize) -> usize {
    len / 4
}

type FormulaKernel<'a, T, const N: usize> = dyn Fn([Src<'_, T>; N], Dst<'_, T>) + Sync + 'a;

#[inline(never)]
fn share<T: Element, const N: usize>(
    inputs: [Src<'_, T>; N],
    out: Dst<'_, T>,
    kernel: &FormulaKernel<'_, T, N>,
) {
    let len = out.len();
    for input in inputs {
        if let Src::Slice(slice) = input {
            assert_eq!(slice.len(), len, "an input's length is not the output's");
        }
    }
    share_dst(cost(len), MAX_LANES, out, &|range, out| {
        let inputs = inputs.map(|input| match input {
            Src::Slice(slice) => Src::Slice(&slice[range.clone()]),
            other => other,
        });
        kernel(inputs, out);
    });
}

macro_rules! formulas {
    ($($type:ident: $bound:ident, $arity:literal, |$op:pat_param, $inputs:ident, $out:ident| $run:expr;)*) => {$(
        impl SealedFormula for $type {}

        impl<T: $bound> Formula<T, $arity> for $type {
            #[inline]
            fn name(self) -> &'static str {
                $type::name(self)
            }

            #[inline]
            #[allow(unsafe_code)]
            fn run<'o>(self, $inputs: [Src<'_, T>; $arity], mut $out: Dst<'o, T>) -> &'o mut [T] {
                let $op = self;
                let kernel = move |$inputs: [Src<'_, T>; $arity], $out: Dst<'_, T>| $run;
                if Team::suits(cost($out.len())) {
                    share($inputs, $out.reborrow(), &kernel);
                } else {
                    kernel($inputs, $out.reborrow());
                }
                // SAFETY: `Operands::map` has written every element, whole or in parts.
                unsafe { $out.assume_init() }
            }
        }
    )*};
}

formulas! {
    Unary: Float, 1, |op, inputs, out| (T::float_kernels().unary)(op, &inputs, out);
    UnaryGrad: Float, 2, |op, inputs, out| (T::float_kernels().unary_grad)(op.0, &inputs, out);
    Binary: Number, 2, |op, inputs, out| (T::number_kernels().binary)(op, &inputs, out);
    Pow: Float, 2, |_, inputs, out| (T::float_kernels().pow)(&inputs, out);
    MulAdd: Float, 3, |_, inputs, out| (T::float_kernels().mul_add)(&inputs, out);
}
