//! The abstract arithmetic that formulas are written in.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};
use std::ops::{Add, Div, Mul, Neg, Sub};

/// Values of any [`Number`](crate::Number) type, as a formula sees them.
///
/// On the CPU they are SIMD vectors. A code generator can implement this trait for handles
/// to the expressions that it has emitted. Integers follow the rules of `Number`.
pub trait Arithmetic:
    Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self>
{
    /// The larger value, or NaN if either is.
    fn maximum(self, other: Self) -> Self;
    /// The smaller value, or NaN if either is.
    fn minimum(self, other: Self) -> Self;
}

/// Values of a [`Float`](crate::Float) type, as a formula sees them.
///
/// A comparison with NaN is false.
pub trait Real: Arithmetic + Neg<Output = Self> {
    /// The outcome of a comparison.
    type Mask: Copy;

    /// `value`, rounded to this type. `self` gives only the context, not its value.
    fn constant(self, value: f64) -> Self;
    /// `self * factor + term`, which may be fused.
    fn mul_add(self, factor: Self, term: Self) -> Self;

    /// `self < other`
    fn less(self, other: Self) -> Self::Mask;
    /// `self <= other`
    fn less_equal(self, other: Self) -> Self::Mask;
    /// `self == other`
    fn equal(self, other: Self) -> Self::Mask;
    /// `yes` where `mask` holds, and `no` elsewhere.
    fn select(mask: Self::Mask, yes: Self, no: Self) -> Self;
    /// Zero where `size < floor`, and `self` elsewhere.
    #[inline(always)]
    fn zero_below(self, size: Self, floor: Self) -> Self {
        Self::select(size.less(floor), self.constant(0.0), self)
    }

    /// The absolute value.
    fn abs(self) -> Self;
    /// The largest integer that is not greater.
    fn floor(self) -> Self;
    /// The square root.
    fn sqrt(self) -> Self;
    /// The exponential.
    fn exp(self) -> Self;
    /// `exp(self) - 1`, without the cancellation.
    fn expm1(self) -> Self;
    /// The natural logarithm.
    fn ln(self) -> Self;
    /// The sine, of radians.
    fn sin(self) -> Self;
    /// The cosine, of radians.
    fn cos(self) -> Self;
    /// The hyperbolic tangent.
    fn tanh(self) -> Self;
    /// The error function.
    fn erf(self) -> Self;
    /// `1 - erf(self)`, without the cancellation.
    fn erfc(self) -> Self;

    /// `self` times the standard normal distribution function, which is within a few ε.
    fn gelu(self) -> Self {
        gelu(self)
    }
    /// The derivative of [`gelu`](Self::gelu), likewise.
    fn gelu_slope(self) -> Self {
        gelu_slope(self)
    }
}

#[inline(always)]
pub(crate) fn gelu<R: Real>(x: R) -> R {
    gated(x, normal_cdf(x))
}

#[inline(always)]
fn normal_cdf<R: Real>(x: R) -> R {
    x.constant(0.5) * (x * x.constant(-FRAC_1_SQRT_2)).erfc()
}

#[inline(always)]
pub(crate) fn gelu_slope<R: Real>(x: R) -> R {
    let density =
        x.constant(0.5 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2) * (x.constant(-0.5) * x * x).exp();
    add_product(normal_cdf(x), density, x)
}

/// `x * gate`, for a gate that closes as `x` falls. At -∞ it gives the limit, not `0 · ∞`.
#[inline(always)]
pub(crate) fn gated<R: Real>(x: R, gate: R) -> R {
    R::select(gate.equal(x.constant(0.0)), x.constant(-0.0), x * gate)
}

/// `term + factor * x`, in which a factor of zero cancels even an infinite `x`.
#[inline(always)]
pub(crate) fn add_product<R: Real>(term: R, factor: R, x: R) -> R {
    R::select(factor.equal(x.constant(0.0)), term, factor.mul_add(x, term))
}

/// Zero where `|x| < floor`, else `x`. It only compares, so a denormal costs no time.
#[inline(always)]
pub(crate) fn flush<R: Real>(x: R, floor: R) -> R {
    x.zero_below(x.abs(), floor)
}
