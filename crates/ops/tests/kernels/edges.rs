//! Constant, huge, tiny and infinite input.

use std::mem::MaybeUninit;

use ndspace_ops::{
    AdamStep, DropMask, Dst, Float, Formula, Keeps, PoolPass, Pow, Reduce, SgdStep, Src, Unary,
    UnaryGrad, Window, adam, dropout, layer_norm, pool2d, pool2d_scratch, reduce, sgd,
};

use crate::support::{assert_close, assert_same, by_precision, epsilon, output, test_types};

const INFINITY: f64 = f64::INFINITY;

fn largest<T: Float>() -> f64 {
    by_precision::<T>(f32::MAX.into(), f64::MAX)
}

fn constants<T: Float>() -> [T; 6] {
    [12345.67, -0.1, 0.7, 1e-25, 3.3e20, largest::<T>()].map(T::from_f64)
}

fn slope<T: Float>(op: Unary, x: f64, dy: f64) -> T {
    let mut kept = [T::from_f64(x)];
    if op.keeps() == Keeps::Output {
        op.run([Src::Dst], Dst::Init(&mut kept));
    }
    UnaryGrad(op).run(
        [Src::Dst, Src::Scalar(T::from_f64(dy))],
        Dst::Init(&mut kept),
    )[0]
}

test_types!(gradients_reach_their_limits: f32 f64);
fn gradients_reach_their_limits<T: Float>() {
    use Unary::*;
    for x in [1e3, 2e13, 1e30, largest::<T>(), INFINITY] {
        for (ops, want) in [
            (&[Relu, Gelu, GeluTanh, Swish, Softplus][..], [0.0, 1.0]),
            (&[Tanh, Sigmoid, Erf, Sign, Floor, Ceil], [0.0, 0.0]),
            (&[Abs], [-1.0, 1.0]),
        ] {
            for &op in ops {
                let got = [-x, x].map(|x| slope::<T>(op, x, 1.0).to_f64());
                assert_eq!(got, want, "{op:?} at ±{x:e}");
            }
        }
    }
    for op in [Gelu, GeluTanh, Swish] {
        assert_close(slope::<T>(op, 1e-40, 1.0), 0.5, epsilon::<T>(), op);
        assert!(slope::<T>(op, f64::NAN, 1.0).to_f64().is_nan());
    }
    // The results are in range, although the slopes alone are not.
    let huge = largest::<T>().powf(0.75);
    assert_close(
        slope::<T>(Recip, 1.0 / huge, 1.0 / huge),
        -huge,
        huge * 1e-6,
        Recip,
    );
    assert_eq!(
        slope::<T>(Square, largest::<T>(), 0.5).to_f64(),
        largest::<T>()
    );
}

test_types!(powers_have_every_special_case: f32 f64);
fn powers_have_every_special_case<T: Float>() {
    let both_signs = |values: &[f64]| Vec::from_iter(values.iter().flat_map(|&x| [x, -x]));
    let x = both_signs(&[0.0, 0.25, 1.0, 4.0, INFINITY, f64::NAN]);
    for p in both_signs(&[0.5, 1.5, 2.0, 1e30, INFINITY, f64::NAN]) {
        let mut got = Vec::from_iter(x.iter().map(|&x| T::from_f64(x)));
        Pow.run([Src::Dst, Src::Scalar(T::from_f64(p))], Dst::Init(&mut got));
        for (&x, got) in x.iter().zip(got) {
            let want = libm::pow(x, p);
            let size = if want.is_finite() { want } else { 0.0 };
            assert_close(got, want, 16.0 * epsilon::<T>() * size, (x, p));
        }
    }
}

