use ndspace::prelude::*;

use crate::{assert_fails, scope};

/// Adds the gradient of the sum of squares.
fn backward(params: &[Param<f64>], grads: &mut Grads<f64>) -> Result<()> {
    let scope = scope();
    let tape = Tape::train(&scope);
    let loss = params
        .iter()
        .try_fold(tape.input(&Array::zeros([])?), |sum, p| {
            sum.add(&tape.param(p).square()?.sum()?)
        })?;
    loss.backward(grads)
}

fn params(values: &[f64]) -> Vec<Param<f64>> {
    values
        .iter()
        .map(|&value| Param::new(Array::full([1], value).unwrap()))
        .collect()
}

/// Runs five steps from 1, beside `reference(x, gradient, step)`.
fn follow<O: Optimizer<f64>>(
    make: impl Fn(&Vec<Param<f64>>) -> Result<O>,
    mut reference: impl FnMut(f64, f64, i32) -> f64,
) -> Result<()> {
    let mut model = params(&[1.0]);
    let (mut grads, mut optimizer, mut want) = (Grads::new(&model)?, make(&model)?, 1.0);
    for step in 1..=5 {
        backward(&model, &mut grads)?;
        optimizer.step(&mut model, &mut grads)?;
        want = reference(want, 2.0 * want, step);
        assert!((model[0].value().item()? - want).abs() < 1e-12);
    }
    assert_eq!(optimizer.steps(), 5);
    Ok(())
}

#[test]
fn updates_follow_their_formulas() -> Result<()> {
    follow(|model| Sgd::new(model, 0.1), |x, g, _| x - 0.1 * g)?;
    let mut velocity = 0.0;
    follow(
        |model| Ok(Sgd::with_momentum(model, 0.1, 0.9)?.weight_decay(0.01)),
        |x, g, _| {
            velocity = 0.9 * velocity + g + 0.01 * x;
            x - 0.1 * velocity
        },
    )?;
    let (mut m, mut v) = (0.0, 0.0);
    follow(
        |model| {
            Ok(Adam::new(model, 0.1)?
                .betas(0.8, 0.9)
                .eps(1e-3)
                .weight_decay(0.5))
        },
        |x, g, t| {
            (m, v) = (0.8 * m + 0.2 * g, 0.9 * v + 0.1 * g * g);
            x * 0.95
                - 0.1 * m / (1.0 - 0.8f64.powi(t)) / ((v / (1.0 - 0.9f64.powi(t))).sqrt() + 1e-3)
        },
    )
}

#[test]
fn a_bad_step_changes_nothing() -> Result<()> {
    let mut model = params(&[1.0, 2.0]);
    let (mut grads, mut adam) = (Grads::new(&model)?, Adam::new(&model, 0.1)?);
    assert_fails(
        adam.step(&mut model, &mut grads),
        ErrorKind::Gradient,
        &["2 parameters", "backward"],
    );
    backward(&model, &mut grads)?;
    assert_fails(
        Adam::new(&model[0], 0.1)?.step(&mut model, &mut grads),
        ErrorKind::Shape,
        &["2 parameters"],
    );
    adam.set_lr(f64::NAN);
    assert_fails(
        adam.step(&mut model, &mut grads),
        ErrorKind::Argument,
        &["learning rate", "NaN"],
    );
    assert_eq!((model[0].value().item()?, adam.steps()), (1.0, 0));
    assert!(grads.get(&model[0]).is_some());
    Ok(())
}

#[test]
fn frozen_parameters_stay_until_unfrozen() -> Result<()> {
    let mut model = params(&[1.0, 1.0]);
    model[0].freeze();
    let (mut grads, mut sgd) = (Grads::new(&model)?, Sgd::new(&model, 0.25)?);
    for want in [[1.0, 0.5], [0.5, 0.25]] {
        backward(&model, &mut grads)?;
        sgd.step(&mut model, &mut grads)?;
        assert_eq!([model[0].value().item()?, model[1].value().item()?], want);
        model.unfreeze();
    }
    Ok(())
}

