//! Subscribers and sources that use the workspace which calls them.

use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Once;
use std::{fmt, mem};

use ndspace_arena::raw::{Home, Request};
use ndspace_arena::{Config, Scope, Spill, Workspace};
use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};

use crate::source::TestSource;
use crate::support::*;

type Listener = fn(&str);

thread_local! {
    static LISTENER: Cell<Option<Listener>> = const { Cell::new(None) };
    static HEARD: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) };
    static SHARED: RefCell<Option<Workspace>> = const { RefCell::new(None) };
}

/// A global subscriber, since `tracing` shields only the others from recursion.
struct Relay;

fn relay(text: &str) {
    if let Some(listener) = LISTENER.get() {
        HEARD.with_borrow_mut(|heard| heard.push(text.to_owned()));
        listener(text);
    }
}

impl Subscriber for Relay {
    fn register_callsite(&self, _: &Metadata<'_>) -> tracing::subscriber::Interest {
        tracing::subscriber::Interest::sometimes()
    }
    fn enabled(&self, _: &Metadata<'_>) -> bool {
        LISTENER.get().is_some()
    }
    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }
    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn event(&self, event: &Event<'_>) {
        let mut fields = Vec::new();
        event.record(&mut |_: &Field, value: &dyn fmt::Debug| fields.push(format!("{value:?}")));
        relay(&fields.join(" "));
    }
    fn enter(&self, _: &Id) {
        relay("enter");
    }
    fn exit(&self, _: &Id) {
        relay("exit");
    }
}

/// Installs the subscriber. No workspace may report meanwhile: `tracing` would remember that
/// nobody listens at that call site.
pub fn subscribe() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| tracing::subscriber::set_global_default(Relay).unwrap());
}

pub fn listen(listener: Listener, body: impl FnOnce()) -> Vec<String> {
    subscribe();
    LISTENER.set(Some(listener));
    body();
    LISTENER.set(None);
    HEARD.take()
}

fn share(config: Config) -> Workspace {
    SHARED.set(Some(workspace(config)));
    shared()
}

fn shared() -> Workspace {
    SHARED.with_borrow(|shared| shared.clone().unwrap())
}

#[test]
fn a_cycle_reports_spills_growth_and_each_fallback_site_once() {
    let workspace = workspace(Config::learning());
    let heard = listen(
        |_| (),
        || {
            let _scope = workspace.enter();
            drop(take(&workspace.enter(), 100));
            (0..3).for_each(|_| drop(try_take(Home::HEAP, 5)));
            drop(try_take(Home::HEAP, 6));
        },
    );
    let starts = [
        "enter",
        "spill",
        "heap fallback",
        "heap fallback",
        "exit",
        "growth 0 128",
    ];
    assert_eq!(heard.len(), starts.len(), "{heard:?}");
    assert!(
        heard
            .iter()
            .zip(starts)
            .all(|(text, start)| text.starts_with(start)),
        "{heard:?}"
    );
    assert!(heard[2].contains(file!()) && heard[2].contains("[7, 9]"));
    assert_eq!(workspace.stats().heap_fallbacks, 4);
}

#[test]
fn a_copy_in_an_outer_scope_is_logged_once_with_its_line() {
    let [outer, inner] = [(); 2].map(|()| workspace(Config::learning()).enter());
    let request = Request {
        bytes: 252,
        op: "set",
        shape: &[7, 9],
        caller: std::panic::Location::caller(),
        heap_is_asked_for: false,
    };
    let heard = listen(
        |_| (),
        || (0..3).for_each(|_| Home::of(&outer).note_copy_on_write(&request)),
    );
    assert_eq!(
        (heard.len(), inner.workspace().stats().outer_copies),
        (1, 3)
    );
    assert!(heard[0].contains(&request.caller.to_string()), "{heard:?}");
}

#[test]
fn a_subscriber_may_use_the_workspace_that_reports() {
    for config in [Config::learning(), Config::circular(64)] {
        let workspace = share(config);
        let use_it = |_: &str| {
            drop(stamped(&shared().enter(), 640, 9));
            drop(try_take(Home::HEAP, 1));
        };
        let heard = listen(use_it, || {
            for cycle in 1..4 {
                let scope = workspace.enter();
                let buffers = [1, 2].map(|stamp| stamped(&scope, cycle * 2000, stamp));
                drop(try_take(Home::HEAP, 1));
                assert_stamp(&buffers[0], 1);
                assert_stamp(&buffers[1], 2);
            }
        });
        assert!(heard.iter().any(|text| text.starts_with("spill")));
        assert_eq!(workspace.stats().live_bytes, 0);
    }
}

#[test]
fn a_subscriber_that_panics_strands_nothing() {
    let listeners: [Listener; 4] = [
        |text| assert!(!text.starts_with("enter")),
        |text| assert!(!text.starts_with("spill")),
        |text| assert!(!text.starts_with("exit")),
        |text| assert!(!text.starts_with("growth")),
    ];
    for listener in listeners {
        let workspace = workspace(Config::learning());
        let cycle = || drop(take(&workspace.enter(), 64));
        listen(listener, || {
            assert!(catch_unwind(AssertUnwindSafe(cycle)).is_err())
        });
        cycle();
        let stats = workspace.stats();
        assert_eq!((stats.cycles, stats.live_bytes, stats.capacity), (2, 0, 64));
    }
}

#[test]
fn a_source_may_look_at_its_workspace() {
    let source = TestSource::pinned();
    let workspace = share(Config::learning().on(source));
    source.callback.get_or_init(|| {
        || {
            // Not while the thread exits, and takes the workspace with it.
            if SHARED.try_with(|_| ()).is_ok() {
                HEARD.with_borrow_mut(|heard| heard.push(shared().stats().to_string()));
            }
        }
    });
    drop(take(&workspace.enter(), 64));
    mem::forget(take(&workspace.enter(), 640));
    // Two spills and two blocks were taken, and all but the last block released.
    assert_eq!(HEARD.take().len(), 7);
}

#[test]
fn the_block_is_not_replaced_under_a_cycle_that_its_source_opened() {
    thread_local! {
        static ARMED: Cell<bool> = const { Cell::new(false) };
        static OPENED: RefCell<Option<Scope>> = const { RefCell::new(None) };
    }
    let source = TestSource::pinned();
    let workspace = share(Config::strict(64).spill(Spill::Reallocate).on(source));
    source.callback.get_or_init(|| {
        || {
            if ARMED.take() {
                OPENED.set(Some(shared().enter()));
            }
        }
    });
    let scope = workspace.enter();
    drop(take(&scope, 640));
    ARMED.set(true);
    drop(scope);
    assert!(OPENED.with_borrow(Option::is_some));
    assert_eq!((workspace.stats().capacity, source.held()), (64, 64));
}
