//! The cap on block and spills together.

use ndspace_arena::raw::Home;
use ndspace_arena::{Config, ErrorKind, Spill};

use crate::source::TestSource;
use crate::support::*;

#[test]
fn the_limit_counts_the_block_and_the_live_spills() {
    let scope = named("CAPPED", &Config::strict(640).limit(1280))
        .unwrap()
        .enter();
    let (inside, spilled) = (stamped(&scope, 640, 1), stamped(&scope, 576, 2));
    let mut before = scope.workspace().stats();
    assert_eq!(before.held_bytes, 1216);
    let error = try_take(Home::of(&scope), 65).unwrap_err();
    assert_error(
        &error,
        ErrorKind::WorkspaceFull,
        &["CAPPED", "128", "1216", "1280"],
    );
    before.refusals += 1;
    assert_eq!(scope.workspace().stats(), before);
    assert_stamp(&spilled, 2);
    drop(spilled);
    drop(stamped(&scope, 640, 3));
    assert_stamp(&inside, 1);
}

#[test]
fn growth_never_passes_the_limit_even_for_a_moment() {
    let source = TestSource::pinned();
    let workspace = workspace(Config::learning().limit(1280).on(source));
    drop(take(&workspace.enter(), 640));
    let scope = workspace.enter();
    drop((take(&scope, 640), take(&scope, 384)));
    drop(scope);
    assert_eq!(
        (workspace.stats().capacity, source.most_held()),
        (1024, 1024)
    );
}

#[test]
fn a_retry_has_the_whole_limit_and_a_hopeless_request_grows_nothing() {
    let workspace = workspace(Config::learning().limit(1280));
    let attempt = |bytes: usize| {
        let scope = workspace.enter();
        let first = take(&scope, 64);
        let fits = try_take(Home::of(&scope), bytes - 64).is_ok();
        drop(first);
        drop(scope);
        (fits, workspace.stats().capacity)
    };
    assert_eq!(attempt(640), (true, 640));
    assert_eq!(attempt(1281), (false, 640));
    assert_eq!(attempt(1000), (false, 1280));
    assert_eq!(attempt(1000), (true, 1280));
}

#[test]
fn an_unused_block_gives_way_to_a_request() {
    for (config, capacity) in [
        (Config::learning(), 9 * MIB / 4 * 5),
        (Config::planned(), 10 * MIB),
        (Config::strict(9 * MIB), 9 * MIB),
        (Config::circular(9 * MIB), 9 * MIB),
    ] {
        let source = TestSource::pinned();
        let workspace = workspace(config.limit(16 * MIB).on(source));
        for bytes in [9 * MIB, 10 * MIB, 10 * MIB] {
            drop(take(&workspace.enter(), bytes));
        }
        assert_eq!(workspace.stats().capacity, capacity);
        assert!(source.most_held() <= 16 * MIB);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn the_unused_end_of_a_block_gives_way_too() {
    for config in [Config::learning(), Config::planned()] {
        let workspace = workspace(config.limit(16 * MIB));
        // The block of the first cycles and a spill of 11 MiB would pass the limit together.
        for bytes in [9 * MIB, 9 * MIB, 11 * MIB, 11 * MIB] {
            let scope = workspace.enter();
            let small = stamped(&scope, 1000, 1);
            let large = stamped(&scope, bytes, 2);
            let later = stamped(&scope, MIB, 3);
            assert!(workspace.stats().held_bytes <= 16 * MIB);
            for (buffer, stamp) in [(small, 1), (large, 2), (later, 3)] {
                assert_stamp(&buffer, stamp);
            }
        }
        assert_eq!(workspace.stats().spilled_bytes, 0);
    }
}

#[test]
fn a_block_that_a_live_array_keeps_in_place_is_named_as_the_cause() {
    let scope = workspace(Config::strict(9 * MIB).limit(16 * MIB)).enter();
    let below = take(&scope, 9 * MIB - 64);
    let last = stamped(&scope, 64, 1);
    drop(below);
    let error = try_take(Home::of(&scope), 10 * MIB).unwrap_err();
    assert_error(
        &error,
        ErrorKind::WorkspaceFull,
        &["keep the block in place"],
    );
    assert_eq!(scope.workspace().stats().capacity, 9 * MIB);
    assert_stamp(&last, 1);
    drop(last);
    drop(take(&scope, 10 * MIB));
}

#[test]
fn a_rings_earlier_blocks_count_while_leases_hold_them() {
    let source = TestSource::pinned();
    let config = Config::circular(128).spill(Spill::Reallocate);
    let ring = workspace(config.limit(640).on(source));
    let mut held = vec![lease(&ring, 128, 1), lease(&ring, 128, 2)];
    held.push(lease(&ring, 128, 3));
    let stats = ring.stats();
    assert_eq!((stats.capacity, stats.held_bytes), (256, 128 + 128 + 256));
    held.push(lease(&ring, 128, 4));
    assert!(try_take(Home::of(&ring.enter()), 64).is_err());
    held.iter()
        .zip(1..)
        .for_each(|(lease, stamp)| assert_stamp(lease, stamp));
    held.clear();
    assert_eq!((ring.stats().held_bytes, source.most_held()), (256, 640));
}
