//! Users' ops, constants, forgotten nodes and random graphs under a budget.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ndspace::autograd::{Backward, Forward, Op};
use ndspace::prelude::*;
use proptest::{prelude::*, test_runner::RngSeed};

use super::{KIB, run};
use crate::assert_fails;

/// `sin`, with a count of its forward passes and this cost.
struct Counted(&'static AtomicUsize, Option<u64>);

impl Op<1> for Counted {
    fn forward<'s>(&self, [x]: [&Array<'s>; 1], pass: &mut Forward<'s>) -> Result<Array<'s>> {
        self.0.fetch_add(1, Relaxed);
        pass.save(&x.cos()?);
        x.sin()
    }

    fn cost(&self, _: [&Array<'_>; 1], _: &Array<'_>) -> Option<u64> {
        self.1
    }

    fn backward<'s>(&self, dy: Array<'s>, pass: &mut Backward<'_, 's>) -> Result<()> {
        let slope = pass.saved::<f32>()?;
        pass.give(0, dy * slope)
    }
}

#[test]
fn a_users_op_runs_again_only_if_it_has_a_cost() -> Result<()> {
    static RUNS: AtomicUsize = AtomicUsize::new(0);
    let model = || Init::new(0, &Device::cpu()).normal([16 * KIB], 1.0);
    let under = |config: Config, cost| {
        RUNS.store(0, Relaxed);
        run(&config, 1, &model, &|param, tape, _| {
            (0..64)
                .try_fold(tape.param(param), |x, _| Counted(&RUNS, cost).apply([&x]))?
                .sum()
        })
    };
    let (want, tight) = (
        under(Config::learning(), None)?.bits,
        Config::learning().budget(2048 * KIB),
    );
    assert!(under(tight.clone(), Some(0))?.bits == want);
    assert!(RUNS.load(Relaxed) > 64);
    assert_fails(
        under(tight, None).map(drop),
        ErrorKind::WorkspaceFull,
        &["cos"],
    );
    assert!(RUNS.load(Relaxed) < 64);
    Ok(())
}

#[test]
fn an_op_that_does_something_else_the_second_time_is_an_error() {
    struct Fickle(AtomicUsize);
    impl Op<1> for Fickle {
        fn forward<'s>(&self, [x]: [&Array<'s>; 1], _: &mut Forward<'s>) -> Result<Array<'s>> {
            x.slice(0, self.0.fetch_add(1, Relaxed)..)?.copy()
        }
        fn cost(&self, _: [&Array<'_>; 1], _: &Array<'_>) -> Option<u64> {
            Some(0)
        }
        fn backward<'s>(&self, dy: Array<'s>, pass: &mut Backward<'_, 's>) -> Result<()> {
            pass.give(0, dy)
        }
    }
    let model = || Init::new(0, &Device::cpu()).normal([16 * KIB], 1.0);
    let outcome = run(
        &Config::learning().budget(1024 * KIB),
        1,
        &model,
        &|param, tape, _| {
            (0..64)
                .try_fold(tape.param(param), |x, _| {
                    Fickle(0.into()).apply([&x])?.sin()
                })?
                .sum()
        },
    );
    assert_fails(outcome.map(drop), ErrorKind::Gradient, &["Fickle", "cost"]);
}

#[test]
fn constants_that_only_a_repeat_would_read_do_not_pile_up() -> Result<()> {
    let model = || Init::new(0, &Device::cpu()).normal([16 * KIB], 1.0);
    let under = |config: Config| {
        run(&config, 2, &model, &|param, tape, _| {
            let noise = |i: usize| Array::full_in([16 * KIB], i as f32, tape.scope());
            (0..200)
                .try_fold(tape.param(param), |x, i| x.add(noise(i)?))?
                .square()?
                .sum()
        })
    };
    let got = under(Config::learning().budget(1024 * KIB))?;
    assert!(got.bits == under(Config::learning())?.bits);
    assert_eq!(got.stats[1].recomputed_bytes, 0);
    Ok(())
}

#[test]
fn small_heap_constants_are_kept_and_counted_so_that_large_values_can_go() -> Result<()> {
    let model = || Init::new(0, &Device::cpu()).normal([8, 4 * KIB], 1.0);
    let under = |config: Config| {
        run(&config, 1, &model, &|param, tape, _| {
            let shift = |i: usize| Array::full([4 * KIB], i as f32 / 64.0);
            let y = (0..64).try_fold(tape.param(param), |x, i| x.add(shift(i)?)?.into_tanh())?;
            y.sum()
        })
    };
    let got = under(Config::learning().budget(3072 * KIB))?;
    assert!(got.bits == under(Config::learning())?.bits);
    assert!(got.stats[0].recomputed_bytes > 0 && got.stats[0].bookkeeping_bytes > 64 * 16 * KIB);
    Ok(())
}

