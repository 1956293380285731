//! The packages leave no suite out, and keep the README's first command and the arena light.

use std::{collections::BTreeSet, fs, path::Path, process::Command};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

/// Cargo does not find targets in a package's top folder by itself.
#[test]
fn every_suite_and_benchmark_is_in_its_manifest() {
    for package in ["tests", "benches"] {
        let folder = Path::new(ROOT).join(package);
        let manifest = fs::read_to_string(folder.join("Cargo.toml")).unwrap();
        for entry in fs::read_dir(&folder).unwrap() {
            let name = entry.unwrap().file_name().into_string().unwrap();
            for path in [format!("{name}/main.rs"), name] {
                let is_target = path.ends_with(".rs") && folder.join(&path).is_file();
                assert!(
                    !is_target || manifest.contains(&format!("path = {path:?}")),
                    "{package}/Cargo.toml lacks {path}"
                );
            }
        }
    }
}

#[test]
fn the_train_example_builds_no_tool_of_the_tests() {
    let output = Command::new(env!("CARGO"))
        .args(["tree", "--offline", "--no-dedupe", "--prefix=none"])
        .current_dir(ROOT)
        .output()
        .unwrap();
    let trees = String::from_utf8(output.stdout).unwrap();
    let tree = trees.split("\n\n").find(|t| t.starts_with("ndspace v"));
    let tree = tree.unwrap_or_else(|| panic!("{}", String::from_utf8_lossy(&output.stderr)));
    let builds = |name| tree.contains(&format!("\n{name} v"));
    assert!(builds("clap"));
    for name in ["criterion", "ndarray", "proptest", "rayon", "regex"] {
        assert!(!builds(name), "the example builds {name}");
    }
}

#[test]
fn the_arena_alone_has_at_most_eight_dependencies() {
    let dependencies = |features: &str| {
        let output = Command::new(env!("CARGO"))
            .args(["tree", "--offline", "--prefix=none", "--edges=normal,build"])
            .args(["--package=ndspace-arena", "--features", features])
            .current_dir(ROOT)
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        let tree = String::from_utf8(output.stdout).unwrap();
        let names = tree
            .lines()
            .skip(1)
            .filter_map(|line| line.split(' ').next());
        BTreeSet::from_iter(names.map(str::to_owned))
    };
    let alone = dependencies("");
    assert!((1..=8).contains(&alone.len()), "{alone:?}");
    assert!(dependencies("mapped-files,reports,tracing").len() > 8);
}
