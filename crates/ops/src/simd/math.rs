//! Vectorised transcendental functions. `Unary` states their error bounds.
//!
//! Each reduces its argument to a short interval and sums a series there. `f32` and `f64`
//! differ only in constants and in the number of terms.

use std::f64::consts::{FRAC_2_PI, FRAC_2_SQRT_PI, LOG2_E, SQRT_2};

use super::{FloatScalar, FloatSimd, MAX_LANES, Vector};
use crate::{Arithmetic, Element, Real, formula};

/// Chooses by the precision of `S`.
#[inline(always)]
fn pick<S: FloatSimd, T>(single: T, double: T) -> T {
    if S::Scalar::IS_SINGLE { single } else { double }
}

/// `sign^i / (first + step · i)!` for each `i`.
const fn factorial_series<const N: usize>(first: usize, step: usize, sign: f64) -> [f64; N] {
    let mut terms = [0.0; N];
    let (mut i, mut n, mut factorial, mut signed) = (0, 0, 1.0, 1.0);
    while i < N {
        while n < first + step * i {
            n += 1;
            factorial *= n as f64;
        }
        terms[i] = signed / factorial;
        signed *= sign;
        i += 1;
    }
    terms
}

/// `scale · terms[i] / (first + 2i)` for each `i`.
const fn over_odd_numbers<const N: usize>(
    mut terms: [f64; N],
    first: usize,
    scale: f64,
) -> [f64; N] {
    let mut i = 0;
    while i < N {
        terms[i] *= scale / (first + 2 * i) as f64;
        i += 1;
    }
    terms
}

/// `(exp(r) - 1 - r) / r²`
const EXP: [f64; 12] = factorial_series(2, 1, 1.0);
/// `(r - sin(r)) / r³`, in `r²`
const SIN: [f64; 8] = factorial_series(3, 2, -1.0);
/// `(1 - cos(r)) / r²`, in `r²`
const COS: [f64; 8] = factorial_series(2, 2, -1.0);
/// `2 (atanh(s) - s) / s³`, in `s²`
const ATANH: [f64; 10] = over_odd_numbers([1.0; 10], 3, 2.0);
/// `erf(x) / x`, in `x²`
const ERF: [f64; 18] = over_odd_numbers(factorial_series(0, 1, -1.0), 1, FRAC_2_SQRT_PI);

/// Chebyshev fits of `(x + 3) exp(x²) erfc(x)` in `(x - 3) / (x + 3)`, made with mpmath's
/// `chebyfit`, for `x` up to 10 and up to 27. Past those, `exp(-x²)` is 0.
const ERFC_SINGLE: [f64; 10] = [
    1.074006906434486,
    -0.8833944599553694,
    0.5902284102610034,
    -0.3104666588998719,
    0.11952733340362623,
    -0.026836217341153358,
    -0.001216889071851268,
    0.0030770580000153767,
    -0.0005002587829953986,
    -0.00033422440616635586,
];
const ERFC_DOUBLE: [f64; 23] = [
    1.0740069070883398,
    -0.8833944531698837,
    0.5902283571041007,
    -0.3104672619005538,
    0.11952776128737143,
    -0.02682723462492517,
    -0.00121241662936307,
    0.0030340620077886123,
    -0.000548309663144011,
    -0.0002767778984323993,
    0.0001075612702659246,
    3.039839957518172e-05,
    -1.7469568620774725e-05,
    -4.749835794572455e-06,
    2.762495446091886e-06,
    9.996563629058999e-07,
    -4.026706871716185e-07,
    -2.334380505942334e-07,
    4.019188893536195e-08,
    4.902631771667328e-08,
    2.4973227668752545e-09,
    -6.459032159942696e-09,
    -1.6395485480678698e-09,
];

/// `½ + x P(x²) / Q(x²)` up to `|x| = limit`, for a function that is 0 and 1 beyond. Each is a minimax
/// fit for `f32`, and takes a quarter of the time of the formula with exponentials.
struct RationalFit {
    limit: f64,
    p: [f64; 6],
    q: [f64; 6],
}

