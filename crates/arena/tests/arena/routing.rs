//! Plain `Vec`s in a route: where they come from, and what happens to those that leave.

use std::cell::RefCell;
use std::hint::black_box;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, mpsc};
use std::thread;

use ndspace_arena::{Config, DebugMode, Spill, Workspace, WorkspacePool};

use crate::source::TestSource;
use crate::steady::allocations;
use crate::support::*;

const KIB: usize = 1 << 10;

fn filled(bytes: usize, stamp: u8) -> Vec<u8> {
    black_box(vec![stamp; bytes])
}

#[track_caller]
fn assert_filled(bytes: &[u8], stamp: u8) {
    assert!(bytes == vec![stamp; bytes.len()], "overwritten");
}

fn live(workspace: &Workspace) -> usize {
    workspace.stats().live_bytes
}

/// Two temporaries and the next state.
fn step(u: &[u8]) -> Vec<u8> {
    let (half, copy) = (filled(u.len() / 2, 1), black_box(u.to_vec()));
    filled(u.len(), copy[0] + half[0])
}

#[test]
fn a_loop_with_carried_state_settles_and_is_counted() {
    let (workspace, mut u) = (workspace(Config::learning()), filled(MIB, 0));
    let mut turn = || u = workspace.route(|| step(&u));
    (0..4).for_each(|_| turn());
    let warm = workspace.stats();
    assert_eq!(allocations(|| (0..10).for_each(|_| turn())), 0);

    let stats = workspace.stats();
    assert_eq!((stats.cycles, stats.spills), (14, warm.spills));
    assert_eq!((stats.spilled_bytes, stats.heap_fallbacks), (0, 0));
    assert_eq!(
        (stats.live_bytes, stats.peak_live_bytes),
        (MIB, 7 * MIB / 2)
    );
    assert_eq!(stats.cycle_bytes, 5 * MIB / 2);
    assert_eq!(
        (stats.held_bytes, stats.capacity),
        (warm.held_bytes, warm.held_bytes)
    );
    assert!(stats.held_bytes <= stats.peak_live_bytes * 5 / 4, "{stats}");
    assert_filled(&u, 14);
}

#[test]
fn small_state_does_not_stay_in_the_way_of_large_temporaries() {
    let workspace = workspace(Config::learning());
    let (mut state, mut made_once) = (Vec::new(), None);
    let mut turn = || {
        let first = filled(2 * MIB, 1);
        made_once.get_or_insert_with(|| filled(64 * KIB, 2));
        let _second = filled(2 * MIB, 3);
        drop(first);
        state = filled(128 * KIB, 4);
    };
    (0..8).for_each(|_| workspace.route(&mut turn));
    let warm = workspace.stats();
    (0..20).for_each(|_| workspace.route(&mut turn));
    let stats = workspace.stats();
    assert_eq!(stats.spills, warm.spills);
    if cfg!(target_os = "linux") {
        assert!(stats.held_bytes <= stats.peak_live_bytes * 5 / 4, "{stats}");
    }
}

#[test]
fn small_allocations_and_other_threads_stay_on_the_heap() {
    let workspace = workspace(Config::learning());
    let kept = workspace.route(|| {
        let other = thread::spawn(|| filled(MIB, 1)).join().unwrap();
        [filled(16 * KIB - 1, 2), other, filled(16 * KIB, 3)]
    });
    let _after = filled(MIB, 4);
    assert_eq!(live(&workspace), kept[2].len());
}

#[test]
fn trim_returns_all_but_the_pages_of_what_is_alive() {
    let workspace = workspace(Config::learning());
    let kept = workspace.route(|| {
        let [_below, kept, _above] = [filled(4 * MIB, 1), filled(MIB, 2), filled(4 * MIB, 3)];
        kept
    });
    assert_eq!(workspace.stats().held_bytes, 9 * MIB);
    workspace.trim().unwrap();
    if cfg!(target_os = "linux") {
        assert_eq!(workspace.stats().held_bytes, MIB);
    }
    assert_filled(&kept, 2);
    drop(kept);
    workspace.trim().unwrap();
    assert_eq!(workspace.stats().held_bytes, 0);
    assert_filled(&workspace.route(|| filled(MIB, 0)), 0);
}

