//! What a recording holds. `.ci/report` tests the page in a browser.

use std::{fs, thread};

use ndspace_arena::raw::Home;
use ndspace_arena::{Config, DebugMode, ErrorKind, Workspace};
use serde_json::{Value, json};

use crate::program::{run, staircase};
use crate::source::TestSource;
use crate::steady::allocations;
use crate::support::*;

fn page_of(workspace: &Workspace, cycle: impl FnOnce()) -> String {
    workspace.record();
    cycle();
    workspace.take_recording().unwrap().to_html()
}

/// Each buffer is its site, birth, end, offset, size, and whether it spilled.
fn data(page: &str) -> Value {
    let (_, rest) = page.split_once(r#"type="application/json">"#).unwrap();
    serde_json::from_str(rest.split_once("</script>").unwrap().0).unwrap()
}

#[test]
fn it_has_each_buffer_spill_and_fallback_with_its_line() {
    let workspace = workspace(Config::strict(256));
    let line = line!() + 3;
    let page = page_of(&workspace, || {
        let scope = workspace.enter();
        let (first, _spill, _empty) = (take(&scope, 100), take(&scope, 200), take(&scope, 0));
        drop(try_take(Home::HEAP, 5));
        thread::scope(|threads| drop(threads.spawn(|| drop(first))));
        std::mem::forget(take(&scope, 64));
    });
    let data = data(&page);
    let buffers = json!([
        [0, 0, 3, 0, 128, 0],
        [1, 1, 5, 128, 256, 1],
        [3, 4, 6, 0, 64, 0]
    ]);
    assert_eq!(data["buffers"], buffers);
    assert_eq!(data["live"], json!([128, 384, 384, 256, 320, 64]));
    assert_eq!(data["fallbacks"], json!([[2, 2]]));
    let site = &data["sites"][0];
    assert_eq!(
        (&site["shape"], &site["bytes"]),
        (&json!("[7, 9]"), &json!(100))
    );
    assert!(
        site["line"]
            .as_str()
            .unwrap()
            .contains(&format!("recordings.rs:{line}:"))
    );
}

#[test]
fn a_planned_cycle_shows_the_offsets_of_its_plan() {
    let workspace = workspace(Config::planned());
    run(&workspace, &staircase(64));
    let data = data(&page_of(&workspace, || run(&workspace, &staircase(64))));
    let end = |buffer: &Value| buffer[3].as_u64().unwrap() + buffer[4].as_u64().unwrap();
    assert_eq!(
        data["buffers"].as_array().unwrap().iter().map(end).max(),
        Some(9 * 64)
    );
    assert_eq!(workspace.plans().unwrap().replayed_cycles, 1);
}

#[test]
fn a_ring_shows_earlier_leases_and_stacks_its_spills() {
    let ring = workspace(Config::circular(1024));
    let _earlier = lease(&ring, 1024, 1);
    let page = page_of(&ring, || {
        let scope = ring.enter();
        drop([take(&scope, 64), take(&scope, 128)]);
    });
    let buffers = json!([[0, 0, 3, 1024, 64, 1], [1, 1, 2, 1088, 128, 1]]);
    assert_eq!(data(&page)["buffers"], buffers);
    assert!(page.contains("Leases from earlier cycles hold 1.0 KiB"));
}

#[test]
fn the_advice_fits_the_workspace() {
    let (stairs, one) = (staircase(1024), &staircase(1024)[..1]);
    let device = Config::learning().on(TestSource::device(0));
    let spills = Config::learning().debug(DebugMode::SpillEverything);
    for (config, cycle, advice) in [
        (
            Config::learning(),
            &stairs[..],
            "Use <code>Config::planned()</code>: it packs this cycle into 9.0 KiB",
        ),
        (Config::planned(), &stairs, "Keep <code>Config::planned()"),
        (
            Config::planned(),
            &stairs,
            "<code>Config::strict(12288)</code>",
        ),
        (Config::strict(MIB), one, "Use <code>Config::strict(3072)"),
        (spills, one, "Use <code>Config::strict(3072)"),
        (device, one, "Config::strict(3072).on("),
        (
            Config::circular(MIB),
            &stairs,
            "Config::circular(n * 12288)",
        ),
        (Config::bypass(), one, "sends every array to the heap"),
        (Config::learning(), &[], "took nothing"),
    ] {
        let workspace = workspace(config);
        let page = page_of(&workspace, || run(&workspace, cycle));
        assert!(page.contains(advice), "{advice}");
    }
}

#[test]
fn only_the_next_cycle_is_recorded() {
    let workspace = workspace(Config::strict(MIB));
    let refused = |fact| {
        let error = workspace.take_recording().unwrap_err();
        assert_error(&error, ErrorKind::Argument, &[fact]);
    };
    refused("call `record`");
    let scope = workspace.enter();
    workspace.record();
    drop(take(&scope, 64));
    drop(scope);
    refused("no cycle has begun");
    let scope = workspace.enter();
    drop(take(&scope, 128));
    refused("still open");
    drop(scope);
    assert_eq!(allocations(|| drop(take(&workspace.enter(), 256))), 0);
    let page = workspace.take_recording().unwrap().to_html();
    assert_eq!(data(&page)["live"], json!([128, 0]));
    refused("call `record`");
}

#[test]
fn it_is_saved_by_the_extension_with_names_as_text() {
    let workspace = named("<b>&\0", &Config::learning()).unwrap();
    workspace.record();
    run(&workspace, &staircase(64));
    let (recording, folder) = (
        workspace.take_recording().unwrap(),
        tempfile::tempdir().unwrap(),
    );
    for (name, start) in [("a.SVG", "<svg "), ("a.html", "<!doctype html>")] {
        recording.save(folder.path().join(name)).unwrap();
        let text = fs::read_to_string(folder.path().join(name)).unwrap();
        assert!(text.starts_with(start) && text.contains("&#60;b&#62;&#38;\u{fffd}"));
        assert!(!text.contains("<b>"));
    }
    let error = recording.save(folder.path().join("no/a.html")).unwrap_err();
    assert_error(&error, ErrorKind::Io, &["a.html"]);
}
