//! A budget changes the memory and the work, and nothing else.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ndspace::autograd::{Backward, Forward, Op};
use ndspace::prelude::*;
use proptest::{prelude::*, test_runner::RngSeed};

use crate::assert_fails;

const KIB: usize = 1 << 10;

/// What a few cycles gave, and the counters after each.
struct Outcome {
    bits: Vec<Vec<u32>>,
    stats: Vec<Stats>,
    workspace: Workspace,
}

/// Runs `cycles` passes on a new model, and notes all gradients and state after each.
fn run<M: Module>(
    config: &Config,
    cycles: usize,
    model: &impl Fn() -> Result<M>,
    loss: &impl for<'s> Fn(&'s M, Tape<'s>, usize) -> Result<Var<'s>>,
) -> Result<Outcome> {
    let (model, workspace) = (model()?, Workspace::new(config)?);
    let (mut grads, mut bits, mut stats) = (Grads::new(&model)?, Vec::new(), Vec::new());
    for cycle in 0..cycles {
        workspace.scoped(|scope| loss(&model, Tape::train(scope), cycle)?.backward(&mut grads))?;
        let mut note = |x: &Array| bits.push(x.iter().unwrap().map(f32::to_bits).collect());
        model.visit(Name::ROOT, &mut |_, param| {
            grads.get(param).into_iter().for_each(&mut note)
        });
        model.visit_state(Name::ROOT, &mut |_, state| note(&state.value()));
        grads.clear();
        stats.push(workspace.stats());
    }
    Ok(Outcome {
        bits,
        stats,
        workspace,
    })
}

/// Checks each of these shares of the model's need, on both kinds of block.
fn sweep<M: Module>(
    shares: &[f64],
    model: impl Fn() -> Result<M>,
    loss: impl for<'s> Fn(&'s M, Tape<'s>, usize) -> Result<Var<'s>>,
) -> Result<()> {
    let free = run(&Config::planned(), 4, &model, &loss)?;
    let need = free.stats[3].capacity;
    // Poison rules out a reservation, so that block and spills are separate, as on a GPU.
    for base in [
        Config::learning(),
        Config::planned().debug(DebugMode::Poison),
    ] {
        for &share in shares {
            let budget = (need as f64 * share) as usize;
            let got = run(&base.clone().budget(budget), 4, &model, &loss)?;
            assert!(got.bits == free.bits, "{share} of {need}");
            for stats in &got.stats {
                assert!(
                    stats.held_bytes + stats.bookkeeping_bytes <= budget,
                    "{share}: {stats}"
                );
                assert!(stats.peak_live_bytes <= budget, "{share}: {stats}");
                assert_eq!(stats.recomputed_bytes > 0, share < 1.0, "{share}: {stats}");
            }
        }
    }
    Ok(())
}

struct Residual(Sequential);

impl Module for Residual {
    fn visit(&self, at: Name<'_>, f: &mut dyn FnMut(Name<'_>, &Param)) {
        self.0.visit(at, f);
    }
    fn visit_mut(&mut self, at: Name<'_>, f: &mut dyn FnMut(Name<'_>, &mut Param)) {
        self.0.visit_mut(at, f);
    }
    fn visit_state(&self, at: Name<'_>, f: &mut dyn FnMut(Name<'_>, &State)) {
        self.0.visit_state(at, f);
    }
}

impl Layer for Residual {
    fn forward<'s>(&'s self, x: &Var<'s>) -> Result<Var<'s>> {
        Ok(self.0.forward(x)? + x)
    }
}

fn stack(blocks: usize, block: impl Fn(&mut Init) -> Result<Sequential>) -> Result<Sequential> {
    let init = &mut Init::new(0, &Device::cpu());
    (0..blocks).try_fold(Sequential::new(), |net, _| {
        Ok(net.then(Residual(block(init)?)))
    })
}

fn transformer() -> Result<Sequential> {
    stack(12, |init| {
        Ok(Sequential::new()
            .then(LayerNorm::new(32, init)?)
            .then(MultiHeadAttention::new(32, 2, init)?.causal())
            .then(Linear::new(32, 64, init)?)
            .then(Gelu)
            .then(Dropout::new(0.2))
            .then(Linear::new(64, 32, init)?))
    })
}

