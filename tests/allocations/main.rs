//! A steady step allocates nothing, on any thread.
//!
//! The count covers the whole process, so the cases run one by one, without the test harness and
//! its threads.

mod arrays;
mod backward_step;
mod budgets;
mod counter;
#[path = "../common/epoch.rs"]
mod epoch;
mod examples;
mod fine_tuning;
#[cfg(all(target_os = "linux", target_pointer_width = "64"))]
mod frozen;
mod fuse;
mod halves;
mod images;
mod layers;
mod plans;
mod replicas;
mod threads;

use counter::allocations;
use ndspace::prelude::*;

type Case = (&'static str, fn() -> Result<()>);

const CASES: &[Case] = &[
    (
        "a classifier with a loader thread and a short last batch",
        classifier_in_a_workspace,
    ),
    (
        "the same classifier on the heap does allocate",
        classifier_on_the_heap,
    ),
    (
        "a recurrence that carries its state across cycles",
        recurrence,
    ),
    (
        "plans for training and validation",
        plans::training_and_validation,
    ),
    (
        "updates inside the backward pass",
        backward_step::tied_within_a_budget,
    ),
    ("steps under a budget", budgets::recomputing),
    #[cfg(target_os = "linux")]
    ("resident memory under a budget", budgets::resident_growth),
    ("plain and fused losses with options", fine_tuning::losses),
    #[cfg(all(target_os = "linux", target_pointer_width = "64"))]
    (
        "frozen cycles, with no system call or page fault either",
        frozen::quiet_cycles,
    ),
    #[cfg(all(target_os = "linux", target_pointer_width = "64"))]
    ("unfrozen or shared cycles do make them", frozen::controls),
    ("adapters on weights in 16 bits", halves::lora_and_decoding),
    (
        "padded and grouped attention, and layers with a mode",
        fine_tuning::padding_and_modes,
    ),
    ("the char_model example", examples::char_model),
    ("the gpt2 example", examples::gpt2),
    ("fused expressions, alike on any threads", fuse::same_bits),
    ("the finetune example", examples::finetune),
    (
        "a generator, with its moving average",
        layers::generator_with_an_average,
    ),
    ("the solver example", examples::solver),
    ("ops along an axis, alike on any threads", arrays::same_bits),
    (
        "a CNN with batch normalisation, training and evaluating",
        images::cnn,
    ),
    (
        "a step on 1, 2, 3 and 7 threads, with the same need and loss",
        threads::same_need_and_loss,
    ),
    ("three workers with their averaging", || {
        parallel::threads(3, replicas::steady).map(drop)
    }),
];

fn main() -> Result<()> {
    if std::env::args().any(|argument| argument == "--list") {
        return Ok(());
    }
    #[cfg(all(target_os = "linux", target_pointer_width = "64"))]
    frozen::run_if_asked()?;
    for (name, case) in CASES {
        case()?;
        println!("test {name} ... ok");
    }
    Ok(())
}

/// The allocations of five steady epochs: within steps, and where one epoch gives way to the next.
fn classifier(in_workspace: bool) -> Result<(u64, u64)> {
    let (device, rng) = (&Device::cpu(), &mut Rng::seed(0));
    let data = (
        Array::rand([500, 64], rng)?,
        Array::from_fn([500], |_| rng.below(10) as u32)?,
    );
    let mut loader = Loader::new(data, 64, device)?.shuffle(0).workers(1);
    if !in_workspace {
        loader = loader.without_workspace();
    }
    let init = &mut Init::new(0, device);
    let mut model = Sequential::new()
        .then(Linear::new(64, 256, init)?)
        .then(Relu)
        .then(Linear::new(256, 10, init)?);
    let (mut grads, mut adam) = (Grads::new(&model)?, Adam::new(&model, 1e-3)?);
    let workspace = Workspace::new(&if in_workspace {
        Config::learning()
    } else {
        Config::bypass()
    })?;
    let (mut in_steps, mut between) = (0, 0);
    for epoch in 0..7 {
        let mut before = allocations();
        for (index, batch) in loader.epoch(epoch).enumerate() {
            let (x, y) = batch?;
            if index == 0 && epoch >= 2 {
                between += allocations() - before;
                before = allocations();
            }
            workspace.scoped(|scope| {
                let logits = model.forward(&Tape::train(scope).input(&x))?;
                logits.value().argmax(1)?.count_equal(&y)?;
                logits.cross_entropy(&y)?.backward(&mut grads)
            })?;
            grads.clip_norm(1.0)?;
            adam.step(&mut model, &mut grads)?;
        }
        if epoch >= 2 {
            in_steps += allocations() - before;
        }
    }
    Ok((in_steps, between))
}

fn classifier_in_a_workspace() -> Result<()> {
    let (in_steps, between) = classifier(true)?;
    assert_eq!(in_steps, 0);
    assert!(between <= 10, "{between} allocations between epochs");
    Ok(())
}

fn classifier_on_the_heap() -> Result<()> {
    assert!(classifier(false)?.0 > 400);
    Ok(())
}

/// Asserts that `step` allocates nothing once it has run twice.
fn assert_steady(mut step: impl FnMut() -> Result<()>) -> Result<()> {
    (0..2).try_for_each(|_| step())?;
    let before = allocations();
    (0..5).try_for_each(|_| step())?;
    assert_eq!(allocations() - before, 0);
    Ok(())
}

fn recurrence() -> Result<()> {
    let mut cell = Linear::new(8, 16, &mut Init::new(0, &Device::cpu()))?;
    let (mut grads, mut sgd) = (Grads::new(&cell)?, Sgd::with_momentum(&cell, 0.01, 0.9)?);
    let (workspace, mut state) = (Workspace::new(&Config::learning())?, Array::ones([4, 8])?);
    assert_steady(|| {
        workspace.scoped(|scope| {
            let mut h = Tape::train(scope).input(&state);
            for _ in 0..20 {
                let [gate, update] = cell.forward(&h)?.chunks(1)?;
                h = gate.sigmoid()? * h + update.tanh()?;
            }
            h.square()?.mean()?.backward(&mut grads)?;
            state.assign(h.value())
        })?;
        sgd.step(&mut cell, &mut grads)
    })
}
