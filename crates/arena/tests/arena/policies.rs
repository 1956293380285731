//! Sizing, spilling and the statistics.

use std::time::Duration;

use ndspace_arena::raw::Home;
use ndspace_arena::{Config, DebugMode, ErrorKind, Learning, Spill, Workspace};

use crate::source::TestSource;
use crate::support::*;

#[test]
fn the_first_loop_spills_and_sets_the_size() {
    let workspace = workspace(Config::learning());
    for cycle in 0..10 {
        let scope = workspace.enter();
        let buffer = take(&scope, 400);
        assert!(buffer.is_attached());
        assert_eq!(workspace.stats().spilled_bytes, [448, 0][cycle.min(1)]);
    }
    let stats = workspace.stats();
    assert_eq!((stats.cycles, stats.capacity), (10, 448));
    assert_eq!((stats.live_bytes, stats.spills), (0, 1));
}

#[test]
fn the_learned_size_is_overallocated_then_floored_then_capped() {
    let config = Config::learning()
        .learn(Learning::OverTime { cycles: 3 })
        .overallocate(1.0)
        .spill(Spill::External);
    let run = |config| capacities(config, &[640, 1280, 1920, 9000]);
    assert_eq!(run(config.clone()), [0, 0, 3840, 3840]);
    assert_eq!(run(config.clone().min_size(MIB)), [0, 0, MIB, MIB]);
    assert_eq!(run(config.max_size(2000)), [0, 0, 2000, 2000]);
    assert_eq!(run(Config::strict(1024).overallocate(1.0)), [2048; 4]);
}

#[test]
fn empty_cycles_teach_nothing() {
    let config = Config::learning().spill(Spill::External);
    assert_eq!(capacities(config, &[0, 0, 64, 128]), [0, 0, 64, 64]);
}

#[test]
fn regrowth_is_geometric_and_reaches_the_cap() {
    let config = Config::learning().max_size(10_000);
    let sizes = capacities(config, &[6400, 6464, 6528, 20_000, 64]);
    assert_eq!(sizes, [6400, 8000, 8000, 10_000, 10_000]);
}

#[test]
fn dropped_bytes_are_reused_and_a_full_workspace_recovers() {
    let workspace = named("FULL", &Config::strict(2 * MIB).spill(Spill::Fail)).unwrap();
    let scope = workspace.enter();
    let mut kept = stamped(&scope, MIB, 0);
    for stamp in 1..=9 {
        kept = stamped(&scope, MIB, stamp);
    }
    let mut before = workspace.stats();
    let error = try_take(Home::of(&scope), MIB + 1).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::WorkspaceFull);
    for fact in [
        "test", "[7, 9]", "\"FULL\"", "1048640", "1048576", "2097152",
    ] {
        assert!(error.to_string().contains(fact), "{error} lacks {fact}");
    }
    before.refusals += 1;
    assert_eq!(workspace.stats(), before);
    drop(stamped(&scope, MIB, 10));
    assert_stamp(&kept, 9);
    let stats = workspace.stats();
    assert_eq!(stats.peak_live_bytes, 2 * MIB);
    assert_eq!(
        (stats.required_bytes, stats.cycle_bytes),
        (2 * MIB, 11 * MIB)
    );
    let mut stats = stats;
    stats.bookkeeping_bytes = 3 << 10;
    assert_eq!(
        stats.to_string(),
        "capacity 2.0 MiB, required 2.0 MiB, peak live 2.0 MiB (11.0 MiB without reuse), \
         live 1.0 MiB; cycles 0, spills 0 (0 B in the latest cycle), heap fallbacks 0, \
         refusals 1; bookkeeping 3.0 KiB"
    );
}

#[test]
fn impossible_sizes_are_errors_that_leave_no_trace() {
    for config in [Config::learning(), Config::circular(64), Config::bypass()] {
        let workspace = workspace(config);
        let scope = workspace.enter();
        drop(take(&scope, 64));
        let before = workspace.stats();
        for bytes in [usize::MAX, usize::MAX - 63, isize::MAX as usize, 1 << 60] {
            let error = try_take(Home::of(&scope), bytes).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::OutOfMemory);
            assert!(error.to_string().contains(&bytes.to_string()));
        }
        assert_eq!(workspace.stats(), before);
        assert_stamp(&stamped(&scope, 100, 1), 1);
    }
    let error = Workspace::new(&Config::strict(1 << 60)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::OutOfMemory);
}

#[test]
fn contradictory_configs_are_refused() {
    let wait = Spill::Wait(Duration::ZERO);
    let on_device = Config::strict(256).on(TestSource::device(0));
    for (config, fact) in [
        (Config::learning().min_size(9).max_size(8), "min_size(9)"),
        (Config::strict(9).max_size(8), "max_size(8)"),
        (Config::learning().overallocate(-0.5), "-0.5"),
        (Config::learning().overallocate(f64::NAN), "NaN"),
        (Config::learning().spill(Spill::Fail), "Spill::Fail"),
        (Config::learning().spill(wait), "Spill::Wait"),
        (
            Config::learning().learn(Learning::OverTime { cycles: 0 }),
            "at least 1",
        ),
        (Config::strict(9).limit(8), "limit(8)"),
        (Config::learning().min_size(9).limit(8), "limit(8)"),
        (Config::learning().shrink_after(0), "trim"),
        (Config::strict(9).shrink_after(3), "Spill::Reallocate"),
        (Config::strict(0).map_temp_file("."), "give a size"),
        (on_device.clone().map_temp_file("."), "test memory"),
        (on_device.debug(DebugMode::Poison), "on the CPU"),
    ] {
        let error = named("REFUSED", &config).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Config);
        assert!(error.to_string().contains(fact), "{error} lacks {fact}");
    }
    assert!(named("REFUSED", &Config::learning()).is_ok());
}

#[test]
fn failed_growth_keeps_the_old_block_and_is_tried_again() {
    let source = TestSource::pinned();
    let workspace = workspace(Config::strict(64).spill(Spill::Reallocate).on(source));
    for (refuses, capacity) in [(true, 64), (false, 640)] {
        let scope = workspace.enter();
        drop((stamped(&scope, 64, 1), stamped(&scope, 576, 2)));
        assert_eq!(workspace.stats().spilled_bytes, 576);
        source.refuse(refuses);
        drop(scope);
        source.refuse(false);
        assert_eq!(
            (workspace.stats().capacity, source.held()),
            (capacity, capacity)
        );
    }
}

#[test]
fn a_dropped_spill_is_freed_and_its_range_reused() {
    let source = TestSource::pinned();
    let scope = workspace(Config::learning().on(source)).enter();
    for _ in 0..5 {
        drop(take(&scope, 640));
        assert_eq!(source.held(), 0);
    }
    assert_eq!(scope.workspace().stats().required_bytes, 640);
}

#[test]
fn a_heap_fallback_is_an_error_after_the_warm_up() {
    let workspace = named("STEADY", &Config::learning().forbid_heap_after(2)).unwrap();
    for _ in 0..2 {
        let _scope = workspace.enter();
        try_take(Home::HEAP, 8).unwrap();
    }
    let scope = workspace.enter();
    let kept = stamped(&scope, 64, 1);
    let error = try_take(Home::HEAP, 8).unwrap_err();
    assert_error(
        &error,
        ErrorKind::HeapFallback,
        &["STEADY", file!(), "within"],
    );
    assert_stamp(&kept, 1);
    drop(kept);
    drop(scope);
    try_take(Home::HEAP, 8).unwrap();
    assert_eq!(workspace.stats().heap_fallbacks, 2);
}