const NORMAL_CDF: RationalFit = RationalFit {
    limit: 5.5,
    p: [
        0.398942235,
        0.0338528044,
        0.00467727056,
        1.68827307e-4,
        6.35213116e-6,
        2.27492956e-8,
    ],
    q: [
        1.0,
        0.251522315,
        0.0286459626,
        0.00188445405,
        7.3648037e-5,
        1.19750288e-6,
    ],
};
const GELU_SLOPE: RationalFit = RationalFit {
    limit: 6.0,
    p: [
        0.797884532,
        -0.0307434244,
        0.0142091719,
        2.41846356e-5,
        3.58505623e-5,
        1.90884859e-7,
    ],
    q: [
        1.0,
        0.294805714,
        0.0410647065,
        0.00352876289,
        1.93520012e-4,
        8.88747053e-6,
    ],
};

/// ln 2 in two parts. The first is short, so that its product with an exponent is exact.
#[inline(always)]
fn ln_2<S: FloatSimd>() -> [f64; 2] {
    pick::<S, _>(
        [0.693115234375, 3.1946184945309415e-5],
        [0.6931471806019545, -4.2009150726810846e-11],
    )
}

/// π/2 in parts, likewise, and the largest argument for which the products are exact.
#[inline(always)]
fn half_pi<S: FloatSimd>() -> ([f64; 4], f64) {
    pick::<S, _>(
        (
            [
                1.57080078125,
                -4.453584551811218e-6,
                -8.706138032721356e-10,
                6.223372171896613e-14,
            ],
            6e3,
        ),
        (
            [
                1.5707963267341256,
                6.077100506303966e-11,
                2.0222662487111665e-21,
                8.4784276603689e-32,
            ],
            1e6,
        ),
    )
}

#[inline(always)]
fn polynomial<R: Real>(x: R, coefficients: &[f64]) -> R {
    let last = coefficients.len() - 1;
    let mut sum = x.constant(coefficients[last]);
    for i in 0..last {
        sum = sum.mul_add(x, x.constant(coefficients[last - 1 - i]));
    }
    sum
}

/// The smallest number whose unit in the last place is 1.
#[inline(always)]
fn first_integer<S: FloatSimd>() -> f64 {
    (1_u64 << S::Scalar::FRACTION_BITS) as f64
}

/// The integer nearest to `x · factor`: as a number, and in the low bits of a second one.
#[inline(always)]
fn round_product<S: FloatSimd>(x: Vector<S>, factor: f64) -> [Vector<S>; 2] {
    let shift = x.constant(1.5 * first_integer::<S>());
    let bits = x.mul_add(x.constant(factor), shift);
    [bits - shift, bits]
}

/// Splits `exp(x)` into `2ⁿ (1 + q)`. Gives `q`, and `n` in the exponent field.
#[inline(always)]
fn exp_parts<S: FloatSimd>(x: Vector<S>) -> [Vector<S>; 2] {
    let [n, bits] = round_product(x, LOG2_E);
    let [high, low] = ln_2::<S>();
    let r = n.mul_add(x.constant(-low), n.mul_add(x.constant(-high), x));
    let q = (r * r).mul_add(polynomial(r, &EXP[..pick::<S, _>(6, 12)]), r);
    [q, bits.shift_to_exponent()]
}

#[inline(always)]
pub(super) fn exp<S: FloatSimd>(x: Vector<S>) -> Vector<S> {
    // The extreme arguments whose result is a normal number.
    let [lowest, highest] = pick::<S, _>(
        [-87.33654, 88.72283],
        [-708.3964185322641, 709.782712893384],
    );
    let [q, exponent] = exp_parts(x);
    // Scaling as an integer neither overflows on the way nor computes with denormals.
    let value = (q + x.constant(1.0)).add_bits(exponent);
    let value = Vector::select(
        x.less_equal(x.constant(highest)),
        value,
        x + x.constant(f64::INFINITY),
    );
    Vector::select(x.less(x.constant(lowest)), x.constant(0.0), value)
}