#[test]
fn gradients_accumulate_merge_scale_and_clip() -> Result<()> {
    let model = params(&[3.0, 4.0]);
    let (mut grads, mut other) = (Grads::new(&model)?, Grads::new(&model)?);
    for _ in 0..2 {
        backward(&model, &mut other)?;
        grads.absorb(&mut other)?;
    }
    assert!(other.get(&model[0]).is_none());
    grads.scale(0.25)?;
    assert_eq!((grads.clip_norm(10.0)?, grads.clip_norm(1.0)?), (5.0, 5.0));
    assert!((grads.get(&model[1]).unwrap().item()? - 0.8).abs() < 1e-6);
    assert_fails(
        grads.absorb(&mut Grads::new(&model.clone())?),
        ErrorKind::Gradient,
        &["different models"],
    );
    Ok(())
}

#[test]
fn schedules() {
    let rates = |schedule: &dyn Schedule| {
        [0, 1, 2, 3, 4, 5].map(|at| (schedule.at(at) * 1e6).round() / 1e6)
    };
    assert_eq!(
        rates(&MultiStep::new(1.0, &[2, 4], 0.5)),
        [1.0, 1.0, 0.5, 0.5, 0.25, 0.25]
    );
    assert_eq!(
        rates(&Cosine::new(1.0, 0.2, 2).warm_up(2)),
        [0.5, 1.0, 1.0, 0.6, 0.2, 0.2]
    );
}

/// The norm that clipping to `max` reports for four gradients of `size`, and what it makes of them.
fn clipped<T: Float>(size: T, max: T) -> Result<(f64, f64)> {
    let params = [(); 2].map(|()| Param::new(Array::<T>::zeros([2]).unwrap()));
    let (mut grads, scope) = (Grads::new(&params)?, crate::scope());
    let both = params
        .each_ref()
        .map(|param| Tape::train(&scope).param(param));
    Var::concat(0, &both)?
        .mul(size)?
        .sum()?
        .backward(&mut grads)?;
    let norm = grads.clip_norm(max)?.to_f64();
    Ok((norm, grads.get(&params[1]).unwrap().get([1])?.to_f64()))
}

#[test]
fn clipping_is_right_at_every_size() -> Result<()> {
    for ((norm, grad), want) in [
        (clipped(1e20f32, 1.0)?, (2e20, 0.5)),
        (clipped(1e38f32, 1e-6)?, (2e38, 5e-7)),
        (clipped(1e-30f32, 1.0)?, (2e-30, 1e-30)),
        (clipped(1e300f64, 1e-100)?, (2e300, 5e-101)),
        (clipped(1e-200f64, 1.0)?, (2e-200, 1e-200)),
    ] {
        let errors = [norm / want.0, grad / want.1].map(|ratio| (ratio - 1.0).abs());
        assert!(
            errors[0] < 1e-6 && errors[1] < 1e-6,
            "{norm}, {grad} for {want:?}"
        );
    }
    assert_eq!(clipped(0.0f32, 1.0)?, (0.0, 0.0));
    Ok(())
}

#[test]
fn a_norm_that_is_not_finite_leaves_the_gradients_alone() -> Result<()> {
    assert_eq!(clipped(f32::INFINITY, 1.0)?, (f64::INFINITY, f64::INFINITY));
    assert_eq!(clipped(3e38f32, 1.0)?, (f64::INFINITY, 3e38f32.into()));
    assert!(clipped(f32::NAN, 1.0)?.0.is_nan());
    Ok(())
}

#[test]
fn a_parameter_with_two_names_is_updated_once() -> Result<()> {
    struct Tied(Param);
    impl Module for Tied {
        fn visit(&self, at: Name<'_>, f: &mut dyn FnMut(Name<'_>, &Param)) {
            ["embedding", "head"]
                .iter()
                .for_each(|name| f(at.field(name), &self.0));
        }
        fn visit_mut(&mut self, at: Name<'_>, f: &mut dyn FnMut(Name<'_>, &mut Param)) {
            ["embedding", "head"]
                .iter()
                .for_each(|name| f(at.field(name), &mut self.0));
        }
    }
    let mut model = Tied(Param::new(Array::full([1], 1.0)?));
    assert_eq!(model.param_count(), 1);
    let optimisers: [Box<dyn Optimizer>; 2] = [
        Box::new(Sgd::new(&model, 0.25)?),
        Box::new(Adam::new(&model, 0.25)?),
    ];
    let mut grads = Grads::new(&model)?;
    for (mut optimiser, want) in optimisers.into_iter().zip([0.75, 0.5]) {
        Tape::train(&crate::scope())
            .param(&model.0)
            .sum()?
            .backward(&mut grads)?;
        optimiser.step(&mut model, &mut grads)?;
        assert!((model.0.value().item()? - want).abs() < 1e-6);
    }
    Ok(())
}
