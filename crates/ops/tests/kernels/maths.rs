//! The error bounds that `Unary` states, and its gradients.

use std::f64::consts::{FRAC_PI_2, PI, SQRT_2};

use ndspace_ops::{Dst, Float, Formula, Keeps, Src, Unary, UnaryGrad};

use crate::support::{
    Random, assert_close, by_precision, epsilon, output, same, smallest_normal, test_types,
};

enum Bound {
    Exact,
    Ulps(f64),
    /// Where a denormal result may be zero.
    FlushedUlps(f64),
    /// In units of ε `|x|`.
    OfInput(f64),
}

fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

/// `x * gate`, or its limit at -∞.
fn gated(x: f64, gate: f64) -> f64 {
    if x == f64::NEG_INFINITY {
        -0.0
    } else {
        x * gate
    }
}

fn reference(op: Unary) -> (fn(f64) -> f64, Bound) {
    match op {
        Unary::Relu => (|x| if x <= 0.0 { 0.0 } else { x }, Bound::Exact),
        Unary::Neg => (|x| -x, Bound::Exact),
        Unary::Abs => (f64::abs, Bound::Exact),
        Unary::Sign => (|x| if x == 0.0 { 0.0 } else { x.signum() }, Bound::Exact),
        Unary::Floor => (f64::floor, Bound::Exact),
        Unary::Ceil => (f64::ceil, Bound::Exact),
        Unary::Sqrt => (f64::sqrt, Bound::Exact),
        Unary::Square => (|x| x * x, Bound::Exact),
        Unary::Recip => (f64::recip, Bound::Exact),
        Unary::Exp => (f64::exp, Bound::FlushedUlps(1.5)),
        Unary::Ln => (f64::ln, Bound::Ulps(2.0)),
        Unary::Sin => (f64::sin, Bound::Ulps(3.0)),
        Unary::Cos => (f64::cos, Bound::Ulps(3.0)),
        Unary::Tanh => (f64::tanh, Bound::Ulps(4.0)),
        Unary::Sigmoid => (sigmoid, Bound::FlushedUlps(4.0)),
        Unary::Erf => (libm::erf, Bound::Ulps(3.0)),
        Unary::Gelu => (
            |x| gated(x, 0.5 * libm::erfc(-x / SQRT_2)),
            Bound::OfInput(3.0),
        ),
        Unary::GeluTanh => (
            |x| {
                gated(
                    x,
                    0.5 + 0.5 * ((2.0 / PI).sqrt() * (x + 0.044715 * x.powi(3))).tanh(),
                )
            },
            Bound::OfInput(3.0),
        ),
        Unary::Swish => (|x| gated(x, sigmoid(x)), Bound::OfInput(3.0)),
        Unary::Rsqrt => (|x| 1.0 / x.sqrt(), Bound::Ulps(1.5)),
        Unary::Expm1 => (f64::exp_m1, Bound::Ulps(3.0)),
        Unary::Log1p => (f64::ln_1p, Bound::Ulps(3.0)),
        Unary::Softplus => (
            |x| if x > 20.0 { x } else { x.exp().ln_1p() },
            Bound::FlushedUlps(4.0),
        ),
        _ => panic!("{op:?} needs a reference"),
    }
}

fn arguments<T: Float>() -> Vec<T> {
    let mut random = Random(4);
    let mut x: Vec<f64> = vec![0.0, 0.5, 1.0, 2.0, 20.0, f64::INFINITY, f64::NAN];
    x.extend([
        by_precision::<T>(f32::MAX.into(), f64::MAX),
        smallest_normal::<T>(),
    ]);
    for end in [1.0, 2.0, 10.0, 110.0, 800.0, 7e3, 2e6] {
        x.extend(random.floats::<f64>(4000, 0.0, end));
    }
    // Every magnitude, denormals included.
    let range = by_precision::<T>(150.0, 1075.0);
    x.extend(
        random
            .floats::<f64>(8000, -range, range)
            .into_iter()
            .map(f64::exp2),
    );
    // Where the sine and cosine vanish, and where the exponential leaves the normal range.
    x.extend((1..4000).map(|n| f64::from(n) * FRAC_PI_2));
    for edge in [x[7].ln(), -x[8].ln()] {
        x.extend((-8..8).map(|i| edge * (1.0 + f64::from(i) * epsilon::<T>() / 2.0)));
    }
    x.iter().flat_map(|&x| [x, -x]).map(T::from_f64).collect()
}

