//! Element-wise ops, each defined once as a formula.

mod arithmetic;
mod binary;
mod map;
mod unary;

pub(crate) use arithmetic::flush;
pub use arithmetic::{Arithmetic, Real};
pub use binary::{Binary, MulAdd};
pub(crate) use binary::{binary_kernel, mul_add_kernel};
pub use unary::{Keeps, Unary, UnaryGrad};
pub(crate) use unary::{unary_grad_kernel, unary_kernel};

use crate::{Dst, Float, Number, Src};

/// Seals [`Formula`].
pub trait Sealed {}

/// An element-wise op with `N` inputs of type `T`.
pub trait Formula<T, const N: usize>: Sealed + Copy {
    /// The op's name in snake case, unique among all formulas.
    fn name(self) -> &'static str;

    /// Computes every element of `out`.
    ///
    /// # Panics
    /// If an input slice's length is not that of `out`, or [`Src::Dst`] meets [`Dst::Uninit`].
    fn run(self, inputs: [Src<'_, T>; N], out: Dst<'_, T>);
}

macro_rules! formulas {
    ($($type:ident: $bound:ident, $arity:literal, |$op:pat_param, $inputs:ident, $out:ident| $run:expr;)*) => {$(
        impl Sealed for $type {}

        impl<T: $bound> Formula<T, $arity> for $type {
            #[inline]
            fn name(self) -> &'static str {
                $type::name(self)
            }

            #[inline]
            fn run(self, $inputs: [Src<'_, T>; $arity], $out: Dst<'_, T>) {
                let $op = self;
                $run
            }
        }
    )*};
}

formulas! {
    Unary: Float, 1, |op, inputs, out| (T::float_kernels().unary)(op, &inputs, out);
    UnaryGrad: Float, 2, |op, inputs, out| (T::float_kernels().unary_grad)(op.0, &inputs, out);
    Binary: Number, 2, |op, inputs, out| (T::number_kernels().binary)(op, &inputs, out);
    MulAdd: Float, 3, |_, inputs, out| (T::float_kernels().mul_add)(&inputs, out);
}
