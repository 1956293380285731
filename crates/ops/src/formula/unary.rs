//! Functions of one float, with their gradients. To add one, add an entry to the table.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use super::map::{Operands, named_map};
use super::{add_product, gated};
use crate::simd::FloatSimd;
use crate::{Dst, Real, Src};

/// Which value of the forward pass an op's gradient reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Keeps {
    /// The op's argument.
    Input,
    /// The op's result.
    Output,
}

/// The gradient of a [`Unary`] op: maps `[kept, dy]` to `dx`, where [`Unary::keeps`] says
/// what `kept` is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct UnaryGrad(pub Unary);

// The first token is a `$`, which the nested macro needs for its own parameter.
macro_rules! unary_ops {
    ($d:tt $(
        $(#[$doc:meta])*
        $variant:ident $method:ident = |$x:ident| $value:expr,
        $keeps:ident |$kept:pat_param, $dy:pat_param| $gradient:expr;
    )*) => {
        /// An element-wise function of one float.
        ///
        /// The error bounds are measured against scalar `f64` maths, for `f32` and `f64` alike.
        /// An ULP is one unit in the last place of the result, and ε is the type's `EPSILON`.
        /// At an infinity, a function and its gradient give their limit, if they have one.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Unary {
            $($(#[$doc])* $variant,)*
        }

        impl Unary {
            /// Every op.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The op's name in snake case.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => stringify!($method),)*
                }
            }

            /// Which value [`UnaryGrad`] needs.
            pub const fn keeps(self) -> Keeps {
                match self {
                    $(Self::$variant => Keeps::$keeps,)*
                }
            }

            /// The op's formula.
            pub fn eval<R: Real>(self, [x]: [R; 1]) -> R {
                match self {
                    $(Self::$variant => {
                        let $x = x;
                        $value
                    })*
                }
            }
        }

        impl UnaryGrad {
            /// The op's name with `_grad` appended.
            pub const fn name(self) -> &'static str {
                match self.0 {
                    $(Unary::$variant => concat!(stringify!($method), "_grad"),)*
                }
            }

            /// The gradient's formula.
            pub fn eval<R: Real>(self, [kept, dy]: [R; 2]) -> R {
                match self.0 {
                    $(Unary::$variant => {
                        let ($kept, $dy) = (kept, dy);
                        $gradient
                    })*
                }
            }
        }

        pub(crate) fn unary_kernel<S: FloatSimd>(
            op: Unary,
            inputs: &[Src<'_, S::Scalar>; 1],
            out: Dst<'_, S::Scalar>,
        ) {
            let cpu = S::new();
            Operands::with(cpu, inputs, out, |operands| match op {
                $(Unary::$variant => named_map!($method, cpu, operands, |[$x]| $value),)*
            });
        }

        pub(crate) fn unary_grad_kernel<S: FloatSimd>(
            op: Unary,
            inputs: &[Src<'_, S::Scalar>; 2],
            out: Dst<'_, S::Scalar>,
        ) {
            let cpu = S::new();
            Operands::with(cpu, inputs, out, |operands| match op {
                $(Unary::$variant => named_map!($method, cpu, operands, |[$kept, $dy]| $gradient),)*
            });
        }

        /// Calls a macro with the documentation, variant and method name of every [`Unary`] op.
        ///
        /// ```
        /// macro_rules! names {
        ///     ($($(#[$doc:meta])* $variant:ident $method:ident;)*) => {
        ///         const NAMES: &[&str] = &[$(stringify!($method)),*];
        ///     };
        /// }
        /// ndspace_ops::for_each_unary!(names);
        /// assert_eq!(NAMES[0], ndspace_ops::Unary::ALL[0].name());
        /// ```
        #[macro_export]
        macro_rules! for_each_unary {
            ($d callback:ident) => {
                $d callback! { $($(#[$doc])* $variant $method;)* }
            };
        }
    };
}

unary_ops! { $
    /// `max(x, 0)`. NaN stays NaN.
    Relu relu = |x| zero_unless_positive(x, x),
    Output |y, dy| zero_unless_positive(y, dy);

    /// `-x`.
    Neg negative = |x| -x,
    Output |_, dy| -dy;

    /// The absolute value. Its gradient at 0 is 0.
    Abs abs = |x| x.abs(),
    Input |x, dy| dy * sign(x);

    /// -1, 0 or 1, by the sign. NaN stays NaN.
    Sign sign = |x| sign(x),
    Output |_, dy| dy.constant(0.0);

    /// The largest integer that is not greater.
    Floor floor = |x| x.floor(),
    Output |_, dy| dy.constant(0.0);

    /// The smallest integer that is not less.
    Ceil ceil = |x| -(-x).floor(),
    Output |_, dy| dy.constant(0.0);

    /// The square root, correctly rounded.
    Sqrt sqrt = |x| x.sqrt(),
    Output |y, dy| dy / (y + y);

    /// `x * x`.
    Square square = |x| x * x,
    Input |x, dy| twice(dy * x);

    /// `1 / x`, correctly rounded.
    Recip recip = |x| x.constant(1.0) / x,
    Output |y, dy| -dy * y * y;

    /// The exponential, within 1.5 ULP. A result that would be denormal is 0.
    Exp exp = |x| x.exp(),
    Output |y, dy| dy * y;

    /// The natural logarithm, within 2 ULP.
    Ln ln = |x| x.ln(),
    Input |x, dy| dy / x;

    /// The sine of radians, within 3 ULP.
    Sin sin = |x| x.sin(),
    Input |x, dy| dy * x.cos();

    /// The cosine of radians, within 3 ULP.
    Cos cos = |x| x.cos(),
    Input |x, dy| -dy * x.sin();

    /// The hyperbolic tangent, within 4 ULP.
    Tanh tanh = |x| x.tanh(),
    Output |y, dy| dy * (-y).mul_add(y, y.constant(1.0));

    /// `1 / (1 + exp(-x))`, within 4 ULP. A result that would be denormal may be 0.
    Sigmoid sigmoid = |x| sigmoid(x),
    Output |y, dy| dy * (y * (y.constant(1.0) - y));

    /// The error function, within 3 ULP.
    Erf erf = |x| x.erf(),
    Input |x, dy| dy * (x.constant(FRAC_2_SQRT_PI) * (-x * x).exp());

    /// GELU: `x` times the standard normal distribution function, within 3 ε `|x|`.
    Gelu gelu = |x| x.gelu(),
    Input |x, dy| dy * x.gelu_slope();

    /// GELU in the tanh approximation that GPT-2 uses, within 3 ε `|x|` of that formula.
    GeluTanh gelu_tanh = |x| gated(x, sigmoid(x * gelu_polynomial(x, 1.0))),
    Input |x, dy| dy * gate_slope(sigmoid(x * gelu_polynomial(x, 1.0)), x * gelu_polynomial(x, 3.0));

    /// Swish, or SiLU: `x * sigmoid(x)`, within 3 ε `|x|`.
    #[doc(alias = "silu")]
    Swish swish = |x| gated(x, sigmoid(x)),
    Input |x, dy| dy * gate_slope(sigmoid(x), x);

    /// `1 / sqrt(x)`, within 1.5 ULP.
    Rsqrt rsqrt = |x| x.constant(1.0) / x.sqrt(),
    Output |y, dy| dy * y.constant(-0.5) * y * y * y;

    /// `exp(x) - 1`, within 3 ULP, also where `x` is tiny.
    #[doc(alias = "exp_m1")]
    Expm1 expm1 = |x| x.expm1(),
    Output |y, dy| dy * (y + y.constant(1.0));

    /// `ln(1 + x)`, within 3 ULP, also where `x` is tiny.
    #[doc(alias = "ln_1p")]
    Log1p log1p = |x| log1p(x),
    Input |x, dy| dy / (x + x.constant(1.0));

    /// `ln(1 + exp(x))`, within 4 ULP, or just `x` above 20, as in PyTorch. A result that would be
    /// denormal is 0.
    Softplus softplus = |x| above_twenty(x, x, log1p(x.exp())),
    Input |x, dy| above_twenty(x, dy, dy * sigmoid(x));
}

#[inline(always)]
fn log1p<R: Real>(x: R) -> R {
    let (zero, one) = (x.constant(0.0), x.constant(1.0));
    let sum = one + x;
    // What the sum lost by rounding, to first order. It is NaN where the logarithm is infinite.
    let lost = (x - (sum - one)) / sum;
    let value = sum.ln() + R::select(lost.equal(lost), lost, zero);
    R::select(x.equal(zero), x, value)
}

#[inline(always)]
fn above_twenty<R: Real>(x: R, yes: R, no: R) -> R {
    R::select(x.constant(20.0).less(x), yes, no)
}

#[inline(always)]
fn zero_unless_positive<R: Real>(test: R, value: R) -> R {
    let zero = test.constant(0.0);
    R::select(test.less_equal(zero), zero, value)
}

#[inline(always)]
fn sign<R: Real>(x: R) -> R {
    let (zero, one) = (x.constant(0.0), x.constant(1.0));
    R::select(zero.less(x), one, R::select(x.less(zero), -one, x.abs()))
}

#[inline(always)]
fn sigmoid<R: Real>(x: R) -> R {
    let one = x.constant(1.0);
    one / (one + (-x).exp())
}

#[inline(always)]
fn twice<R: Real>(x: R) -> R {
    x + x
}

/// The derivative of `x * sigmoid(u(x))`, from `gate = sigmoid(u)` and `x * u'`.
#[inline(always)]
fn gate_slope<R: Real>(gate: R, x_times_slope: R) -> R {
    add_product(gate, gate * (gate.constant(1.0) - gate), x_times_slope)
}

/// `√(8/π) (1 + weight · 0.044715 x²)`: with weight 1 it is `u / x`, and with 3 it is `u'`.
#[inline(always)]
fn gelu_polynomial<R: Real>(x: R, weight: f64) -> R {
    let scale = FRAC_2_SQRT_PI / FRAC_1_SQRT_2;
    (x * x).mul_add(x.constant(scale * weight * 0.044715), x.constant(scale))
}