fn squared<'s>(net: &'s Sequential, tape: Tape<'s>, shape: &[usize]) -> Result<Var<'s>> {
    let x = Array::from_fn_in(shape, |i| (i % 17) as f32 / 17.0, tape.scope())?;
    net.forward(&tape.input(&{ x }))?.into_square()?.mean()
}

fn on_sequences<'s>(net: &'s Sequential, tape: Tape<'s>, _: usize) -> Result<Var<'s>> {
    squared(net, tape, &[16, 32, 32])
}

#[test]
fn a_transformer_gets_the_same_bits_under_every_budget() -> Result<()> {
    sweep(&[1.3, 0.9, 0.5, 0.2], transformer, on_sequences)
}

#[test]
fn running_statistics_are_updated_once() -> Result<()> {
    let model = || {
        let net = stack(10, |init| {
            Ok(Sequential::new()
                .then(Conv2d::new(8, 8, 3, ConvOptions::new().padding(1), init)?)
                .then(BatchNorm::new(8, init)?)
                .then(Relu)
                .then(MaxPool2d::new(PoolOptions::new(3).stride(1).padding(1)))
                .then(Recompute(
                    Sequential::new().then(Dropout::new(0.1)).then(Tanh),
                )))
        });
        Ok(net?.then(AvgPool2d::new(2)))
    };
    sweep(&[1.3, 0.7], model, |net, tape, _| {
        squared(net, tape, &[8, 8, 24, 24])
    })
}

#[test]
fn a_long_loop_fits_in_a_small_share() -> Result<()> {
    let model = || Init::new(0, &Device::cpu()).normal([32, 32], 0.2);
    sweep(&[0.5, 0.1], model, |weight, tape, _| {
        let (weight, scope) = (tape.param(weight), tape.scope());
        let shift = Array::full_in([256, 32], 0.1, scope)?;
        let start = tape.input(&shift);
        (0..600)
            .try_fold(start, |x, _| (x.matmul(&weight)? + &shift).into_tanh())?
            .mean()
    })
}

#[test]
fn an_unrolled_lstm_recomputes_its_steps() -> Result<()> {
    let model = || LstmCell::new(8, 32, &mut Init::new(0, &Device::cpu()));
    sweep(&[0.6, 0.45], model, |cell, tape, _| {
        let x = tape.input(&Array::from_fn([400, 32, 8], |i| (i % 7) as f32 / 7.0)?);
        let zeros = tape.input(&Array::zeros([32, 32])?);
        let (states, last) = cell.unroll(&x, &zeros, &zeros)?;
        Ok(states.then(Var::mean)? + last.mean()?)
    })
}

#[test]
fn cycles_of_any_size_share_a_budget() -> Result<()> {
    let (rows, budget) = ([2, 16, 11, 16, 5, 16, 13, 16], 3000 * KIB);
    fn varied<'s>(net: &'s Sequential, tape: Tape<'s>, rows: usize) -> Result<Var<'s>> {
        squared(net, tape, &[rows, 32, 32])
    }
    let under = |config: Config| {
        run(&config, rows.len(), &transformer, &|net, tape, cycle| {
            varied(net, tape, rows[cycle])
        })
    };
    let free = under(Config::learning())?;
    for base in [
        Config::learning(),
        Config::learning().debug(DebugMode::Poison),
    ] {
        let got = under(base.budget(budget))?;
        assert!(got.bits == free.bits);
        assert!(
            got.stats
                .iter()
                .all(|it| it.held_bytes + it.bookkeeping_bytes <= budget)
        );
        assert_eq!(got.stats[0].recomputed_bytes, 0);
    }
    Ok(())
}

