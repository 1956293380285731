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
    let before = scope.workspace().stats();
    assert_eq!(before.held_bytes, 1216);
    let error = try_take(Home::of(&scope), 65).unwrap_err();
    assert_error(
        &error,
        ErrorKind::WorkspaceFull,
        &["CAPPED", "128", "1216", "1280"],
    );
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
    let attempt = |bytes| {
        let fits = try_take(Home::of(&workspace.enter()), bytes).is_ok();
        (fits, workspace.stats().capacity)
    };
    assert_eq!(attempt(640), (true, 640));
    assert_eq!(attempt(1281), (false, 640));
    assert_eq!(attempt(1000), (false, 1280));
    assert_eq!(attempt(1000), (true, 1280));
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
