//! What a planned workspace learns, and when.

use std::mem;

use ndspace_arena::raw::Home;
use ndspace_arena::{Config, DebugMode, ErrorKind, Learning, Spill, Workspace};

use crate::callbacks::listen;
use crate::program::Step::{Free, Take};
use crate::program::*;
use crate::source::TestSource;
use crate::steady::allocations;
use crate::support::*;

const UNIT: usize = 1024;

fn after_one_staircase(config: Config) -> Workspace {
    let workspace = workspace(config);
    run(&workspace, &staircase(UNIT));
    workspace
}

/// The plans held, and the cycles that were replayed and placed online.
fn tally(workspace: &Workspace) -> (usize, u64, u64) {
    let stats = workspace.plans().unwrap();
    (stats.plans, stats.replayed_cycles, stats.online_cycles)
}

#[test]
fn the_block_comes_down_to_the_live_peak_on_any_memory() {
    for config in [
        Config::planned(),
        Config::planned().on(TestSource::device(0)),
        Config::planned().on(TestSource::pinned()),
        Config::planned().map_temp_file(std::env::temp_dir()),
        Config::planned().debug(DebugMode::Poison),
        Config::planned().limit(STAIRS_PEAK * UNIT),
    ] {
        let workspace = after_one_staircase(config);
        let cycle = staircase(UNIT);
        assert_eq!(
            allocations(|| (0..5).for_each(|_| run(&workspace, &cycle))),
            0
        );
        let stats = workspace.stats();
        assert_eq!(stats.capacity, STAIRS_PEAK * UNIT);
        assert_eq!(stats.required_bytes, STAIRS_ONLINE * UNIT);
        assert_eq!((stats.peak_live_bytes, stats.spills), (stats.capacity, 3));
        assert_eq!(workspace.plans().unwrap().height, stats.capacity);
        assert_eq!(tally(&workspace), (1, 5, 1));
    }
}

#[test]
fn a_free_that_does_not_come_ends_the_replay() {
    let workspace = workspace(Config::planned());
    run(&workspace, &[Take(0, UNIT), Free(0), Take(1, UNIT)]);
    run(&workspace, &[Take(0, UNIT), Take(1, UNIT)]);
    assert_eq!(tally(&workspace).1, 0);
}

#[test]
fn freeing_another_buffer_than_recorded_ends_the_replay() {
    let workspace = workspace(Config::planned());
    let cycle = |freed| [Take(0, UNIT), Take(1, UNIT), Free(freed), Take(2, UNIT)];
    run(&workspace, &cycle(0));
    run(&workspace, &cycle(1));
    assert_eq!(tally(&workspace), (1, 0, 2));
}

#[test]
fn cycles_that_fit_need_no_plan_and_no_heap_even_the_first_time() {
    let workspace = after_one_staircase(Config::planned());
    let short_batch = staircase(UNIT / 3);
    let validation = [Take(0, 3 * UNIT), Free(0), Take(1, 4 * UNIT)];
    let first_turn = || {
        run(&workspace, &short_batch);
        run(&workspace, &validation);
    };
    assert_eq!(allocations(first_turn), 0);
    assert_eq!(tally(&workspace), (1, 1, 2));
}

#[test]
fn alternating_cycles_each_get_a_plan_in_one_block() {
    let wide = [Take(0, UNIT), Take(1, 4 * UNIT), Free(0), Take(2, 6 * UNIT)];
    // This one cannot be told from the staircase until its second buffer.
    let twin = [
        Take(0, 3 * UNIT),
        Take(1, 2 * UNIT),
        Free(0),
        Take(2, 8 * UNIT),
    ];
    let round = [&staircase(UNIT)[..], &twin, &wide];
    let workspace = workspace(Config::planned());
    let turn = || round.iter().for_each(|cycle| run(&workspace, cycle));
    turn();
    assert_eq!(allocations(|| (0..4).for_each(|_| turn())), 0);
    assert_eq!(tally(&workspace), (3, 12, 3));
    assert_eq!(workspace.stats().capacity, 10 * UNIT);
}

#[test]
fn a_larger_cycle_of_the_same_kind_grows_the_block_without_a_margin() {
    let workspace = after_one_staircase(Config::planned());
    run(&workspace, &staircase(UNIT + 64));
    run(&workspace, &staircase(UNIT));
    assert_eq!(tally(&workspace), (2, 1, 2));
    assert_eq!(workspace.stats().capacity, STAIRS_PEAK * (UNIT + 64));
}

#[test]
fn a_cycle_between_two_plans_of_its_kind_is_replayed() {
    let workspace = after_one_staircase(Config::planned());
    run(&workspace, &staircase(2 * UNIT));
    let mut between = staircase(2 * UNIT);
    between[0] = staircase(UNIT)[0];
    run(&workspace, &between);
    assert_eq!(tally(&workspace), (2, 1, 2));
}

