//! The examples, run as a user would.

use std::process::Output;

use crate::support::*;

fn printed(output: Output) -> String {
    let (stdout, stderr) = texts(&output);
    assert!(output.status.success(), "{stdout}{stderr}");
    stdout
}

#[track_caller]
fn refuses(output: Output, fact: &str) {
    let stderr = texts(&output).1;
    assert_eq!(
        (output.status.code(), stderr.lines().count()),
        (Some(1), 1),
        "{stderr}"
    );
    assert!(stderr.contains(fact), "{stderr}");
}

#[test]
fn regression_gives_the_same_losses_on_a_gpu() {
    let run = |device| printed(with_cublas().example("regression", &["--device", device]));
    let (cpu, gpu) = (run("cpu"), run("auto"));
    assert!(gpu.starts_with("device: cuda:0\n") && cpu.contains("epoch 3"));
    assert!(
        cpu.lines().skip(1).take(4).eq(gpu.lines().skip(1).take(4)),
        "{cpu}{gpu}"
    );
    refuses(
        simulated().example("regression", &["--device", "cuda:7"]),
        "no such device",
    );
}

#[test]
fn gpu_check_needs_a_real_device() {
    refuses(simulated().example("gpu_check", &[]), "not a real device");
    refuses(simulated().example("gpu_check", &["cpu"]), "needs a GPU");
    refuses(
        simulated()
            .set("SIM_DEVICES", "0")
            .example("gpu_check", &["auto"]),
        "finds no GPU",
    );
}

#[test]
fn gpu_check_tries_both_products() {
    let report = printed(
        with_cublas()
            .set("NDSPACE_ALLOW_SIMULATED", "1")
            .example("gpu_check", &[]),
    );
    assert!(report.contains("by cuBLAS") && report.contains("by our own kernel"));
    assert_eq!(report.matches("with workspaces").count(), 2);
}

/// The JSON lines of `train`.
fn train(process: Process, arguments: &str) -> Vec<serde_json::Value> {
    let arguments: Vec<_> = arguments.split(' ').chain(["--json"]).collect();
    let lines = printed(process.example("train", &arguments));
    lines
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[test]
fn train_learns_the_digits_by_either_product() {
    let cpu = train(simulated(), "--epochs 1");
    assert_eq!(cpu[0]["device"], "cpu");
    for process in [simulated(), with_cublas()] {
        let gpu = train(process, "--device cuda:1 --epochs 12");
        let loss = |epochs: &[serde_json::Value]| epochs[0]["loss"].as_f64().unwrap();
        assert!((loss(&gpu) - loss(&cpu)).abs() < 1e-3);
        assert_eq!(gpu[11]["device"], "cuda:1");
        assert!(
            gpu[11]["test_accuracy"].as_f64() >= Some(0.95),
            "{}",
            gpu[11]
        );
    }
}

#[test]
fn train_gives_the_same_losses_without_workspaces() {
    let [with, without] = ["", " --no-workspace"].map(|flag| {
        train(
            simulated(),
            &format!("--device cuda --epochs 2 --hidden 32{flag}"),
        )
    });
    assert_eq!(with[1]["loss"], without[1]["loss"]);
}

#[test]
fn train_falls_back_only_when_allowed() {
    let hidden = simulated().set("CUDA_VISIBLE_DEVICES", "");
    refuses(
        hidden.example("train", &["--device", "cuda"]),
        "hides every GPU",
    );
    refuses(hidden.example("train", &["--device", "tpu"]), "`cuda:N`");
    let output = hidden.example("train", &["--device", "AUTO", "--epochs", "1", "--json"]);
    assert!(texts(&output).1.contains("hides every GPU"));
    assert!(printed(output).contains(r#""device":"cpu""#));
}