#[test]
fn a_spike_is_given_back_after_quiet_cycles() {
    let workspace = workspace(Config::learning().shrink_after(2));
    let held = [8, 1, 1, 1].map(|size| {
        workspace.route(|| drop(filled(size * MIB, 1)));
        workspace.stats().held_bytes / MIB
    });
    let last = if cfg!(target_os = "linux") { 1 } else { 8 };
    assert_eq!(held, [8, 8, last, last]);
}

#[test]
fn an_escape_outlives_later_cycles_its_workspace_and_its_thread() {
    let make = || {
        let workspace = named("routed and gone", &Config::learning()).unwrap();
        let escaped = workspace.route(|| filled(MIB, 1));
        workspace.route(|| drop(filled(2 * MIB, 2)));
        drop(stamped(&workspace.enter(), 2 * MIB, 3));
        assert_eq!(live(&workspace), MIB);
        escaped
    };
    let mut escaped = thread::spawn(make).join().unwrap();
    let mut listed = Workspace::report().workspaces.into_iter();
    assert!(!listed.any(|it| it.id.as_deref() == Some("routed and gone")));
    assert_filled(&escaped, 1);
    escaped.resize(3 * MIB, 1);
    assert_filled(&escaped, 1);
}

#[test]
fn what_other_threads_free_is_reused() {
    let workspace = workspace(Config::learning());
    let (sender, receiver) = mpsc::sync_channel::<Vec<u8>>(1);
    let reader = thread::spawn(move || receiver.iter().for_each(|it| assert_filled(&it, it[0])));
    for turn in 0..100 {
        workspace.route(|| sender.send(filled(64 * KIB, turn)).unwrap());
    }
    drop(sender);
    reader.join().unwrap();
    let stats = workspace.stats();
    assert_eq!(stats.live_bytes, 0);
    assert!(stats.held_bytes <= 3 * 64 * KIB, "{stats}");
}

#[test]
fn a_panic_ends_the_route_and_may_carry_a_routed_payload() {
    let workspace = workspace(Config::learning());
    let fail = || {
        let _dropped = filled(MIB, 1);
        std::panic::resume_unwind(Box::new(filled(MIB, 2)))
    };
    let payload = catch_unwind(AssertUnwindSafe(|| workspace.route(fail))).unwrap_err();
    let _after = filled(MIB, 3);
    assert_eq!((workspace.is_open(), live(&workspace)), (false, MIB));
    drop(workspace);
    assert_filled(payload.downcast_ref::<Vec<u8>>().unwrap(), 2);
}

#[test]
fn rayon_started_inside_a_route_outlives_the_workspace() {
    let workspace = workspace(Config::learning());
    let results = Mutex::new(Vec::new());
    let work = |pool: &rayon_core::ThreadPool| {
        pool.in_place_scope(|tasks| {
            for stamp in 0..16 {
                let (mut given, results) = (filled(64 * KIB, stamp), &results);
                tasks.spawn(move |_| {
                    given.resize(given.len() << (stamp % 2), stamp);
                    results.lock().unwrap().push((given, stamp));
                });
            }
        });
    };
    let pool = workspace.route(|| {
        let pool = rayon_core::ThreadPoolBuilder::new()
            .num_threads(2)
            .build()
            .unwrap();
        work(&pool);
        pool
    });
    assert_eq!(live(&workspace), 8 * 64 * KIB);
    drop(workspace);
    work(&pool);
    let results = results.into_inner().unwrap();
    assert_eq!(results.len(), 32);
    results
        .iter()
        .for_each(|(bytes, stamp)| assert_filled(bytes, *stamp));
}

#[test]
fn realloc_crosses_the_border_both_ways() {
    let [first, second] = [(); 2].map(|()| workspace(Config::learning()));
    let mut bytes = filled(100, 7);
    let mut resize = |workspace: Option<&Workspace>, len: usize| {
        let mut resize = || {
            bytes.reserve_exact(len.saturating_sub(bytes.len()));
            bytes.resize(len, 7);
            bytes.shrink_to_fit();
        };
        match workspace {
            Some(workspace) => workspace.route(resize),
            None => resize(),
        }
        assert_filled(&bytes, 7);
        (live(&first), live(&second))
    };
    assert_eq!(resize(Some(&first), MIB), (MIB, 0));
    assert_eq!(resize(Some(&first), 3 * MIB), (3 * MIB, 0));
    assert_eq!(first.stats().held_bytes, 3 * MIB, "it grew in place");
    assert_eq!(resize(Some(&first), 2 * MIB), (2 * MIB, 0));
    assert_eq!(resize(Some(&second), MIB), (0, MIB));
    assert_eq!(resize(None, 2 * MIB), (0, 0));
    assert_eq!(resize(Some(&second), MIB), (0, MIB));
    assert_eq!(resize(Some(&second), 100), (0, 0));
}

