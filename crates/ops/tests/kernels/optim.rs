use ndspace_ops::{AdamStep, Float, SgdStep, adam, sgd};

use crate::support::{LENGTHS, Random, assert_close, epsilon, smallest_normal, test_types};

const ADAM: AdamStep = AdamStep {
    lr: 0.01,
    beta1: 0.9,
    beta2: 0.999,
    eps: 1e-8,
    weight_decay: 0.1,
    step: 1,
};
const SGD: SgdStep = SgdStep {
    lr: 0.01,
    momentum: 0.9,
    weight_decay: 0.1,
};

test_types!(adam_follows_its_formula: f32 f64);
fn adam_follows_its_formula<T: Float>() {
    let mut random = Random(9);
    for len in LENGTHS {
        let mut param = random.floats::<T>(len, -1.0, 1.0);
        let (mut m, mut v) = (vec![T::ZERO; len], vec![T::ZERO; len]);
        let mut want: Vec<[f64; 3]> = param.iter().map(|p| [p.to_f64(), 0.0, 0.0]).collect();
        for step in 1..=5 {
            let grad = random.floats::<T>(len, -1.0, 1.0);
            adam(
                &AdamStep {
                    step: step as u64,
                    ..ADAM
                },
                &mut param,
                &grad,
                &mut m,
                &mut v,
            );
            for (i, [p, first, second]) in want.iter_mut().enumerate() {
                let g = grad[i].to_f64();
                *first = 0.9 * *first + 0.1 * g;
                *second = 0.999 * *second + 0.001 * g * g;
                let denominator = (*second / (1.0 - 0.999_f64.powi(step))).sqrt() + 1e-8;
                *p -= 0.01 * (0.1 * *p + *first / (1.0 - 0.9_f64.powi(step)) / denominator);
                for (got, want) in [(param[i], *p), (m[i], *first), (v[i], *second)] {
                    assert_close(got, want, 16.0 * epsilon::<T>(), (len, step, i));
                }
            }
        }
    }
}

test_types!(sgd_follows_its_formula: f32 f64);
fn sgd_follows_its_formula<T: Float>() {
    let mut random = Random(10);
    for len in LENGTHS {
        let [start, grad, old_velocity] = [(); 3].map(|()| random.floats::<T>(len, -1.0, 1.0));
        let (mut plain, mut heavy, mut velocity) =
            (start.clone(), start.clone(), old_velocity.clone());
        sgd(&SGD, &mut plain, &grad, None);
        sgd(&SGD, &mut heavy, &grad, Some(&mut velocity));
        for i in 0..len {
            let p = start[i].to_f64();
            let g = grad[i].to_f64() + 0.1 * p;
            let v = 0.9 * old_velocity[i].to_f64() + g;
            for (got, want) in [
                (plain[i], p - 0.01 * g),
                (heavy[i], p - 0.01 * v),
                (velocity[i], v),
            ] {
                assert_close(got, want, 4.0 * epsilon::<T>(), (len, i));
            }
        }
    }
}

test_types!(state_never_becomes_denormal: f32 f64);
fn state_never_becomes_denormal<T: Float>() {
    let tiny = smallest_normal::<T>();
    // One gradient of every magnitude, then none while the state decays.
    let mut grad: Vec<T> = (0..45)
        .map(|i| T::from_f64(tiny.powf(f64::from(i) / 42.0)))
        .collect();
    let [mut param, mut m, mut v, mut velocity] = [(); 4].map(|()| vec![T::ZERO; grad.len()]);
    for step in 1..1200 {
        adam(
            &AdamStep {
                beta1: 0.5,
                beta2: 0.5,
                step,
                ..ADAM
            },
            &mut param,
            &grad,
            &mut m,
            &mut v,
        );
        sgd(
            &SgdStep {
                momentum: 0.5,
                weight_decay: 0.0,
                ..SGD
            },
            &mut param,
            &grad,
            Some(&mut velocity),
        );
        grad.fill(T::ZERO);
        for &value in m.iter().chain(&v).chain(&velocity) {
            assert!(
                value == T::ZERO || value.to_f64().abs() >= tiny,
                "{value:?} in step {step}"
            );
        }
    }
    assert!(param.iter().all(|p| p.to_f64().is_finite()));
}

#[test]
fn a_nan_gradient_is_not_hidden() {
    let mut param = [0.0_f32];
    adam(&ADAM, &mut param, &[f32::NAN], &mut [0.0], &mut [0.0]);
    assert!(param[0].is_nan());
}
