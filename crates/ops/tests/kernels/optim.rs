use ndspace_ops::{AdamStep, CodedMoment, Float, MOMENT_BLOCK, SgdStep, adam, adam_8bit, sgd};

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

/// A parameter with 8-bit moments.
struct Coded<T> {
    param: Vec<T>,
    moments: [(Vec<u8>, Vec<T>); 2],
}

impl<T: Float> Coded<T> {
    fn new(param: Vec<T>) -> Self {
        let (len, blocks) = (param.len(), param.len().div_ceil(MOMENT_BLOCK));
        let moments = [(); 2].map(|()| (vec![0; len], vec![T::ZERO; blocks]));
        Self { param, moments }
    }

    fn step(&mut self, step: &AdamStep, grad: &[T]) {
        let moments =
            (self.moments.each_mut()).map(|(codes, scales)| CodedMoment { codes, scales });
        adam_8bit(step, &mut self.param, grad, moments);
    }

    /// The first and the second moment of an element.
    fn decode(&self, i: usize) -> [f64; 2] {
        let [(m, m_scales), (v, v_scales)] = &self.moments;
        let (m, root) = (f64::from(m[i] as i8) / 127.0, f64::from(v[i]) / 255.0);
        let [m_scale, v_scale] = [m_scales, v_scales].map(|all| all[i / MOMENT_BLOCK].to_f64());
        [m * m.abs() * m_scale, (root * root * v_scale).powi(2)]
    }
}

test_types!(coded_adam_is_adam_rounded_to_a_code: f32 f64);
fn coded_adam_is_adam_rounded_to_a_code<T: Float>() {
    let mut random = Random(11);
    // The last is long enough to be shared among threads.
    for len in LENGTHS.into_iter().chain([70_001]) {
        let mut coded = Coded::new(random.floats::<T>(len, -1.0, 1.0));
        for step in 1..=3 {
            let (step, grad) = (AdamStep { step, ..ADAM }, random.floats(len, -1.0, 1.0));
            let mut param = coded.param.clone();
            let [mut m, mut v] = [0, 1].map(|which| {
                let moment = (0..len).map(|i| T::from_f64(coded.decode(i)[which]));
                moment.collect::<Vec<_>>()
            });
            adam(&step, &mut param, &grad, &mut m, &mut v);
            coded.step(&step, &grad);
            let [(m_codes, m_scales), (v_codes, v_scales)] = &coded.moments;
            for i in 0..len {
                assert_close(
                    coded.param[i],
                    param[i].to_f64(),
                    16.0 * epsilon::<T>(),
                    (len, i),
                );
                let share = |x: f64, scales: &[T]| (x / scales[i / MOMENT_BLOCK].to_f64()).sqrt();
                let (m, root) = (m[i].to_f64(), v[i].to_f64().sqrt());
                let m_code = (127.0 * share(m.abs(), m_scales)).copysign(m);
                let v_code = (255.0 * share(root, v_scales)).max(2.0);
                assert!(
                    (f64::from(m_codes[i] as i8) - m_code).abs() < 1.0,
                    "{len} {i}"
                );
                assert!((f64::from(v_codes[i]) - v_code).abs() < 1.0, "{len} {i}");
            }
        }
    }
}

#[test]
fn coded_moments_follow_changes_smaller_than_a_code() {
    // The first element holds the scales steady, while the second's gradient falls to a tenth and
    // the third's ends.
    let mut coded = Coded::new(vec![0.0_f32; 3]);
    let [mut param, mut m, mut v] = [[0.0_f32; 3]; 3];
    for step in 1..=6000 {
        let grad = if step < 4000 {
            [1.0, 0.5, 0.5]
        } else {
            [1.0, 0.05, 0.0]
        };
        coded.step(&AdamStep { step, ..ADAM }, &grad);
        adam(
            &AdamStep { step, ..ADAM },
            &mut param,
            &grad,
            &mut m,
            &mut v,
        );
    }
    for (i, v) in v.into_iter().enumerate() {
        let ratio = coded.decode(i)[1] / f64::from(v);
        assert!((0.8..1.25).contains(&ratio), "{i}: {ratio}");
    }
    assert_eq!(coded.decode(2)[0], 0.0);
}

#[test]
fn a_large_neighbour_does_not_make_coded_steps_large() {
    let step = |step| AdamStep {
        step,
        weight_decay: 0.0,
        eps: 0.0,
        ..ADAM
    };
    // The step that full moments take when a gradient comes after a long silence.
    let largest = 0.01 * (1.0 - 0.9) / 0.001_f32.sqrt();
    let (mut coded, mut random) = (Coded::new(vec![0.0_f32; 16]), Random(12));
    for count in 1..=500 {
        let mut grad = random.floats::<f32>(16, -1.0, 1.0);
        (0..16).for_each(|i| grad[i] *= 0.3_f32.powi(i as i32));
        let before = coded.param.clone();
        coded.step(&step(count), &grad);
        for (new, old) in coded.param.iter().zip(before) {
            assert!((new - old).abs() < largest, "{count}: {old} to {new}");
        }
    }
}
