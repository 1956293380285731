//! Files hold no device.

use std::path::Path;

use ndspace::{
    files::{Npz, Safetensors, read_npy, save_npy},
    prelude::*,
};
use serde_json::Value;

use crate::support::{Process, simulated, texts};

/// The loss of each epoch, trained on `device` from and to the given checkpoints.
fn losses(
    process: &Process,
    device: &str,
    epochs: &str,
    from: Option<&Path>,
    to: &Path,
) -> Vec<f64> {
    let mut flags = vec!["--json", "--hidden", "8", "--batch", "256", "--lr", "0.02"];
    flags.extend([
        "--device",
        device,
        "--epochs",
        epochs,
        "--save",
        to.to_str().unwrap(),
    ]);
    flags.extend(
        from.iter()
            .flat_map(|file| ["--resume", file.to_str().unwrap()]),
    );
    let output = process.example("train", &flags);
    let (stdout, stderr) = texts(&output);
    assert!(output.status.success(), "{stderr}");
    let loss = |line| {
        let epoch: Value = serde_json::from_str(line).unwrap();
        assert_eq!(epoch["device"], device);
        epoch["loss"].as_f64().unwrap()
    };
    stdout.lines().map(loss).collect()
}

#[test]
fn a_checkpoint_moves_between_a_gpu_and_a_process_with_no_driver() {
    let folder = tempfile::tempdir().unwrap();
    let [half, rest] = &["half", "rest"].map(|name| folder.path().join(name));
    // On a machine with a real driver, this at least hides its GPUs.
    let bare = Process::with_libraries(&[]).set("CUDA_VISIBLE_DEVICES", "");
    assert!(
        !bare
            .example("train", &["--device", "cuda"])
            .status
            .success()
    );
    let (gpu, cpu) = (&(simulated(), "cuda:0"), &(bare, "cpu"));
    for (first, second) in [(gpu, cpu), (cpu, gpu)] {
        let before = losses(&first.0, first.1, "2", None, half);
        let after = losses(&second.0, second.1, "4", Some(half), rest);
        assert!(
            before[1] > after[0] && after[0] > after[1],
            "{before:?} {after:?}"
        );

        // Moments came along too, or the run would differ by more than rounding.
        let unbroken = losses(&first.0, first.1, "4", None, rest);
        assert!(
            (unbroken[3] - after[1]).abs() < 1e-3,
            "{unbroken:?} {after:?}"
        );
        // On one device it does not differ at all.
        assert_eq!(
            losses(&first.0, first.1, "4", Some(half), rest),
            unbroken[2..]
        );
    }
}

#[test]
fn arrays_go_from_a_gpu_to_files_and_to_its_heap_or_scope() {
    simulated().run(|| {
        let (folder, gpu) = (tempfile::tempdir().unwrap(), &Device::parse("cuda")?);
        let [npy, npz, tensors] =
            &["a.npy", "a.npz", "a.safetensors"].map(|name| folder.path().join(name));
        let view = Array::from_fn([2, 3], |i| i as f32)?.to_device(gpu)?.t();
        save_npy(npy, &view)?;
        Npz::save(npz, [("a", view.clone())])?;
        Safetensors::save(tensors, [("a", view)])?;

        let workspace = Workspace::new(&Config::learning().on(gpu))?;
        let scope = workspace.enter();
        let (mut npz, mut tensors) = (Npz::open(npz)?, Safetensors::open(tensors)?);
        let on_heap: [Array; 3] = [
            read_npy(npy, gpu)?,
            npz.read("a", gpu)?,
            tensors.read("a", gpu)?,
        ];
        let in_scope: [Array; 3] = [
            read_npy(npy, &scope)?,
            npz.read("a", &scope)?,
            tensors.read("a", &scope)?,
        ];
        assert!(in_scope.iter().all(Array::is_attached));
        for array in on_heap.iter().chain(&in_scope) {
            assert_eq!(&array.device(), gpu);
            assert_eq!(array.to_vec()?, [0.0, 3.0, 1.0, 4.0, 2.0, 5.0]);
        }
        Ok(())
    });
}