#[test]
fn later_cycles_replay_a_plan_and_a_step_that_fits_takes_only_its_need() -> Result<()> {
    let tight = run(
        &Config::learning().budget(4000 * KIB),
        5,
        &transformer,
        &on_sequences,
    )?;
    assert!(tight.workspace.plans().unwrap().replayed_cycles >= 3);
    assert_eq!(tight.stats[4].spills, tight.stats[1].spills);

    let roomy = run(
        &Config::learning().budget(1 << 30),
        2,
        &transformer,
        &on_sequences,
    )?;
    let free = run(&Config::planned(), 2, &transformer, &on_sequences)?;
    assert!(roomy.stats[1].held_bytes < free.stats[1].capacity / 20 * 21);
    Ok(())
}

#[test]
fn the_curve_of_a_recording_tells_what_a_budget_will_cost() -> Result<()> {
    let net = transformer()?;
    let record = |config: Config| {
        let (workspace, mut grads) = (Workspace::new(&config)?, Grads::new(&net)?);
        workspace.record();
        workspace
            .scoped(|scope| on_sequences(&net, Tape::train(scope), 0)?.backward(&mut grads))?;
        workspace.take_recording()
    };
    let curve = record(Config::learning())?.curve();
    assert!(curve.len() > 6 && curve.is_sorted_by(|a, b| a.budget >= b.budget));
    assert_eq!(
        record(Config::learning().budget(curve[0].budget))?.extra_work(),
        0.0
    );
    for point in [curve[2], curve[5]] {
        let recording = record(Config::learning().budget(point.budget))?;
        assert!(
            (recording.extra_work() - point.extra_work).abs() < 0.06,
            "{point:?}"
        );
        // A cycle that was recorded under a budget tells the same story.
        let first = recording.curve()[0].budget as f64;
        assert!((first / curve[0].budget as f64 - 1.0).abs() < 0.1);
    }
    let floor = curve.last().unwrap().budget;
    record(Config::learning().budget(floor / 10 * 11))?;
    assert!(record(Config::learning().budget(floor / 2)).is_err());
    Ok(())
}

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
fn a_budget_that_is_too_small_is_an_error_that_loses_nothing() -> Result<()> {
    let net = transformer()?;
    for base in [
        Config::planned(),
        Config::planned().debug(DebugMode::Poison),
    ] {
        let (workspace, mut grads) = (Workspace::new(&base.budget(600 * KIB))?, Grads::new(&net)?);
        let mut step = |rows| {
            workspace.scoped(|scope| {
                squared(&net, Tape::train(scope), &[rows, 32, 32])?.backward(&mut grads)
            })
        };
        let facts = [
            "budget of 600.0 KiB",
            "needs about",
            "largest",
            "budgets.rs:",
            "linear at",
        ];
        assert_fails(step(32), ErrorKind::WorkspaceFull, &facts);
        assert_eq!(workspace.stats().live_bytes, 0);
        step(1)?;
    }
    Ok(())
}

#[test]
fn a_step_that_would_thrash_or_whose_graph_is_too_large_is_refused() {
    let chain = |len: usize, steps: usize, budget: usize| {
        let model = || Init::new(0, &Device::cpu()).normal([len], 1.0);
        let outcome = run(
            &Config::learning().budget(budget),
            1,
            &model,
            &|param, tape, _| {
                (0..steps)
                    .try_fold(tape.param(param), |x, _| x.tanh())?
                    .sum()
            },
        );
        outcome.map(drop)
    };
    let (full, thrashes) = (
        ErrorKind::WorkspaceFull,
        ["backward at", "repeat", "needs about"],
    );
    assert_fails(chain(64 * KIB, 300, 1150 * KIB), full, &thrashes);
    assert_fails(chain(4, 100_000, 1024 * KIB), full, &["Bookkeeping takes"]);
}

#[test]
fn a_budget_that_contradicts_the_config_is_refused() {
    for (config, cause) in [
        (Config::circular(64), "ring"),
        (Config::bypass(), "heap"),
        (Config::strict(64), "learns"),
        (Config::learning().limit(4095), "limit(4095)"),
        (Config::learning().max_size(4095), "max_size(4095)"),
        (Config::learning().min_size(4097), "min_size(4097)"),
        (Config::learning().map_temp_file("."), "file"),
    ] {
        assert_fails(
            Workspace::new(&config.budget(4096)),
            ErrorKind::Config,
            &["budget(4096)", cause],
        );
    }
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
