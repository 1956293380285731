//! Finds the built examples.

use std::{
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
};

use serde_json::Value;

/// `cargo test` has usually built them, but not when it is asked for one test target.
static EXAMPLES: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
    let built = Command::new(env!("CARGO"))
        .args([
            "build",
            "--workspace",
            "--examples",
            "--message-format=json",
        ])
        .args((!cfg!(debug_assertions)).then_some("--release"))
        .args(cfg!(feature = "mpi").then_some("--features=mpi"))
        .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/.."))
        .output()
        .unwrap();
    assert!(
        built.status.success(),
        "{}",
        String::from_utf8_lossy(&built.stderr)
    );
    serde_json::Deserializer::from_slice(&built.stdout)
        .into_iter::<Value>()
        .filter_map(|message| message.ok()?["executable"].as_str().map(PathBuf::from))
        .collect()
});

pub fn example(name: &str) -> &'static Path {
    EXAMPLES
        .iter()
        .find(|path| path.file_stem().is_some_and(|stem| stem == name))
        .unwrap()
}
