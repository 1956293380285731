//! `--budget`.

#[path = "../../examples/shared/size.rs"]
mod size;

use std::{env::temp_dir, fs, process::Command};

use crate::support::*;

#[test]
fn sizes_have_the_usual_suffixes_in_any_case() {
    for text in [
        "48MiB",
        "48mib",
        "48MIB",
        " 48 Mi ",
        "48m",
        "49152K",
        "50331648",
        "50331648b",
    ] {
        assert_eq!(size::bytes(text), Ok(48 << 20), "{text}");
    }
    for (text, bytes) in [
        ("48MB", 48_000_000),
        ("2kb", 2000),
        ("1.5GiB", 3 << 29),
        (".5gB", 500_000_000),
    ] {
        assert_eq!(size::bytes(text), Ok(bytes), "{text}");
    }
    for text in [
        "",
        "MiB",
        "0",
        "0.1",
        "-1M",
        "1,5G",
        "1.2.3",
        "4iB",
        "4MiBs",
        "inf",
        "1e3",
        "48Мб",
        "9999999999T",
    ] {
        assert!(size::bytes(text).is_err(), "{text}");
    }
}

#[test]
fn it_changes_the_memory_and_no_result() {
    let folder = tempfile::tempdir().unwrap();
    let flags = "--epochs 1 --batch 512 --hidden 64,64,64,64,64,64,64,64,64,64,64,64";
    let free = epochs(folder.path(), flags).remove(0);
    let tight = format!("{flags} --budget 1mib --report step.html");
    let tight = epochs(folder.path(), &tight).remove(0);
    for key in ["loss", "test_accuracy"] {
        assert_eq!(free[key], tight[key]);
    }
    let bytes = [free, tight].map(|epoch| epoch["workspace_bytes"].as_u64().unwrap());
    assert!(bytes[0] > 1 << 20 && bytes[1] <= 1 << 20, "{bytes:?}");
    let page = fs::read_to_string(folder.path().join("step.html")).unwrap();
    for part in [
        "budget(1048576)",
        ", recomputed",
        "<td>Optimiser state",
        "<td>Other arrays",
    ] {
        assert!(page.contains(part), "{part}");
    }
}

#[test]
fn a_bad_one_is_refused() {
    let refused = |flags, facts| assert_refused(&mut train(&temp_dir(), flags), facts);
    refused("--budget lots", &["--budget", "lots", "48MiB"]);
    refused("--budget -4MiB", &["--budget", "-4MiB"]);
    refused("--budget 0", &["--budget", "above 0"]);
    refused(
        "--budget 1MiB --no-workspace",
        &["--budget", "--no-workspace"],
    );
    refused("--budget 20KiB", &["budget", "20.0 KiB"]);
}

#[test]
fn char_model_says_the_same_within_one() {
    for (model, budget) in [("lstm", "1500kib"), ("transformer", "2MB")] {
        let run = |more: &[&str]| {
            let mut command = Command::new(example("char_model"));
            command.args("--steps 4 --width 16 --sample 20 --model".split(' '));
            let output = command.arg(model).args(more).output().unwrap();
            assert!(output.status.success(), "{output:?}");
            let text = String::from_utf8(output.stdout).unwrap();
            let lines = text.lines().map(str::to_owned);
            lines.partition::<Vec<_>, _>(|line| line.starts_with("workspace: "))
        };
        let (free, tight) = (run(&[]), run(&["--budget", budget]));
        assert_eq!(free.1, tight.1);
        assert_ne!(free.0, tight.0);
    }
}
