//! The counts of refusals, waits, time-outs and resizes, and the resetting of peaks.

use std::time::Duration;

use ndspace_arena::raw::Home;
use ndspace_arena::{Config, Error, Spill, Stats, Workspace};

use crate::support::*;

/// The four counts, which the process-wide report must have too.
#[track_caller]
fn incidents(workspace: &Workspace) -> [u64; 4] {
    let of = |stats: Stats| [stats.refusals, stats.waits, stats.timeouts, stats.resizes];
    let mut entries = Workspace::report().workspaces.into_iter();
    let entry = entries.find(|entry| entry.id.as_deref() == workspace.id());
    assert_eq!(of(entry.unwrap().stats), of(workspace.stats()));
    of(workspace.stats())
}

#[test]
fn refusals_are_counted_under_each_cap() {
    for (id, config) in [
        ("COUNTS FAIL", Config::strict(MIB).spill(Spill::Fail)),
        ("COUNTS LIMIT", Config::learning().limit(MIB)),
        ("COUNTS BUDGET", Config::planned().budget(MIB)),
    ] {
        let scope = named(id, &config).unwrap().enter();
        drop(take(&scope, 64));
        (0..2).for_each(|_| drop(try_take(Home::of(&scope), 2 * MIB).unwrap_err()));
        assert_eq!(incidents(scope.workspace()), [2, 0, 0, 0], "{id}");
    }
}

#[test]
fn a_frozen_workspace_counts_its_refusals() {
    let workspace = named("COUNTS FROZEN", &Config::strict(64)).unwrap();
    workspace.freeze().unwrap();
    try_take(Home::of(&workspace.enter()), 65).unwrap_err();
    assert_eq!(incidents(&workspace), [1, 0, 0, 0]);
}

#[test]
fn a_wait_is_counted_once_and_so_is_its_time_out() {
    let config = Config::circular(64).spill(Spill::Wait(Duration::from_millis(2)));
    let ring = named("COUNTS WAIT", &config).unwrap();
    let _held = lease(&ring, 64, 1);
    try_take(Home::of(&ring.enter()), 64).unwrap_err();
    assert_eq!(incidents(&ring), [0, 1, 1, 0]);
    try_take(Home::of(&ring.enter()), 65).unwrap_err();
    assert_eq!(incidents(&ring), [1, 1, 1, 0]);
}

#[test]
fn growth_and_shrinkage_are_counted_and_steady_cycles_are_not() {
    let workspace = named("COUNTS RESIZE", &Config::learning()).unwrap();
    let run = |bytes| {
        drop(take(&workspace.enter(), bytes));
        incidents(&workspace)[3]
    };
    assert_eq!([640, 640, 6400, 64].map(run), [1, 1, 2, 2]);
    workspace.trim().unwrap();
    assert_eq!(incidents(&workspace), [0, 0, 0, 3]);
}

#[test]
fn peaks_start_anew_and_the_block_stays() {
    for config in [Config::learning(), Config::planned()] {
        let workspace = workspace(config);
        let run = |bytes| drop(take(&workspace.enter(), bytes));
        let peaks = || {
            let stats = workspace.stats();
            [
                stats.peak_live_bytes,
                stats.required_bytes,
                stats.cycle_bytes,
            ]
        };
        (0..3).for_each(|_| run(6400));
        workspace.reset_peaks();
        assert_eq!((peaks(), workspace.stats().capacity), ([0; 3], 6400));
        run(6400);
        assert_eq!(peaks(), [6400; 3]);
        workspace.reset_peaks();
        run(640);
        assert_eq!(peaks(), [640; 3]);

        let scope = workspace.enter();
        let _alive = take(&scope, 128);
        drop(take(&scope, 64));
        workspace.reset_peaks();
        assert_eq!(peaks()[0], 128);
    }
}

#[test]
fn a_scope_carries_the_users_own_error() {
    #[derive(Debug, PartialEq)]
    enum Own {
        Empty,
        Memory,
    }
    impl From<Error> for Own {
        fn from(_: Error) -> Self {
            Self::Memory
        }
    }
    let workspace = workspace(Config::strict(64).spill(Spill::Fail));
    let first = |len| {
        workspace.try_scoped(|scope| scope.scratch(len, 7u8)?.first().copied().ok_or(Own::Empty))
    };
    assert_eq!(
        [0, 1, 65].map(first),
        [Err(Own::Empty), Ok(7), Err(Own::Memory)]
    );
    assert!(!workspace.is_open());
}
