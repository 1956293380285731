//! Ops with two or three inputs.

use super::map::{Operands, named_map};
use crate::simd::{FloatSimd, Simd, enter};
use crate::{Arithmetic, Dst, Real, Src};

macro_rules! binary_ops {
    ($($(#[$doc:meta])* $variant:ident $name:ident = |$a:ident, $b:ident| $value:expr;)*) => {
        /// An element-wise op on two numbers.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Binary {
            $($(#[$doc])* $variant,)*
        }

        impl Binary {
            /// Every op.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The op's name in snake case.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => stringify!($name),)*
                }
            }

            /// The op's formula.
            pub fn eval<A: Arithmetic>(self, [a, b]: [A; 2]) -> A {
                match self {
                    $(Self::$variant => {
                        let ($a, $b) = (a, b);
                        $value
                    })*
                }
            }
        }

        pub(crate) fn binary_kernel<S: Simd>(
            op: Binary,
            inputs: &[Src<'_, S::Scalar>; 2],
            out: Dst<'_, S::Scalar>,
        ) {
            let cpu = S::new();
            Operands::with(cpu, inputs, out, |operands| match op {
                $(Binary::$variant => named_map!($name, cpu, operands, |[$a, $b]| $value),)*
            });
        }
    };
}

binary_ops! {
    /// `a + b`
    Add add = |a, b| a + b;
    /// `a - b`
    Sub sub = |a, b| a - b;
    /// `a * b`
    Mul mul = |a, b| a * b;
    /// `a / b`. For integers it rounds down, and is 0 if `b` is.
    Div div = |a, b| a / b;
    /// The larger value, or NaN if either is.
    Maximum maximum = |a, b| a.maximum(b);
    /// The smaller value, or NaN if either is.
    Minimum minimum = |a, b| a.minimum(b);
}

/// `a * b + c`, rounded once on every instruction set but the portable one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MulAdd;

impl MulAdd {
    /// The op's name in snake case.
    pub const fn name(self) -> &'static str {
        "mul_add"
    }

    /// The op's formula.
    #[inline(always)]
    pub fn eval<R: Real>(self, [a, b, c]: [R; 3]) -> R {
        a.mul_add(b, c)
    }
}

pub(crate) fn mul_add_kernel<S: FloatSimd>(
    inputs: &[Src<'_, S::Scalar>; 3],
    out: Dst<'_, S::Scalar>,
) {
    let cpu = S::new();
    Operands::with(cpu, inputs, out, |operands| {
        enter!(
            S,
            cpu,
            operands.map(
                cpu,
                #[inline(always)]
                |values| MulAdd.eval(values),
            )
        )
    });
}

/// `x` to the power `p`, with the special cases of IEEE 754, where `p` is neither 0 nor odd.
/// Repeated squaring serves those better.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Pow;

impl Pow {
    /// The op's name in snake case.
    pub const fn name(self) -> &'static str {
        "pow"
    }

    /// The op's formula.
    #[inline(always)]
    pub fn eval<R: Real>(self, [x, p]: [R; 2]) -> R {
        // The sign is dropped under a whole exponent, and from the values that equal their double.
        let base = R::select(p.floor().equal(p), x.abs(), x);
        let base = R::select((x + x).equal(x), x.abs(), base);
        let one = x.constant(1.0);
        R::select(base.equal(one), one, (base.ln() * p).exp())
    }
}

pub(crate) fn pow_kernel<S: FloatSimd>(inputs: &[Src<'_, S::Scalar>; 2], out: Dst<'_, S::Scalar>) {
    let cpu = S::new();
    Operands::with(cpu, inputs, out, |operands| {
        enter!(
            S,
            cpu,
            operands.map(
                cpu,
                #[inline(always)]
                |values| Pow.eval(values),
            )
        )
    });
}