#[test]
fn a_thread_can_route_and_free_while_it_exits() {
    struct AtExit(Workspace, Vec<u8>, mpsc::Sender<Vec<u8>>);
    impl Drop for AtExit {
        fn drop(&mut self) {
            let copy = self.0.route(|| self.1.clone());
            assert_eq!(live(&self.0), 2 * MIB);
            self.2.send(copy).unwrap();
        }
    }
    thread_local!(static LAST: RefCell<Option<AtExit>> = const { RefCell::new(None) });
    let (sender, receiver) = mpsc::channel();
    let body = move || {
        // The destructor that is registered first runs last.
        LAST.set(None);
        let workspace = workspace(Config::learning());
        let kept = workspace.route(|| filled(MIB, 5));
        LAST.set(Some(AtExit(workspace, kept, sender)));
    };
    thread::spawn(body).join().unwrap();
    assert_filled(&receiver.recv().unwrap(), 5);
}

#[test]
fn routes_nest_and_the_workspace_can_be_used_inside() {
    let (outer, inner) = (workspace(Config::learning()), workspace(Config::learning()));
    let bypass = workspace(Config::bypass());
    outer.record();
    let _kept = outer.route(|| {
        let kept = [
            inner.route(|| filled(2 * MIB, 1)),
            inner.route(|| outer.route(|| filled(MIB, 2))),
            bypass.route(|| filled(MIB, 3)),
            filled(MIB, 4),
        ];
        // Enough for the workspace's own tables to be routed while it is borrowed.
        let scope = outer.enter();
        drop(Vec::from_iter((0..2000).map(|_| take(&scope, 64))));
        outer.trim().unwrap();
        black_box(Workspace::report());
        kept
    });
    assert_eq!((outer.stats().cycles, inner.stats().cycles), (1, 2));
    assert_eq!((live(&inner), bypass.stats().held_bytes), (2 * MIB, 0));
    assert!(live(&outer) >= 2 * MIB);
    _kept
        .iter()
        .zip(1..)
        .for_each(|(bytes, stamp)| assert_filled(bytes, stamp));
}

#[test]
fn a_scope_inside_a_route_is_counted_once() {
    let (routed, scoped) = (workspace(Config::learning()), workspace(Config::learning()));
    routed.route(|| drop(take(&scoped.enter(), MIB)));
    assert_eq!(
        (routed.stats().held_bytes, scoped.stats().held_bytes),
        (0, MIB)
    );
}

#[test]
fn what_does_not_fit_goes_to_the_heap_and_is_counted() {
    let bounded = [
        Config::strict(2 * MIB),
        Config::strict(2 * MIB).spill(Spill::Fail).limit(2 * MIB),
        Config::circular(2 * MIB),
        Config::learning().limit(2 * MIB),
        Config::planned().max_size(2 * MIB),
    ];
    for config in bounded {
        let workspace = workspace(config);
        let kept = workspace.route(|| [1, 2, 3].map(|stamp| filled(MIB, stamp)));
        let stats = workspace.stats();
        let found = (stats.held_bytes, stats.live_bytes, stats.heap_fallbacks);
        assert_eq!(found, (2 * MIB, 2 * MIB, 1), "{workspace:?}");
        kept.iter()
            .zip(1..)
            .for_each(|(bytes, stamp)| assert_filled(bytes, stamp));
    }
}

#[test]
fn an_absurd_size_is_refused_as_on_the_heap() {
    let workspace = workspace(Config::learning());
    let reserve = || black_box(Vec::<u8>::new()).try_reserve(isize::MAX as usize - 100);
    assert!(black_box(workspace.route(reserve)).is_err());
    assert_eq!(workspace.stats().held_bytes, 0);
}

