//! Runs `train`.

use std::{path::Path, process::Command};

use serde_json::Value;

pub use crate::examples::example;

/// The example in `folder`, with `flags` split at spaces.
pub fn train(folder: &Path, flags: &str) -> Command {
    let mut command = Command::new(example("train"));
    command.current_dir(folder).args(flags.split_whitespace());
    command
}

/// The epochs of a run that must succeed.
#[track_caller]
pub fn epochs(folder: &Path, flags: &str) -> Vec<Value> {
    epochs_of(train(folder, flags).arg("--json"))
}

#[track_caller]
pub fn epochs_of(command: &mut Command) -> Vec<Value> {
    let output = command.output().unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    objects(&output.stdout)
}

/// What a run that must succeed writes to standard error.
#[track_caller]
pub fn notes(folder: &Path, flags: &str) -> String {
    let output = train(folder, flags).output().unwrap();
    let notes = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{notes}");
    notes
}

/// The example under a limit on file sizes, which fails a write half-way as a full disk does.
#[cfg(unix)]
pub fn train_on_a_full_disk(folder: &Path, flags: &str) -> Command {
    let mut command = Command::new("sh");
    let script = format!("trap '' XFSZ; ulimit -f 4; exec \"$0\" {flags}");
    command.args(["-c", &script]).arg(example("train"));
    command.current_dir(folder);
    command
}

/// The loss of each epoch. Its text is exact, so equal text means equal bits.
#[track_caller]
pub fn losses(folder: &Path, flags: &str) -> Vec<String> {
    epochs(folder, flags)
        .iter()
        .map(|epoch| epoch["loss"].to_string())
        .collect()
}

/// Checks that two runs differ by rounding alone, which may tip one test example.
#[track_caller]
pub fn assert_close(ours: &[Value], theirs: &[Value]) {
    assert!(ours.len() == theirs.len() && !ours.is_empty());
    for (ours, theirs) in ours.iter().zip(theirs) {
        for (key, limit) in [("loss", 1e-5), ("test_accuracy", 0.003), ("steps", 0.0)] {
            let gap = ours[key].as_f64().unwrap() - theirs[key].as_f64().unwrap();
            assert!(gap.abs() <= limit, "{key}: {ours} {theirs}");
        }
    }
}

/// Checks that a run fails with one line that holds each of `facts`.
#[track_caller]
pub fn assert_refused(command: &mut Command, facts: &[&str]) {
    let output = command.output().unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(1), "{command:?}: {message}");
    assert!(
        message.starts_with("error: ") && message.lines().count() == 1,
        "{message}"
    );
    for fact in facts {
        assert!(message.contains(fact), "{fact:?} is not in: {message}");
    }
}

fn objects(lines: &[u8]) -> Vec<Value> {
    let lines = str::from_utf8(lines).unwrap().lines();
    lines
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}