test_types!(equal_values_are_their_own_mean: f32 f64);
fn equal_values_are_their_own_mean<T: Float>() {
    for value in constants::<T>() {
        for dims @ [outer, len, inner] in [[1, 768, 1], [3, 7, 1], [2, 100, 19]] {
            let x = vec![value; outer * len * inner];
            let means = output(outer * inner, |out| reduce(Reduce::Mean, &x, dims, out));
            assert_same(&means, &x[..means.len()], dims);
        }
        let window = Window {
            input: [8, 8],
            kernel: [7, 7],
            stride: [1, 1],
            padding: [0, 0],
            dilation: [1, 1],
        };
        let scratch =
            &mut vec![MaybeUninit::uninit(); pool2d_scratch::<T>(&window, PoolPass::Mean)];
        let means = output(12, |out| {
            pool2d(&window, PoolPass::Mean, &[value; 192], out, None, scratch).0
        });
        assert_same(&means, &[value; 12], "pooling");
    }
    // Equal ends are not enough.
    let x = [1.0, 4.0, 1.0].map(T::from_f64);
    let mean = |x: &[T]| output(1, |out| reduce(Reduce::Mean, x, [1, x.len(), 1], out))[0].to_f64();
    assert_eq!(mean(&x), 2.0);
    assert!(mean(&[]).is_nan());
}

test_types!(layer_norm_takes_any_row: f32 f64);
fn layer_norm_takes_any_row<T: Float>() {
    let normalise = |x: &[T], eps: f64| {
        let (ones, zeros) = (vec![T::ONE; x.len()], vec![T::ZERO; x.len()]);
        output(x.len(), |out| {
            layer_norm(x, [&ones, &zeros], T::from_f64(eps), out)
        })
    };
    for value in constants::<T>().into_iter().chain([T::ZERO]) {
        for eps in [1e-5, 0.0] {
            assert_same(
                &normalise(&[value; 768], eps),
                &[T::ZERO; 768],
                (value, eps),
            );
        }
    }
    for size in [1.0, 0.75, -0.75].map(|power| largest::<T>().powf(power)) {
        let y = normalise(&[size, -size, -size, size].map(T::from_f64), 0.0);
        for (got, want) in y.into_iter().zip([1.0, -1.0, -1.0, 1.0]) {
            assert_close(got, want, 8.0 * epsilon::<T>(), size);
        }
    }
    for spoiler in [INFINITY, f64::NAN] {
        let y = normalise(&[1.0, spoiler].map(T::from_f64), 1e-5);
        assert!(y.iter().all(|y| y.to_f64().is_nan()));
    }
}

test_types!(zero_times_infinity_spoils_no_parameter: f32 f64);
fn zero_times_infinity_spoils_no_parameter<T: Float>() {
    let start = [-INFINITY, INFINITY, 1.0].map(T::from_f64);
    for (lr, weight_decay, grad) in [
        (0.1, 0.0, [0.0, 1.0, 0.0]),
        (0.1, 0.5, [0.0, 1.0, -0.5]),
        (0.0, 0.0, [INFINITY; 3]),
    ] {
        let (grad, momentum) = (grad.map(T::from_f64), 0.9);
        let step = SgdStep {
            lr,
            momentum,
            weight_decay,
        };
        for mut velocity in [None, Some([T::ZERO; 3])] {
            let mut param = start;
            sgd(
                &step,
                &mut param,
                &grad,
                velocity.as_mut().map(|v| &mut v[..]),
            );
            assert_same(&param, &start, step);
        }
    }
    for (lr, beta2, eps, grad, v) in [
        (0.1, 0.999, 0.0, 0.0, 0.0),
        (0.1, 0.0, 1e-8, 0.0, INFINITY),
        (0.0, 0.999, 1e-8, INFINITY, 0.0),
    ] {
        let step = AdamStep {
            lr,
            beta1: 0.9,
            beta2,
            eps,
            weight_decay: 0.0,
            step: 1,
        };
        let ([grad, mut m, mut v], mut param) =
            ([grad, 0.0, v].map(|x| [T::from_f64(x); 3]), start);
        adam(&step, &mut param, &grad, &mut m, &mut v);
        assert_same(&param, &start, step);
    }
}

#[test]
fn a_dropped_infinity_is_zero() {
    let y = output(64, |out| {
        dropout(&DropMask::new(0.5, 1), &[f32::INFINITY; 64], out)
    });
    assert!(y.contains(&0.0) && y.iter().all(|&y| y == 0.0 || y == f32::INFINITY));
}
