//! Updates inside the backward pass give the bits of `backward` and `step`, in less memory.

use std::panic::{AssertUnwindSafe, catch_unwind};

use ndspace::{
    Process,
    autograd::{Backward, Forward, Op},
    optim::{Group, Moments},
    prelude::*,
};

use crate::{assert_fails, scope};

const KIB: usize = 1 << 10;

/// A model with a table that is also its head, and a layer that runs several times.
struct Net {
    table: Embedding,
    blocks: Vec<Sequential>,
    shared: Recompute<Linear>,
    gain: Param,
    unused: Param,
}
module!(Net {
    table,
    blocks,
    shared,
    gain,
    unused
});

impl Net {
    fn new() -> Result<Self> {
        let init = &mut Init::new(0, &Device::cpu());
        let mut block = |at| {
            let inner = Sequential::new()
                .then(LayerNorm::new(64, init)?)
                .then(Linear::new(64, 64, init)?)
                .then(Gelu)
                .then(Dropout::new(0.1));
            Result::<_>::Ok(match at % 3 {
                0 => Sequential::new().then(Recompute(inner)),
                _ => inner,
            })
        };
        Ok(Self {
            blocks: (0..9).map(&mut block).collect::<Result<_>>()?,
            table: Embedding::new(70, 64, init)?,
            shared: Recompute(Linear::new(64, 64, init)?),
            gain: init.normal([64], 0.3)?,
            unused: init.normal([3], 1.0)?,
        })
    }

    fn loss<'s>(&'s self, tape: Tape<'s>, ids: &Array<'s, u32>) -> Result<Var<'s>> {
        // The gain is a constant here, long before it gets a gradient.
        let mut x = self.table.forward(tape, ids)? * tape.param(&self.gain).stop_gradient();
        for (at, block) in self.blocks.iter().enumerate() {
            x = block.forward(&x)? + x;
            if at % 4 == 1 {
                x = x.through(&self.shared)?;
            }
        }
        let logits = (x * tape.param(&self.gain)).linear(&tape.param(&self.table.weight), None)?;
        logits.then(|logits| logits.cross_entropy(ids))
    }
}

fn bits(model: &impl Module) -> Vec<Vec<u32>> {
    let mut all = Vec::new();
    model.visit(Name::ROOT, &mut |_, param| {
        all.push(param.value().iter().unwrap().map(f32::to_bits).collect());
    });
    all
}

/// The bytes of gradients that `optimizer` keeps beside the workspace.
fn kept(optimizer: &impl Optimizer, workspace: &Workspace) -> Option<usize> {
    Process::new()
        .optimizer(optimizer)
        .footprint(workspace)
        .gradients
}

macro_rules! same_bits_as_a_step {
    ($test:ident, |$model:ident| $optimizer:expr) => {
        #[test]
        fn $test() -> Result<()> {
            let ids = Array::from_fn([256], |i| (i * 11 % 70) as u32)?;
            let make = |$model: &Net| $optimizer;
            let mut model = Net::new()?;
            let (mut grads, mut optimizer) = (Grads::new(&model)?, make(&model)?);
            let mut want = Vec::new();
            for step in 0..3 {
                let scope = scope();
                let loss = model.loss(Tape::train(&scope).seed(step), &ids)?;
                let value = loss.item()?;
                loss.backward(&mut grads)?;
                optimizer.step(&mut model, &mut grads)?;
                want.push((value, bits(&model)));
            }
            for budget in [None, Some(1100 * KIB), Some(800 * KIB)] {
                let config = budget.map_or(Config::planned(), |it| Config::learning().budget(it));
                let (workspace, mut model) = (Workspace::new(&config)?, Net::new()?);
                let mut optimizer = make(&model)?;
                for (step, want) in want.iter().enumerate() {
                    let loss = optimizer.backward_step(
                        &mut model,
                        &workspace.enter(),
                        |model, scope| model.loss(Tape::train(scope).seed(step as u64), &ids),
                    )?;
                    assert!((loss, bits(&model)) == *want, "step {step} in {budget:?}");
                    assert_eq!(workspace.stats().recomputed_bytes > 0, budget.is_some());
                }
                assert_eq!(
                    (optimizer.steps(), kept(&optimizer, &workspace)),
                    (3, Some(0))
                );
            }
            Ok(())
        }
    };
}

