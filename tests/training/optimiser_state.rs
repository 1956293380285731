//! What an optimiser keeps for each parameter: moments, their precision, and its group.

use ndspace::{
    Process,
    optim::{Group, Moments},
    prelude::*,
};

use crate::{assert_fails, scope};

fn state_bytes(optimizer: &impl Optimizer) -> Option<usize> {
    let workspace = Workspace::new(&Config::learning()).unwrap();
    Process::new()
        .optimizer(optimizer)
        .footprint(&workspace)
        .optimizer
}

/// One step on the sum of all elements, whose gradient is 1.
fn step(model: &mut Vec<Param>, optimizer: &mut impl Optimizer) -> Result<()> {
    let (scope, mut grads) = (scope(), Grads::new(model)?);
    for param in model.iter().filter(|param| param.is_trainable()) {
        Tape::train(&scope)
            .param(param)
            .sum()?
            .backward(&mut grads)?;
    }
    optimizer.step(model, &mut grads)
}

fn ones(lens: &[usize]) -> Result<Vec<Param>> {
    (lens.iter())
        .map(|&len| Array::ones([len]).map(Param::new))
        .collect()
}

#[test]
fn only_what_trains_has_moments() -> Result<()> {
    let mut model = ones(&[1000, 100, 10])?;
    model[0].freeze();
    assert_eq!(
        state_bytes(&Sgd::with_momentum(&model, 0.1, 0.9)?),
        Some(4 * 110)
    );
    let mut adam = Adam::new(&model, 0.1)?;
    assert_eq!(state_bytes(&adam), Some(8 * 110));
    model[1].freeze();
    step(&mut model, &mut adam)?;
    assert_eq!(state_bytes(&adam), Some(8 * 10));

    // What has trained keeps its moments, for when it is unfrozen again.
    model[0].unfreeze();
    model[2].freeze();
    step(&mut model, &mut adam)?;
    assert_eq!(state_bytes(&adam), Some(8 * 1010));
    let firsts = model.iter().map(|param| param.value().get([0]).unwrap());
    assert!(
        firsts
            .zip([0.9, 1.0, 0.9])
            .all(|(got, want)| (got - want).abs() < 1e-6)
    );
    Ok(())
}

#[test]
fn eight_bit_moments_take_a_quarter_and_train_as_well() -> Result<()> {
    let rng = &mut Rng::seed(0);
    let x = Array::randn([2560, 64], rng)?;
    let labels = x.matmul(&Array::randn([64, 10], rng)?)?.argmax(1)?;
    let train = |moments| {
        let init = &mut Init::new(0, &Device::cpu());
        let mut model = Sequential::new()
            .then(Linear::new(64, 100, init)?)
            .then(Tanh)
            .then(Linear::new(100, 10, init)?);
        let mut adam = Adam::with_moments(&model, 3e-3, moments)?;
        for step in 0..100 {
            let rows = step % 80 * 32..step % 80 * 32 + 32;
            let (x, labels) = (x.slice(0, rows.clone())?, labels.slice(0, rows)?);
            adam.backward_step(&mut model, &scope(), |model, scope| {
                Tape::train(scope)
                    .input(&x)
                    .through(model)?
                    .cross_entropy(&labels)
            })?;
        }
        let loss = Tape::eval(&scope())
            .input(&x)
            .through(&model)?
            .cross_entropy(&labels)?
            .item()?;
        Result::<_>::Ok((loss, state_bytes(&adam)))
    };
    let (full, coded) = (train(Moments::Full)?, train(Moments::EightBit)?);
    assert!(
        full.0 < 1.0 && (coded.0 / full.0 - 1.0).abs() < 0.02,
        "{full:?} {coded:?}"
    );
    assert_eq!(full.1, Some(8 * (6400 + 1110)));
    assert_eq!(coded.1, Some(2 * (6400 + 4 * 25) + 8 * 1110));
    Ok(())
}

#[test]
fn a_group_has_its_own_decay_and_follows_the_rate() -> Result<()> {
    let mut model = ones(&[1, 1, 1])?;
    let mut sgd = Sgd::new(&model, 1.0)?
        .group(&model, Group::new("fast").lr_scale(2.0), |name, _| {
            name == "1"
        })?
        .group(&model, Group::new("steady").weight_decay(0.0), |name, _| {
            name == "2"
        })?
        .weight_decay(0.5);
    sgd.set_lr(0.25);
    step(&mut model, &mut sgd)?;
    let values = Vec::from_iter(model.iter().map(|param| param.value().item().unwrap()));
    assert_eq!(values, [1.0 - 0.25 * 1.5, 1.0 - 0.5 * 1.5, 1.0 - 0.25]);
    Ok(())
}

#[test]
fn a_bad_group_is_named() -> Result<()> {
    let model = Linear::new(2, 2, &mut Init::new(0, &Device::cpu()))?;
    let adam =
        Adam::new(&model, 0.1)?.group(&model, Group::new("biases"), |name, _| name == "bias")?;
    for (group, picks, facts) in [
        (
            Group::new("head"),
            "head.weight",
            &["\"head\" matches none", "\"weight\""][..],
        ),
        (
            Group::new("more"),
            "bias",
            &["\"more\"", "`bias`", "\"biases\""],
        ),
        (Group::new("biases"), "weight", &["already", "\"biases\""]),
        (
            Group::new("slow").lr_scale(-1.0),
            "weight",
            &["slow.lr_scale", "-1"],
        ),
        (
            Group::new("odd").weight_decay(f64::NAN),
            "weight",
            &["odd.weight_decay", "NaN"],
        ),
    ] {
        let outcome = adam.clone().group(&model, group, |name, _| name == picks);
        assert_fails(outcome, ErrorKind::Argument, facts);
    }
    Ok(())
}

#[test]
fn a_parameter_with_two_names_has_one_state_and_one_group() -> Result<()> {
    struct Tied(Param);
    impl Module for Tied {
        fn visit(&self, at: Name<'_>, f: &mut dyn FnMut(Name<'_>, &Param)) {
            for name in ["table", "head"] {
                f(at.field(name), &self.0);
            }
        }

        fn visit_mut(&mut self, at: Name<'_>, f: &mut dyn FnMut(Name<'_>, &mut Param)) {
            for name in ["table", "head"] {
                f(at.field(name), &mut self.0);
            }
        }
    }
    let mut model = Tied(Param::new(Array::ones([5])?));
    let group = Group::new("head").lr_scale(0.5);
    let mut sgd =
        Sgd::with_momentum(&model, 1.0, 0.9)?.group(&model, group, |name, _| name == "head")?;
    sgd.backward_step(&mut model, &scope(), |model, scope| {
        Tape::train(scope).param(&model.0).sum()
    })?;
    assert_eq!(
        (model.0.value().get([0])?, state_bytes(&sgd)),
        (0.5, Some(20))
    );
    Ok(())
}
