//! Listing a thread's workspaces, and reporting on all threads'.

use std::sync::{Barrier, Mutex};
use std::thread;

use ndspace_arena::{Config, ReportEntry, Workspace};

use crate::source::TestSource;
use crate::support::*;

fn reported(id: &str) -> Vec<ReportEntry> {
    let mut entries = Workspace::report().workspaces;
    entries.retain(|entry| entry.id.as_deref() == Some(id));
    entries
}

#[test]
fn names_can_be_listed_queried_and_destroyed_even_while_open() {
    let source = TestSource::pinned();
    let config = Config::strict(64).on(source);
    let ids = || Vec::from_iter(Workspace::list().iter().map(|w| w.id().unwrap().to_owned()));
    for id in ["A", "B", "C"] {
        named(id, &config).unwrap();
    }
    assert!(Workspace::find("D").is_none() && Workspace::current().is_none());
    let scope = Workspace::find("B").unwrap().enter();
    assert_eq!(Workspace::current().unwrap().id(), Some("B"));
    assert_eq!(
        Vec::from_iter(Workspace::list().iter().map(Workspace::is_open)),
        [false, true, false]
    );

    let kept = stamped(&scope, 64, 1);
    assert_eq!(["A", "B", "B"].map(Workspace::destroy), [true, true, false]);
    assert_eq!((ids(), source.held()), (vec!["C".to_owned()], 128));
    drop(stamped(
        &named("B", &Config::learning()).unwrap().enter(),
        64,
        2,
    ));
    assert_stamp(&kept, 1);
    drop(kept);
    drop(scope);
    Workspace::destroy_all();
    assert_eq!((ids().len(), source.held()), (0, 0));
}

#[test]
fn the_report_shows_other_threads_until_they_exit() {
    let barrier = Barrier::new(3);
    let entries = thread::scope(|threads| {
        let workers = [640, 1280].map(|bytes| {
            let barrier = &barrier;
            let work = move || {
                drop(take(
                    &named("SEEN", &Config::learning()).unwrap().enter(),
                    bytes,
                ));
                barrier.wait();
                barrier.wait();
            };
            let builder = thread::Builder::new().name(format!("worker {bytes}"));
            builder.spawn_scoped(threads, work).unwrap()
        });
        barrier.wait();
        let entries = reported("SEEN");
        barrier.wait();
        workers
            .into_iter()
            .for_each(|worker| worker.join().unwrap());
        entries
    });
    assert_eq!(entries.len(), 2);
    for ReportEntry { thread, stats, .. } in entries {
        assert_eq!(thread, format!("worker {}", stats.capacity));
        assert_eq!(
            (stats.held_bytes, stats.cycles, stats.spills),
            (stats.capacity, 1, 1)
        );
    }
    assert_eq!(reported("SEEN"), []);
}

#[test]
fn the_report_is_current_for_its_own_thread_and_follows_leases() {
    let ring = named("LENT", &Config::circular(640)).unwrap();
    let lease = lease(&ring, 64, 1);
    let scope = ring.enter();
    let buffers = (take(&scope, 1000), take(&scope, 128));
    let entry = reported("LENT").remove(0);
    assert_eq!(entry.stats, ring.stats());
    drop(buffers);
    drop((scope, ring));
    Workspace::destroy("LENT");
    assert_eq!(reported("LENT")[0].stats.held_bytes, 640);
    drop(lease);
    assert_eq!(reported("LENT"), []);
}

#[test]
fn the_report_prints_as_a_table() {
    let workspace = named("two\nlines", &Config::learning()).unwrap();
    drop(take(&workspace.enter(), 2 * MIB));
    let mut report = Workspace::report();
    report.workspaces = reported("two\nlines");
    report.workspaces[0].thread = "main".to_owned();
    report.workspaces[0].stats.bookkeeping_bytes = 3 << 10;
    assert_eq!(
        report.to_string(),
        "thread  workspace   memory     held  capacity  required  peak live  bookkeeping  cycles  spills  heap fallbacks\n\
         main    two\\nlines  cpu     2.0 MiB   2.0 MiB   2.0 MiB    2.0 MiB      3.0 KiB       1       1               0\n\
         held in all: 2.0 MiB"
    );
    #[cfg(feature = "serde")]
    {
        let entry = &serde_json::to_value(&report).unwrap()["workspaces"][0];
        assert_eq!(entry["id"], "two\nlines");
        assert_eq!(entry["stats"]["held_bytes"], 2 * MIB);
    }
}

#[test]
fn a_workspace_can_be_made_while_its_thread_exits() {
    static OUTCOME: Mutex<Option<(bool, bool)>> = Mutex::new(None);
    struct Late;
    impl Drop for Late {
        fn drop(&mut self) {
            let is_attached = take(&workspace(Config::learning()).enter(), 64).is_attached();
            *OUTCOME.lock().unwrap() = Some((is_attached, Workspace::destroy("NEVER")));
        }
    }
    thread_local!(static LATE: Late = const { Late });
    let work = || {
        LATE.with(|_| ());
        named("EARLY", &Config::learning()).unwrap();
    };
    thread::spawn(work).join().unwrap();
    assert_eq!(*OUTCOME.lock().unwrap(), Some((true, false)));
}