same_bits_as_a_step!(adam_with_a_group_matches_a_step, |model| {
    let group = Group::new("vectors").weight_decay(0.0).lr_scale(2.0);
    (Adam::new(model, 0.01)?.weight_decay(0.1)).group(model, group, |_, it| it.shape().len() < 2)
});
same_bits_as_a_step!(adam_in_8_bits_matches_a_step, |model| Adam::with_moments(
    model,
    0.01,
    Moments::EightBit
));
same_bits_as_a_step!(sgd_matches_a_step, |model| Sgd::with_momentum(
    model, 0.01, 0.9
));

#[test]
fn one_gradient_at_a_time_is_alive() -> Result<()> {
    let init = &mut Init::new(0, &Device::cpu());
    let mut model = Sequential::new();
    for _ in 0..8 {
        model = model.then(Linear::new(128, 128, init)?).then(Tanh);
    }
    let (workspace, mut adam) = (
        Workspace::new(&Config::learning())?,
        Adam::new(&model, 0.1)?,
    );
    workspace.scoped(|scope| {
        let x = Array::ones_in([1, 128], scope)?;
        adam.backward_step(&mut model, scope, |model, scope| {
            Tape::train(scope).input(&x).through(model)?.sum()
        })
    })?;
    let peak = workspace.stats().peak_live_bytes;
    assert!((64 * KIB..96 * KIB).contains(&peak), "{peak}");
    assert_eq!(kept(&adam, &workspace), Some(0));
    Ok(())
}

#[test]
fn gradients_too_large_for_the_budget_share_one_buffer_beside_it() -> Result<()> {
    let tables = || {
        let init = &mut Init::new(0, &Device::cpu());
        Result::<_>::Ok([init.normal([2048, 64], 1.0)?, init.normal([2048, 64], 1.0)?])
    };
    let ids = Array::from_slice([2], &[5u32, 2000])?;
    for head in [0, 1] {
        fn loss<'s>(
            tables: &'s [Param; 2],
            head: usize,
            ids: &Array<'s, u32>,
            scope: &'s Scope,
        ) -> Result<Var<'s>> {
            let tape = Tape::train(scope);
            let x = tape.param(&tables[0]).take(0, ids)?;
            x.linear(&tape.param(&tables[head]), None)?
                .cross_entropy(ids)
        }
        let (mut ours, mut theirs) = (tables()?, tables()?);
        let (mut sgd, mut grads) = (Sgd::new(&ours, 0.1)?, Grads::new(&theirs)?);
        let workspace = Workspace::new(&Config::learning().budget(256 * KIB))?;
        for _ in 0..2 {
            sgd.backward_step(&mut ours, &workspace.enter(), |tables, scope| {
                loss(tables, head, &ids, scope)
            })?;
            loss(&theirs, head, &ids, &scope())?.backward(&mut grads)?;
            sgd.step(&mut theirs, &mut grads)?;
            assert!(bits(&ours) == bits(&theirs));
            assert_eq!(kept(&sgd, &workspace), Some(512 * KIB));
        }
    }
    Ok(())
}

#[test]
fn a_value_that_the_loss_reads_is_updated_after_the_pass() -> Result<()> {
    for reads_first in [true, false] {
        let mut weight = Param::new(Array::full([4], 3.0f32)?);
        let (workspace, mut sgd) = (
            Workspace::new(&Config::learning())?,
            Sgd::new(&weight, 0.1)?,
        );
        let before = weight.clone();
        sgd.backward_step(&mut weight, &workspace.enter(), |weight, scope| {
            let tape = Tape::train(scope);
            let _early = reads_first.then(|| weight.value());
            let squares = tape.param(weight).square()?;
            (squares * tape.input(weight.value()) + tape.param(weight).sqrt()?.square()?).sum()
        })?;
        assert!((weight.value().get([0])? - (3.0 - 0.1 * 19.0)).abs() < 1e-6);
        assert_eq!(before.value().to_vec()?, [3.0; 4]);
        assert_eq!(kept(&sgd, &workspace), Some(16));
    }
    Ok(())
}

