//! Guards that overlap for ever, as those of interleaved tasks do.

use ndspace_arena::raw::{Home, SharedBuffer};
use ndspace_arena::{Config, DebugMode, Learning, Scope, Spill, Workspace};

use crate::source::TestSource;
use crate::support::*;

/// Serves requests of three buffers each. Every guard closes after the next has opened, and one
/// buffer of each request lives into the next. Returns the spills after each.
fn serve(workspace: &Workspace, requests: usize, bytes: impl Fn(usize) -> usize) -> Vec<u64> {
    let outer = workspace.enter();
    let mut carried: Option<(SharedBuffer<'_>, u8)> = None;
    let mut previous: Option<Scope> = None;
    let request = |number: usize| {
        let (scope, stamp) = (workspace.enter(), number as u8);
        let buffers = [1, 2, 3].map(|part| stamped(&scope, part * bytes(number), stamp));
        drop(previous.take());
        let kept = buffers[1].share_in(Home::of(&outer)).unwrap();
        if let Some((old, stamp)) = carried.replace((kept, stamp)) {
            assert_stamp(&old, stamp);
        }
        buffers
            .iter()
            .for_each(|buffer| assert_stamp(buffer, stamp));
        drop(buffers);
        previous = Some(scope);
        let stats = workspace.stats();
        assert_eq!(stats.cycles, 0);
        stats.spills
    };
    (0..requests).map(request).collect()
}

#[test]
fn spills_stop_though_the_cycle_never_ends() {
    for config in [
        Config::learning(),
        Config::learning().limit(64_000),
        Config::learning().debug(DebugMode::Poison),
        Config::planned(),
        Config::strict(640).spill(Spill::Reallocate),
        Config::circular(0).learn(Learning::FirstLoop),
    ] {
        let spills = serve(&workspace(config.clone()), 1000, |_| 640);
        assert!(spills[999] <= 50, "{config:?}: {}", spills[999]);
        assert_eq!(spills[50], spills[999], "{config:?}");
    }
}

#[test]
fn earlier_blocks_are_freed_with_their_last_buffers() {
    for config in [Config::learning(), Config::planned()] {
        let source = TestSource::pinned();
        let workspace = workspace(config.on(source));
        let _open = workspace.enter();
        let spills = serve(&workspace, 600, |number| 64 * (1 + number.min(300)));
        assert_eq!(spills[400], spills[599]);
        let stats = workspace.stats();
        assert!(stats.capacity <= stats.required_bytes / 4 * 5);
        assert_eq!(source.held(), stats.capacity);
    }
}

#[test]
fn a_buffer_keeps_its_block_through_every_growth() {
    let source = TestSource::pinned();
    let workspace = workspace(Config::strict(640).spill(Spill::Reallocate).on(source));
    let scope = workspace.enter();
    let first = stamped(&scope, 64, 7);
    serve(&workspace, 100, |number| 64 * (1 + number));
    assert_stamp(&first, 7);
    assert_eq!(source.held(), workspace.stats().capacity + 640);
    // The next buffer must not take over the bytes of this one, which lie in the old block.
    drop(first);
    let _next = stamped(&scope, 64, 8);
    assert_eq!(workspace.stats().held_bytes, workspace.stats().capacity);
}

#[test]
fn a_fixed_size_stays_and_an_ended_cycle_is_sized_as_if_it_had_one_guard() {
    let on_demand = Config::learning().learn(Learning::OnDemand);
    for config in [Config::strict(64), on_demand] {
        assert_eq!(serve(&workspace(config), 100, |_| 640)[99], 300);
    }
    for (config, capacity) in [
        (Config::learning(), 6400),
        (Config::planned(), 6400),
        (
            Config::learning().learn(Learning::OverTime { cycles: 2 }),
            0,
        ),
    ] {
        let workspace = workspace(config);
        let outer = workspace.enter();
        (1..=100).for_each(|size| drop(take(&workspace.enter(), 64 * size)));
        assert!(workspace.stats().capacity > 0);
        drop(outer);
        assert_eq!(workspace.stats().capacity, capacity);
    }
}

#[test]
fn many_open_workspaces_close_in_any_order() {
    let name = |number: usize| number.to_string();
    let open = |number| Some(named(&name(number), &Config::learning()).unwrap().enter());
    let mut scopes: Vec<_> = (0..1000).map(open).collect();
    assert_eq!(Workspace::list()[10].id(), Some("10"));
    for step in 0..1000 {
        scopes[step * 337 % 1000] = None;
        let newest = scopes.iter().rposition(Option::is_some).map(name);
        let current = Workspace::current();
        assert_eq!(current.as_ref().and_then(Workspace::id), newest.as_deref());
    }
}