fn apply<T: Float>(op: Unary, x: &[T]) -> Vec<T> {
    output(x.len(), |out| op.run([Src::Slice(x)], Dst::Uninit(out)))
}

test_types!(values_keep_their_bounds: f32 f64);
fn values_keep_their_bounds<T: Float>() {
    let x = arguments::<T>();
    let tiny = smallest_normal::<T>();
    let ulp =
        |value: f64| f64::from_bits(value.abs().max(tiny).to_bits() >> 52 << 52) * epsilon::<T>();
    for &op in Unary::ALL {
        let (function, bound) = reference(op);
        for (&x, got) in x.iter().zip(apply(op, &x)) {
            let (x, want) = (x.to_f64(), function(x.to_f64()));
            if x == 0.0 && want == 0.0 {
                assert_eq!(got.to_f64().to_bits(), want.to_bits(), "{op:?} of {x:?}");
            }
            if same(got, T::from_f64(want)) {
                continue;
            }
            assert!(want.is_finite(), "{op:?} of {x:e} is {got}, not {want}");
            let tolerance = match bound {
                Bound::Exact => 0.0,
                Bound::FlushedUlps(_) if want < tiny && got == T::ZERO => continue,
                Bound::Ulps(ulps) | Bound::FlushedUlps(ulps) => ulps * ulp(want),
                Bound::OfInput(units) => units * epsilon::<T>() * x.abs().max(tiny),
            };
            assert_close(got, want, tolerance, (op, x));
        }
    }
}

test_types!(gradients_match_finite_differences: f32 f64);
fn gradients_match_finite_differences<T: Float>() {
    const STEP: f64 = 1e-6;
    // Clear of the kinks and steps, which lie at whole numbers.
    let x: Vec<T> = (-20..21)
        .map(|i| T::from_f64(f64::from(i) * 0.25 + 0.11))
        .collect();
    let dy = Random(5).floats::<T>(x.len(), 0.5, 2.0);
    for &op in Unary::ALL {
        let kept = match op.keeps() {
            Keeps::Input => x.clone(),
            Keeps::Output => apply(op, &x),
        };
        let dx = output(x.len(), |out| {
            UnaryGrad(op).run([Src::Slice(&kept), Src::Slice(&dy)], Dst::Uninit(out))
        });
        let (function, _) = reference(op);
        for i in (0..x.len()).filter(|&i| !function(x[i].to_f64()).is_nan()) {
            let x = x[i].to_f64();
            let want = dy[i].to_f64() * (function(x + STEP) - function(x - STEP)) / (2.0 * STEP);
            assert_close(
                dx[i],
                want,
                by_precision::<T>(1e-5, 1e-7) * (1.0 + want.abs()),
                (op, x),
            );
        }
    }
}

test_types!(the_slope_of_gelu_is_close_everywhere: f32 f64);
fn the_slope_of_gelu_is_close_everywhere<T: Float>() {
    let x = Vec::from_iter(
        arguments::<T>()
            .into_iter()
            .filter(|x| x.to_f64().is_finite()),
    );
    let slopes = output(x.len(), |out| {
        UnaryGrad(Unary::Gelu).run([Src::Slice(&x), Src::Scalar(T::ONE)], Dst::Uninit(out))
    });
    for (x, got) in x.iter().map(|x| x.to_f64()).zip(slopes) {
        let want = 0.5 * libm::erfc(-x / SQRT_2) + x * (-0.5 * x * x).exp() / (2.0 * PI).sqrt();
        assert_close(got, want, 4.0 * epsilon::<T>(), x);
    }
}