/// The identity, whose backward rule fails or panics.
struct Breaks(bool);

impl Op<1> for Breaks {
    fn forward<'s>(&self, [x]: [&Array<'s>; 1], _: &mut Forward<'s>) -> Result<Array<'s>> {
        x.copy()
    }

    fn backward<'s>(&self, _: Array<'s>, _: &mut Backward<'_, 's>) -> Result<()> {
        assert!(!self.0, "a rule panics");
        Err(Error::new(ErrorKind::Argument, "a rule fails"))
    }
}

#[test]
fn a_failure_midway_leaves_the_later_layers_updated() -> Result<()> {
    for panics in [false, true] {
        let init = &mut Init::new(0, &Device::cpu());
        let mut model = [Linear::new(4, 4, init)?, Linear::new(4, 4, init)?];
        let (x, before, mut adam) = (Array::ones([2, 4])?, bits(&model), Adam::new(&model, 0.1)?);
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            adam.backward_step(&mut model, &scope(), |[first, last], scope| {
                let hidden = first.forward(&Tape::train(scope).input(&x))?;
                last.forward(&Breaks(panics).apply([&hidden])?)?.sum()
            })
        }));
        assert_eq!(outcome.is_err(), panics);
        if let Ok(outcome) = outcome {
            assert_fails(
                outcome,
                ErrorKind::Argument,
                &["a rule fails", "updating 2 of"],
            );
        }
        let counts =
            |adam: &Adam| Vec::from_iter(adam.state().unwrap().params.iter().map(|it| it.0));
        assert_eq!((counts(&adam), adam.steps()), (vec![0, 0, 1, 1], 0));
        let after = bits(&model);
        assert!(after[..2] == before[..2] && after[2] != before[2]);

        adam.backward_step(&mut model, &scope(), |[first, last], scope| {
            Tape::train(scope)
                .input(&x)
                .through(first)?
                .through(last)?
                .sum()
        })?;
        assert_eq!((counts(&adam), adam.steps()), (vec![1, 1, 2, 2], 1));
    }
    Ok(())
}

#[test]
fn a_bad_step_changes_nothing() -> Result<()> {
    let mut weight = Param::new(Array::full([2], 1.0f32)?);
    let (stranger, mut adam) = (weight.clone(), Adam::new(&weight, 0.1)?);
    let outcome = adam.backward_step(&mut weight, &scope(), |it, scope| {
        Tape::eval(scope).param(it).sum()
    });
    assert_fails(outcome, ErrorKind::Gradient, &["Tape::train"]);
    let outcome = adam.backward_step(&mut weight, &scope(), |it, scope| {
        Ok(Tape::train(scope).param(it))
    });
    assert_fails(outcome, ErrorKind::Gradient, &["[2]", "one element"]);
    let outcome = adam.backward_step(&mut weight, &scope(), |it, scope| {
        Tape::train(scope).param(it).reshape([3])
    });
    assert_fails(outcome, ErrorKind::Shape, &["[3]"]);
    let outcome = adam.backward_step(&mut weight, &scope(), |_, scope| {
        Tape::train(scope).param(&stranger).sum()
    });
    assert_fails(outcome, ErrorKind::Gradient, &["not in the model"]);
    let mut other = Param::new(Array::full([3], 1.0f32)?);
    let outcome = adam.backward_step(&mut other, &scope(), |it, scope| {
        Tape::train(scope).param(it).sum()
    });
    assert_fails(outcome, ErrorKind::Shape, &["[3]", "[2]"]);
    assert_eq!((weight.value().to_vec()?, adam.steps()), (vec![1.0; 2], 0));
    Ok(())
}
