//! Names, guards and the end of a cycle.

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;
use std::{mem, thread};

use ndspace_arena::raw::Home;
use ndspace_arena::{Config, ErrorKind, Scope};

use crate::source::TestSource;
use crate::support::*;

#[test]
fn a_name_is_one_workspace_per_thread_until_it_exits() {
    let source = TestSource::pinned();
    let use_name = move || {
        let config = Config::strict(640).on(source);
        for cycle in 0..2 {
            let scope = named("NAME", &config).unwrap().enter();
            assert_eq!(scope.workspace().stats().cycles, cycle);
        }
        let error = named("NAME", &Config::learning()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Config);
    };
    use_name();
    thread::spawn(use_name).join().unwrap();
    assert_eq!(source.held(), 640);
}

#[test]
fn reentry_joins_the_cycle_and_guards_close_in_any_order() {
    let [a, b] = ["A", "B"].map(|id| named(id, &Config::strict(MIB)).unwrap());
    let (first, inner, again) = (a.enter(), b.enter(), a.enter());
    let newest = |x: &Scope, y: &Scope| {
        let buffer = try_take(Home::of(x).newest(Home::of(y)), 1).unwrap();
        buffer.workspace_id().unwrap().to_owned()
    };
    assert_eq!([newest(&again, &inner), newest(&inner, &again)], ["B", "B"]);
    assert!(Home::HEAP.newest(Home::of(&first)).memory().is_some());
    drop(first);
    assert_eq!(a.stats().cycles, 0);
    drop(again);
    assert_eq!(a.stats().cycles, 1);
    assert_eq!(newest(&inner, &a.enter()), "A");
}

#[test]
fn forgotten_buffers_are_reclaimed_with_the_cycle() {
    let source = TestSource::pinned();
    let workspace = workspace(Config::strict(192).on(source));
    for _ in 0..3 {
        let scope = workspace.enter();
        let [first, hole, third, spill, empty] = [64, 64, 64, 640, 0].map(|n| take(&scope, n));
        drop(hole);
        mem::forget((first, third.clone(), spill, empty));
        drop(third);
        drop(scope);
        let stats = workspace.stats();
        assert_eq!((stats.live_bytes, stats.spilled_bytes), (0, 640));
        assert_eq!((stats.required_bytes, source.held()), (832, 192));
    }
}

#[test]
fn a_leaked_guard_keeps_its_buffers_valid_past_its_thread() {
    let leak = || {
        let workspace = named("LEAKED", &Config::strict(64)).unwrap();
        let scope: &'static Scope = Box::leak(Box::new(workspace.enter()));
        // Reachable, so that a leak checker reports real leaks only.
        static LEAKED: OnceLock<usize> = OnceLock::new();
        LEAKED.get_or_init(|| std::ptr::from_ref(scope).addr());
        let buffers = [1, 2].map(|stamp| stamped(scope, 64, stamp));
        drop(stamped(&workspace.enter(), 64, 3));
        (Home::of(scope), buffers)
    };
    let (home, [inside, spilled]) = thread::spawn(leak).join().unwrap();
    // A later thread may get the dead one's stack and thread-locals, but never its identity.
    let inherit = move || {
        let _scope = workspace(Config::strict(64)).enter();
        assert!(!try_take(home, 64).unwrap().is_attached());
        assert_eq!(inside.workspace_id(), Some("LEAKED"));
        assert_stamp(&inside, 1);
        assert_stamp(&spilled, 2);
    };
    thread::spawn(inherit).join().unwrap();
}

#[test]
fn a_panic_ends_the_cycle() {
    let workspace = workspace(Config::learning());
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        workspace.scoped::<()>(|scope| {
            let _buffer = take(scope, 64);
            panic!("cut short");
        })
    }));
    assert!(outcome.is_err());
    drop(try_take(Home::HEAP, 1));
    let stats = workspace.stats();
    assert_eq!(
        (stats.cycles, stats.live_bytes, stats.heap_fallbacks),
        (1, 0, 0)
    );
    drop(take(&workspace.enter(), 6400));
    assert_eq!(workspace.stats().capacity, 6400);
}

#[test]
fn a_guard_may_close_while_its_thread_exits() {
    thread_local!(static KEPT: RefCell<Option<Scope>> = const { RefCell::new(None) });
    let source = TestSource::pinned();
    let keep = move || {
        KEPT.with_borrow_mut(|kept| {
            let workspace = named("KEPT", &Config::learning().on(source)).unwrap();
            mem::forget(take(kept.insert(workspace.enter()), 64));
        });
    };
    thread::spawn(keep).join().unwrap();
    assert_eq!(source.held(), 0);
}
