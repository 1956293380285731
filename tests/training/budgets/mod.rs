//! A budget changes the memory and the work, and nothing else.

mod arrays;
mod fuse;
mod graphs;
mod layers;
mod refusals;

use ndspace::prelude::*;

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

#[test]
fn losses_with_options_are_made_again() -> Result<()> {
    let model = || {
        let init = &mut Init::new(0, &Device::cpu());
        (0..24).map(|_| Linear::new(32, 32, init)).collect()
    };
    let (x, labels) = (
        Array::rand([256, 32], &mut Rng::seed(0))?,
        Array::from_fn([256], |row| (row % 33) as u32)?,
    );
    let options = (CrossEntropyOptions::new().ignore(32).label_smoothing(0.1))
        .class_weights(&Array::from_fn([32], |class| class as f32)?);
    sweep(&[0.4], model, |layers: &Vec<Linear>, tape, _| {
        let (mut x, mut total) = (tape.input(&x), tape.input(&Array::zeros([])?));
        for layer in layers {
            x = x.through(layer)?;
            total = total + x.cross_entropy_with(&labels, &options)?;
            total = total + x.linear_cross_entropy(&layer.weight, None, &labels, &options)?;
        }
        Ok(total)
    })
}

#[test]
fn padded_and_grouped_attention_is_made_again() -> Result<()> {
    let model = || {
        let init = &mut Init::new(0, &Device::cpu());
        (0..12)
            .map(|_| MultiHeadAttention::new(32, 2, init))
            .collect()
    };
    let x = Array::rand([2, 2, 40, 32], &mut Rng::seed(0))?;
    sweep(
        &[0.5],
        model,
        |layers: &Vec<MultiHeadAttention>, tape, _| {
            let keep = Array::from_fn_in([2, 2, 40], |at| at % 50 > 9, tape.scope())?;
            let y = layers.iter().try_fold(tape.input(&x), |x, layer| {
                let q = layer.forward_padded(&x, &keep)? + x;
                let shared = q.slice(1, ..1)?;
                q.padded_attention(&shared, &shared, Mask::Causal, &keep)
            })?;
            y.square()?.mean()
        },
    )
}