#[test]
fn routes_and_scopes_take_turns_at_one_limit() {
    let workspace = workspace(Config::strict(MIB).spill(Spill::Fail).limit(MIB));
    for _ in 0..3 {
        workspace.route(|| drop(filled(MIB, 1)));
        assert_eq!(workspace.stats().held_bytes, MIB);
        assert_stamp(&stamped(&workspace.enter(), MIB, 2), 2);
        assert_eq!(workspace.stats().held_bytes, MIB);
    }
    assert_eq!(
        (workspace.stats().heap_fallbacks, workspace.stats().spills),
        (0, 0)
    );
}

#[test]
fn a_pooled_workspace_routes_within_its_share_and_comes_back_whole() {
    let pool = WorkspacePool::new(2 * MIB);
    let mut pooled = pool.acquire(2 * MIB).unwrap();
    let scope = pooled.enter().unwrap();
    let routed = scope.workspace().route(|| filled(MIB, 1));
    assert_eq!(live(scope.workspace()), MIB);
    if cfg!(target_os = "linux") {
        assert_stamp(&stamped(&scope, MIB, 2), 2);
    }
    assert_eq!(scope.workspace().stats().held_bytes, 2 * MIB);
    drop((routed, scope));
    drop(pooled);

    let mut pooled = pool.acquire(2 * MIB).unwrap();
    let scope = pooled.enter().unwrap();
    assert_eq!(scope.workspace().stats().peak_live_bytes, 0);
    drop(take(&scope, 2 * MIB));
    let escaped = scope.workspace().route(|| filled(MIB, 3));
    drop(scope);
    drop(pooled);
    drop(pool.try_acquire(2 * MIB).unwrap());
    assert_filled(&escaped, 3);
}

#[test]
fn other_memory_than_the_hosts_is_never_routed_to() {
    let others = [
        Config::learning().on(TestSource::device(0)),
        Config::learning().on(TestSource::pinned()),
        Config::learning().budget(8 * MIB),
    ];
    for config in others {
        let workspace = workspace(config);
        assert_filled(&workspace.route(|| filled(MIB, 1)), 1);
        let stats = workspace.stats();
        assert_eq!(
            (
                stats.peak_live_bytes,
                stats.held_bytes,
                stats.heap_fallbacks
            ),
            (0, 0, 1)
        );
    }
}

#[test]
fn poison_marks_new_bytes_but_not_zeroed_ones() {
    let workspace = workspace(Config::learning().debug(DebugMode::Poison));
    workspace.route(|| {
        let mut new = Vec::<u8>::with_capacity(MIB);
        // SAFETY: the mode has written every byte.
        #[allow(unsafe_code)]
        let last = unsafe { black_box(new.as_mut_ptr()).add(MIB - 1).read_volatile() };
        assert_eq!(last, 0xFF);
        drop(new);
        assert_filled(&filled(MIB, 0), 0);
    });
}

#[test]
fn a_frozen_workspace_routes_what_it_has_learned_and_never_grows() {
    let (workspace, mut u) = (workspace(Config::learning()), filled(MIB, 0));
    (0..4).for_each(|_| u = workspace.route(|| step(&u)));
    workspace.freeze().unwrap();
    let held = workspace.stats().held_bytes;
    assert_eq!(
        allocations(|| (0..4).for_each(|_| u = workspace.route(|| step(&u)))),
        0
    );
    assert_filled(&workspace.route(|| filled(8 * MIB, 1)), 1);
    let stats = workspace.stats();
    assert_eq!((stats.held_bytes, stats.heap_fallbacks), (held, 1));
    assert_filled(&u, 8);
}

#[test]
fn a_recording_draws_routed_allocations_and_the_carried_state() {
    let workspace = workspace(Config::learning().limit(8 * MIB));
    let mut u = workspace.route(|| filled(MIB, 0));
    workspace.record();
    let line = line!() + 1;
    workspace.route(|| {
        u = step(&u);
        drop(filled(9 * MIB, 1));
    });
    let recording = workspace.take_recording().unwrap();
    let groups = recording.alive_at_peak();
    let mut found = Vec::from_iter(groups.iter().map(|it| (it.op, it.count, it.bytes)));
    found.sort_unstable();
    let expected = [
        ("carried over", 1, MIB),
        ("route", 1, MIB / 2),
        ("route", 2, 2 * MIB),
    ];
    assert_eq!(found, expected);
    assert!(groups.iter().all(|it| it.line.line() == line));
    assert_eq!(
        recording.footprint().workspace,
        workspace.stats().held_bytes
    );
    let page = recording.to_html();
    assert!(page.contains("carried over") && page.contains("had no room"));
}