#[inline(always)]
pub(super) fn expm1<S: FloatSimd>(x: Vector<S>) -> Vector<S> {
    // Beyond this size, the smaller of the exponential and the one does not count.
    let (one, limit) = (x.constant(1.0), x.constant(40.0));
    let bounded = x.maximum(-limit);
    let [q, exponent] = exp_parts(bounded);
    let power = one.add_bits(exponent);
    let value = power.mul_add(q, power - one);
    let value = Vector::select(x.less(limit), value, exp(bounded));
    Vector::select(x.equal(x.constant(0.0)), x, value)
}

#[inline(always)]
pub(super) fn tanh<S: FloatSimd>(x: Vector<S>) -> Vector<S> {
    let one = x.constant(1.0);
    // From 20 on, the result rounds to 1.
    let size = x.abs().minimum(x.constant(20.0));
    let [q, exponent] = exp_parts(size + size);
    let power = one.add_bits(exponent);
    let exp_minus_one = power.mul_add(q, power - one);
    (exp_minus_one / (exp_minus_one + x.constant(2.0))).xor_bits(x.sign_bit())
}

#[inline(always)]
pub(super) fn ln<S: FloatSimd>(x: Vector<S>) -> Vector<S> {
    let (zero, one) = (x.constant(0.0), x.constant(1.0));
    let unit = x.constant(first_integer::<S>());
    let denormal = x.less(x.constant(S::Scalar::TINY));
    let normal = x * Vector::select(denormal, unit, one);
    let bias = pick::<S, _>(127.0, 1023.0);
    let bias = Vector::select(
        denormal,
        x.constant(bias + f64::from(S::Scalar::FRACTION_BITS)),
        x.constant(bias),
    );

    // x = 2^exponent (1 + f), with 1 + f between √½ and √2.
    let exponent = normal.shift_from_exponent().xor_bits(unit) - unit - bias;
    let fraction_mask = x.constant_bits((1 << S::Scalar::FRACTION_BITS) - 1);
    let mantissa = normal.and_bits(fraction_mask).xor_bits(one);
    let halve = x.constant(SQRT_2).less(mantissa);
    let exponent = Vector::select(halve, exponent + one, exponent);
    let f = Vector::select(halve, mantissa * x.constant(0.5), mantissa) - one;

    // ln(1 + f) = 2 atanh(s), and 2s = f - s f.
    let s = f / (f + x.constant(2.0));
    let tail = (s * s).mul_add(polynomial(s * s, &ATANH[..pick::<S, _>(4, 10)]), -f);
    let [high, low] = ln_2::<S>();
    let value = exponent.mul_add(x.constant(high), f) + s.mul_add(tail, exponent * x.constant(low));

    let value = Vector::select(x.less(x.constant(f64::INFINITY)), value, x);
    let value = Vector::select(x.less(zero), x.constant(f64::NAN), value);
    Vector::select(x.equal(zero), x.constant(f64::NEG_INFINITY), value)
}

#[inline(always)]
pub(super) fn sin<S: FloatSimd>(x: Vector<S>) -> Vector<S> {
    shifted_sine(x.abs(), 0.0, f64::sin).xor_bits(x.sign_bit())
}

#[inline(always)]
pub(super) fn cos<S: FloatSimd>(x: Vector<S>) -> Vector<S> {
    shifted_sine(x.abs(), 1.0, f64::cos)
}

