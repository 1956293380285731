//! Builds and runs the example.

use std::{
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
};

use serde_json::Value;

/// `cargo test` has usually built it, but not when it is asked for one test target.
static EXAMPLE: LazyLock<PathBuf> = LazyLock::new(|| {
    let built = Command::new(env!("CARGO"))
        .args([
            "build",
            "--workspace",
            "--example=train",
            "--message-format=json",
        ])
        .args((!cfg!(debug_assertions)).then_some("--release"))
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .output()
        .unwrap();
    assert!(
        built.status.success(),
        "{}",
        String::from_utf8_lossy(&built.stderr)
    );
    let messages = objects(&built.stdout);
    messages
        .iter()
        .find_map(|message| message["executable"].as_str())
        .unwrap()
        .into()
});

pub fn example() -> &'static Path {
    &EXAMPLE
}

/// The example in `folder`, with `flags` split at spaces.
pub fn train(folder: &Path, flags: &str) -> Command {
    let mut command = Command::new(example());
    command.current_dir(folder).args(flags.split_whitespace());
    command
}

/// The epochs of a run that must succeed.
#[track_caller]
pub fn epochs(folder: &Path, flags: &str) -> Vec<Value> {
    let output = train(folder, flags).arg("--json").output().unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    objects(&output.stdout)
}

/// The loss of each epoch. Its text is exact, so equal text means equal bits.
#[track_caller]
pub fn losses(folder: &Path, flags: &str) -> Vec<String> {
    epochs(folder, flags)
        .iter()
        .map(|epoch| epoch["loss"].to_string())
        .collect()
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
