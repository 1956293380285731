//! `--report`.

use std::fs;

use crate::support::*;

#[test]
fn it_shows_a_steady_step_and_changes_no_result() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let reported = losses(folder, "--epochs 1 --report step.html");
    assert_eq!(reported, losses(folder, "--epochs 1"));
    let page = fs::read_to_string(folder.join("step.html")).unwrap();
    assert!(!page.contains(r#""line":"src"#), "a line is the library's");
    assert!(page.contains("<td>[64, 256]<td>examples") && !page.contains(r#"id="spills""#));
}

#[test]
fn a_run_of_one_step_reports_that_step() {
    let folder = tempfile::tempdir().unwrap();
    epochs(folder.path(), "--epochs 1 --batch 9999 --report step.svg");
    let picture = fs::read_to_string(folder.path().join("step.svg")).unwrap();
    assert!(picture.starts_with("<svg") && picture.contains(">spill<"));
}

#[test]
fn a_report_that_cannot_be_made_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let refused = |flags, facts| assert_refused(&mut train(folder.path(), flags), facts);
    refused("--report missing/step.html", &["step.html"]);
    refused("--report step.html --no-workspace", &["--no-workspace"]);
}

#[test]
fn the_planned_block_is_the_live_peak() {
    for flags in ["--epochs 2", "--epochs 1 --model cnn"] {
        let last = epochs(&std::env::temp_dir(), flags).pop().unwrap();
        let bytes = |field: &str| last[field].as_f64().unwrap();
        assert!(
            bytes("workspace_bytes") <= 1.02 * bytes("peak_live_bytes"),
            "{last}"
        );
    }
}