#[test]
fn a_block_that_cannot_grow_keeps_the_plans_that_fit() {
    for config in [
        Config::planned().spill(Spill::External),
        Config::planned().max_size(STAIRS_PEAK * UNIT),
    ] {
        let workspace = after_one_staircase(config);
        run(&workspace, &staircase(10 * UNIT));
        run(&workspace, &staircase(UNIT));
        let stats = workspace.stats();
        assert_eq!(
            (stats.capacity, stats.spilled_bytes),
            (STAIRS_PEAK * UNIT, 0)
        );
    }
}

#[test]
fn a_spike_is_given_back_by_trimming_or_after_a_lull() {
    for trims in [true, false] {
        let workspace = after_one_staircase(Config::planned().shrink_after(3));
        run(&workspace, &staircase(10 * UNIT));
        for _ in 0..if trims { 1 } else { 3 } {
            assert_eq!(workspace.stats().capacity, 10 * STAIRS_PEAK * UNIT);
            run(&workspace, &staircase(UNIT));
        }
        if trims {
            workspace.trim().unwrap();
        }
        run(&workspace, &staircase(UNIT));
        let stats = workspace.stats();
        assert_eq!(
            (stats.capacity, stats.spilled_bytes),
            (STAIRS_PEAK * UNIT, 0)
        );
    }
}

#[test]
fn learning_may_take_its_time() {
    let workspace = after_one_staircase(Config::planned().learn(Learning::OnDemand));
    run(&workspace, &staircase(UNIT));
    assert_eq!(workspace.stats().capacity, 0);
    workspace.learn().unwrap();
    assert_eq!(workspace.stats().capacity, STAIRS_PEAK * UNIT);
}

#[test]
fn a_block_that_is_refused_is_asked_for_again() {
    let source = TestSource::pinned();
    let workspace = workspace(Config::planned().on(source));
    let scope = workspace.enter();
    drop(take(&scope, UNIT));
    source.refuse(true);
    drop(scope);
    source.refuse(false);
    run(&workspace, &[Take(0, UNIT)]);
    assert_eq!((workspace.stats().capacity, source.held()), (UNIT, UNIT));
}

#[test]
fn a_retry_has_all_of_the_limit() {
    let workspace = after_one_staircase(Config::planned().limit(STAIRS_ONLINE * UNIT));
    // The plan puts the second buffer where the third cannot fit beside it.
    let attempt = || {
        let scope = workspace.enter();
        let mut held = vec![take(&scope, 64), take(&scope, 64)];
        held.push(try_take(Home::of(&scope), STAIRS_ONLINE * UNIT - 128)?);
        ndspace_arena::Result::<()>::Ok(())
    };
    assert_error(
        &attempt().unwrap_err(),
        ErrorKind::WorkspaceFull,
        &["limit"],
    );
    attempt().unwrap();
}

#[test]
fn creeping_demand_is_packed_a_bounded_number_of_times() {
    let workspace = workspace(Config::planned());
    let creep = || (1..200).for_each(|size| drop(take(&workspace.enter(), size * 64)));
    let heard = listen(|_| (), creep);
    let count = |start| heard.iter().filter(|text| text.starts_with(start)).count();
    assert_eq!((count("plan"), count("cycles vary too much")), (16, 1));
    assert!(count("growth") < 30);
}

#[test]
fn a_cycle_past_the_cap_stays_online_and_says_so_once() {
    let workspace = workspace(Config::planned());
    let cycle = || {
        let scope = workspace.enter();
        (0..=1 << 16).for_each(|_| drop(take(&scope, 64)));
    };
    let heard = listen(|_| (), || (0..2).for_each(|_| cycle()));
    let warnings: Vec<_> = heard
        .iter()
        .filter(|text| text.contains("too long"))
        .collect();
    assert!(matches!(warnings[..], [one] if one.contains("65537 65536")));
    assert_eq!(allocations(cycle), 0);
    let stats = workspace.plans().unwrap();
    assert_eq!((stats.plans, stats.overlong_cycles), (0, 3));
    assert_eq!(workspace.stats().capacity, 64);
}

#[test]
fn forgotten_buffers_are_poisoned_where_the_plan_put_them() {
    let workspace = after_one_staircase(Config::planned().debug(DebugMode::Poison));
    let scope = workspace.enter();
    mem::forget([3, 4].map(|units| stamped(&scope, units * UNIT, 1)));
    drop(scope);
    assert_stamp(&take(&workspace.enter(), STAIRS_PEAK * UNIT), 0xFF);
}

#[test]
fn a_workspace_without_a_block_has_no_plans() {
    let modes = [DebugMode::SpillEverything, DebugMode::Bypass];
    for mode in modes {
        assert_eq!(
            after_one_staircase(Config::planned().debug(mode)).plans(),
            None
        );
    }
    assert_eq!(workspace(Config::learning()).plans(), None);
}