#[test]
fn a_forgotten_graph_of_an_inner_scope_can_be_evicted_safely() -> Result<()> {
    let param = Param::new(Array::full([16 * KIB], 0.5f32)?);
    let (workspace, mut grads) = (
        Workspace::new(&Config::learning().budget(1024 * KIB))?,
        Grads::new(&param)?,
    );
    for _ in 0..2 {
        let outer = workspace.enter();
        {
            let inner = crate::scope();
            let short = Tape::train(&outer).watch(&Array::full_in([16 * KIB], 0.5f32, &inner)?);
            std::mem::forget((0..6).try_fold(short, |x, _| x.sin())?);
        }
        let x = Tape::train(&outer).param(&param);
        (0..40)
            .try_fold(x, |x, _| x.tanh())?
            .sum()?
            .backward(&mut grads)?;
        assert!(workspace.stats().recomputed_bytes > 0);
    }
    Ok(())
}

/// A graph of square matrices, in which each step applies an op to two earlier values.
fn random_graph<'s>(
    params: &'s [Param; 2],
    tape: Tape<'s>,
    steps: &[(u8, u8, bool)],
) -> Result<Var<'s>> {
    static RUNS: AtomicUsize = AtomicUsize::new(0);
    let (weight, gain) = (tape.param(&params[0]), tape.param(&params[1]));
    let rows = Array::from_fn_in([64], |i| (i * 7 % 64) as u32, tape.scope())?;
    let (mut x, mut kept) = (weight.sin()?, [weight.cos()?, weight.t(), weight.mul(2.0)?]);
    for &(op, other, keeps) in steps {
        let other = &mut kept[usize::from(other)];
        x = match op {
            0 => x.matmul(other)?.into_tanh()?,
            1 => x + &*other,
            2 => x.mul(&*other)?.into_sin()?,
            3 => x.linear(&weight, Some(&gain))?.into_relu()?,
            4 => x.dropout(0.3)?,
            5 => x.softmax(0)?,
            6 => x.layer_norm(&gain, &gain, 1e-5)?,
            7 => x.t().reshape([32, 128])?.into_gelu()?.reshape([64, 64])?,
            8 => Var::concat(1, &[x.slice(1, ..16)?, other.slice(1, 16..)?])?,
            9 => x.take(0, &rows)?,
            10 => x.maximum(&*other)? * 0.5,
            11 => x.sub(x.max_axis(0)?)?,
            12 => x.attention(other, &x, Mask::Causal)?,
            13 => Counted(&RUNS, keeps.then_some(0)).apply([&x])?,
            14 => x + other.stop_gradient().into_sin()?,
            15 => x.batch_norm(&gain, &gain, 1e-5)?.0,
            _ => Var::stack(0, &[&x, &*other])?.into_sigmoid()?.index(0, 0)? - 0.5,
        };
        if keeps {
            *other = x.clone();
        }
    }
    x.cross_entropy(&rows)
}

#[test]
fn random_graphs_get_the_same_bits_or_a_clean_refusal() {
    let config = ProptestConfig {
        cases: 24,
        rng_seed: RngSeed::Fixed(15),
        failure_persistence: None,
        ..ProptestConfig::default()
    };
    let (steps, recomputed) = (
        prop::collection::vec((0..17u8, 0..3u8, any::<bool>()), 40..120),
        AtomicUsize::new(0),
    );
    proptest!(config, |(steps in steps, share in 0.45..0.95f64, poisons: bool)| {
        let model = || {
            let init = &mut Init::new(0, &Device::cpu());
            Ok([init.normal([64, 64], 0.2)?, init.normal([64], 1.0)?])
        };
        let under = |config: Config| run(&config, 3, &model, &|params, tape, _| random_graph(params, tape, &steps));
        let free = under(Config::learning()).unwrap();
        let budget = (free.stats[2].peak_live_bytes as f64 * share) as usize + 200 * KIB;
        let base = if poisons { Config::learning().debug(DebugMode::Poison) } else { Config::learning() };
        match under(base.budget(budget)) {
            Ok(got) => {
                prop_assert!(got.bits == free.bits);
                prop_assert!(got.stats.iter().all(|it| it.held_bytes + it.bookkeeping_bytes <= budget));
                recomputed.fetch_add(usize::from(got.stats[2].recomputed_bytes > 0), Relaxed);
            }
            Err(error) => prop_assert_eq!(error.kind(), ErrorKind::WorkspaceFull, "{}", error),
        }
    });
    assert!(recomputed.load(Relaxed) >= 12, "{recomputed:?}");
}

#[test]
fn a_budget_holds_when_every_array_spills() -> Result<()> {
    let model = || Init::new(0, &Device::cpu()).normal([16 * KIB], 1.0);
    let under = |config: Config| {
        run(&config, 2, &model, &|param, tape, _| {
            (0..64).try_fold(tape.param(param), |x, _| x.sin())?.sum()
        })
    };
    let config = Config::learning().budget(1024 * KIB);
    let got = under(config.debug(DebugMode::SpillEverything))?;
    assert!(got.bits == under(Config::learning())?.bits);
    assert!(got.stats[1].peak_live_bytes <= 1024 * KIB);
    Ok(())
}
