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
