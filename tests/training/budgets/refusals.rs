//! Budgets that cannot be met.

use ndspace::prelude::*;

use super::{KIB, run, squared, transformer};
use crate::assert_fails;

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
            "mod.rs:",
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
    let empty = Workspace::new(&Config::learning().budget(0));
    assert_fails(empty, ErrorKind::Config, &["budget(0)", "nothing"]);
}