/// `sin(x + quarter_turns · π/2)` for `x ≥ 0`. Huge arguments go to `exact`.
#[inline(always)]
fn shifted_sine<S: FloatSimd>(
    x: Vector<S>,
    quarter_turns: f64,
    exact: fn(f64) -> f64,
) -> Vector<S> {
    let (parts, limit) = half_pi::<S>();
    let [n, bits] = round_product(x, FRAC_2_PI);
    let mut r = x;
    for part in parts {
        r = n.mul_add(x.constant(-part), r);
    }
    let square = r * r;
    let sine = (-r * square).mul_add(polynomial(square, &SIN[..pick::<S, _>(4, 8)]), r);
    let cosine = (-square).mul_add(
        polynomial(square, &COS[..pick::<S, _>(5, 8)]),
        x.constant(1.0),
    );

    let quadrant = bits + x.constant(quarter_turns);
    let value = Vector::select(bit_is_clear(quadrant, 1), sine, cosine);
    let value = Vector::select(bit_is_clear(quadrant, 2), value, -value);

    let huge = x.constant(limit).less(x);
    if x.cpu.any(huge) {
        return Vector::select(
            huge,
            x.read(&each_lane(x.to_array(), S::LANES, exact)),
            value,
        );
    }
    value
}

#[inline(always)]
fn bit_is_clear<S: FloatSimd>(x: Vector<S>, bit: u64) -> S::Mask {
    x.and_bits(x.constant_bits(bit))
        .shift_to_exponent()
        .equal(x.constant(0.0))
}

#[cold]
#[inline(never)]
fn each_lane<T: Element>(
    mut lanes: [T; MAX_LANES],
    count: usize,
    function: fn(f64) -> f64,
) -> [T; MAX_LANES] {
    for lane in &mut lanes[..count] {
        *lane = T::from_f64(function(lane.to_f64()));
    }
    lanes
}

/// `erfc(|x|)`
#[inline(always)]
fn erfc_of_size<S: FloatSimd>(x: Vector<S>) -> Vector<S> {
    let size = x.abs().minimum(x.constant(28.0));
    let reciprocal = x.constant(1.0) / (size + x.constant(3.0));
    let t = (size + size).mul_add(reciprocal, x.constant(-1.0));
    let fit = polynomial(t, pick::<S, &[f64]>(&ERFC_SINGLE, &ERFC_DOUBLE));
    exp(-size * size) * (fit * reciprocal)
}

#[inline(always)]
pub(super) fn erfc<S: FloatSimd>(x: Vector<S>) -> Vector<S> {
    let tail = erfc_of_size(x);
    Vector::select(x.less(x.constant(0.0)), x.constant(2.0) - tail, tail)
}

#[inline(always)]
pub(super) fn erf<S: FloatSimd>(x: Vector<S>) -> Vector<S> {
    let one = x.constant(1.0);
    let near = x * polynomial(x * x, &ERF[..pick::<S, _>(11, 18)]);
    let far = (one - erfc_of_size(x)).xor_bits(x.sign_bit());
    Vector::select(x.abs().less(one), near, far)
}

impl RationalFit {
    /// The fit at `x`, and whether `x` lies beyond its limit.
    #[inline(always)]
    fn at<S: FloatSimd>(&self, x: Vector<S>) -> (Vector<S>, S::Mask) {
        let square = x * x;
        let ratio = x * polynomial(square, &self.p) / polynomial(square, &self.q);
        (
            x.constant(0.5) + ratio,
            x.constant(self.limit * self.limit).less(square),
        )
    }
}

#[inline(always)]
pub(super) fn gelu<S: FloatSimd>(x: Vector<S>) -> Vector<S> {
    if !S::Scalar::IS_SINGLE {
        return formula::gelu(x);
    }
    let ((gate, beyond), zero) = (NORMAL_CDF.at(x), x.constant(-0.0));
    Vector::select(beyond, Vector::select(x.less(zero), zero, x), x * gate)
}

#[inline(always)]
pub(super) fn gelu_slope<S: FloatSimd>(x: Vector<S>) -> Vector<S> {
    if !S::Scalar::IS_SINGLE {
        return formula::gelu_slope(x);
    }
    let ((slope, beyond), zero) = (GELU_SLOPE.at(x), x.constant(0.0));
    Vector::select(
        beyond,
        Vector::select(x.less(zero), zero, x.constant(1.0)),
        slope,
    )
}
