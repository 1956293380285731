//! Which cuBLAS is used, what is said when none is, and its scratch and precision.

use std::{
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    thread,
};

use ndspace::prelude::*;

use crate::support::*;

/// A path of the calling test's own, whose directory exists. A child gets the same one.
fn place(path: &str) -> PathBuf {
    let test = thread::current().name().unwrap().replace("::", "-");
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(test).join(path);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    path
}

fn vacant(path: &str) -> PathBuf {
    let path = place(path);
    fs::remove_file(&path).ok();
    path
}

fn library() -> PathBuf {
    prepared("NDSPACE_SIMULATOR", "driver/libcuda.so")
}

fn install(path: &str) -> PathBuf {
    let path = vacant(path);
    symlink(library(), &path).unwrap();
    path
}

/// A copy shares nothing with the driver, so its `cublasCreate` fails.
fn install_broken(path: &str) -> PathBuf {
    let path = vacant(path);
    fs::copy(library(), &path).unwrap();
    path
}

fn text(path: PathBuf) -> &'static str {
    path.into_os_string().into_string().unwrap().leak()
}

/// The driver and these directories on the library path, and no Python.
fn searching(directories: &[&str]) -> Process {
    let mut libraries = Vec::from_iter(directories.iter().map(|directory| place(directory)));
    libraries.push(prepared("NDSPACE_SIMULATOR", "driver"));
    ["PATH", "HOME", "VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONPATH"]
        .into_iter()
        .fold(Process::with_libraries(&libraries), |process, variable| {
            process.set(variable, "")
        })
}

/// How many products went to cuBLAS, after one that must be right either way.
fn multiply(device: &Device) -> Result<i64> {
    let x = Array::<f32>::ones([8, 8])?.to_device(device)?;
    assert_eq!(x.matmul(&x)?.sum()?, 512.0);
    Ok(count("gemms"))
}

fn uses(process: Process, library: impl AsRef<Path>) {
    process.run(|| {
        let device = Device::cuda(0)?;
        assert_eq!(device.cublas()?, library.as_ref());
        assert!(device.uses_cublas() && multiply(&device)? == 1);
        Ok(())
    });
}

fn does_without(process: Process, facts: &[&str]) {
    process.run(|| {
        let device = Device::cuda(0)?;
        fails(device.cublas(), ErrorKind::Device, facts);
        assert!(!device.uses_cublas() && multiply(&device)? == 0);
        Ok(())
    });
}

/// A cuBLAS in the system's own directories is found whatever the environment says.
fn system_has_cublas() -> bool {
    let cache = fs::read("/etc/ld.so.cache").unwrap_or_default();
    String::from_utf8_lossy(&cache).contains("libcublas.so")
}

#[test]
fn a_wheel_is_found_in_each_kind_of_python_environment() {
    if system_has_cublas() {
        return;
    }
    does_without(searching(&[]), &["cuda:0", "Python", "NDSPACE_CUBLAS"]);
    let wheel = |packages| install(&format!("{packages}/nvidia/cublas/lib/libcublas.so.12"));
    fs::write(place("usr/bin/python3"), "").unwrap();
    for (variable, value, packages) in [
        ("VIRTUAL_ENV", "venv", "venv/lib/python3.12/site-packages"),
        ("CONDA_PREFIX", "env", "env/lib/python3.9/site-packages"),
        ("HOME", "home", "home/.local/lib/python3.13/site-packages"),
        ("PATH", "usr/bin", "usr/local/lib/python3.11/dist-packages"),
        ("PYTHONPATH", "vendored", "vendored"),
    ] {
        uses(
            searching(&[]).set(variable, text(place(value))),
            wheel(packages),
        );
    }
    let newer = install("newer/nvidia/cu13/lib/libcublas.so.13");
    uses(
        searching(&[]).set("PYTHONPATH", text(place("newer"))),
        newer,
    );
    // No Python lies there, so nothing says that the directory beside it can be trusted.
    let no_python = searching(&[]).set("PATH", text(place("venv/bin")));
    does_without(no_python, &["Python"]);
}

#[test]
fn a_version_that_cannot_run_does_not_hide_one_that_can() {
    if system_has_cublas() {
        return;
    }
    install_broken("13/libcublas.so.13");
    install("12/libcublas.so.12");
    for (driver, capability, why) in [
        ("12080", "80", "version 13 is too new"),
        ("13000", "70", "version 13 is too new"),
        ("13000", "80", "CUBLAS_STATUS_NOT_INITIALIZED"),
    ] {
        let on = |directories| {
            let process = searching(directories).set("SIM_VERSION", driver);
            process.set("SIM_CAPABILITY", capability)
        };
        does_without(on(&["13"]), &["libcublas.so.13", why]);
        uses(on(&["13", "12"]), "libcublas.so.12");
    }
}

#[test]
fn the_variable_names_a_library_or_turns_it_off() {
    let set = |value| with_cublas().set("NDSPACE_CUBLAS", value);
    let named = install("named/libcublas.so.12");
    uses(set(text(named.clone())), &named);
    uses(set(text(place("named"))), &named);
    uses(set("1"), "libcublas.so");
    uses(set(""), "libcublas.so");
    does_without(set("0"), &["NDSPACE_CUBLAS is 0"]);

    // What the user named is never replaced by the one on the library path.
    fs::write(place("text"), "not a library").unwrap();
    for (path, why) in [
        (place("missing"), "neither a file nor a directory"),
        (place("text"), "cannot be loaded"),
        (prepared("NDSPACE_SIMULATOR", "ancient/libcuda.so"), "lacks"),
        (install_broken("broken.so"), "NOT_INITIALIZED"),
    ] {
        let path = text(path);
        does_without(set(path), &[path, why]);
    }
    fails(Device::cpu().cublas(), ErrorKind::Device, &["cpu", "GPU"]);
}

#[test]
fn the_scratch_is_taken_once_and_is_as_large_as_nvidia_advises() {
    for (capability, mebibytes) in [("80", 4), ("90", 32)] {
        with_cublas().set("SIM_CAPABILITY", capability).run(|| {
            let device = Device::cuda(0)?;
            let free = || Ok::<_, Error>(Device::list()?[0].free_bytes.unwrap());
            let before = free()?;
            (0..3).try_for_each(|_| multiply(&device).map(drop))?;
            assert_eq!(before - free()?, mebibytes << 20);
            Ok(())
        });
    }
    does_without(with_cublas().set("SIM_MEMORY", "4000000"), &["no room"]);
}

#[test]
fn a_step_needs_about_as_much_workspace_as_on_the_cpu() {
    let required = |device: &Device| {
        let init = &mut Init::new(0, device);
        let mut model = Sequential::new();
        for (inputs, outputs) in [(784, 256), (256, 128)] {
            model = model.then(Linear::new(inputs, outputs, init)?).then(Relu);
        }
        let model = model.then(Linear::new(128, 10, init)?);
        let x = Array::<f32>::ones([64, 784])?.to_device(device)?;
        let labels = Array::<u32>::zeros([64])?.to_device(device)?;
        let workspace = Workspace::new(&Config::learning().on(device))?;
        let mut grads = Grads::new(&model)?;
        workspace.scoped(|scope| {
            let logits = model.forward(&Tape::train(scope).input(&x))?;
            logits.cross_entropy(&labels)?.backward(&mut grads)
        })?;
        Ok::<_, Error>(workspace.stats().required_bytes)
    };
    with_cublas().run(|| {
        let (cpu, gpu) = (required(&Device::cpu())?, required(&Device::cuda(0)?)?);
        assert!(count("gemms") > 0);
        assert!(gpu * 4 <= cpu * 5, "{gpu} bytes, and {cpu} on the CPU");
        Ok(())
    });
}

#[test]
fn tf32_rounds_only_f32_products_on_the_gpu_that_asked_for_it() {
    const FINE: f64 = 1.0 + 1.0 / 4096.0;
    fn is_exact<T: Float>(device: &Device) -> Result<bool> {
        let fine = Array::full([8, 1], FINE)?.cast::<T>()?.to_device(device)?;
        let product = fine.matmul(&Array::<T>::ones([1, 8])?.to_device(device)?)?;
        Ok(product.cast::<f64>()?.to_vec()? == [FINE; 64])
    }
    with_cublas().run(|| {
        let (device, other) = (&Device::cuda(0)?, &Device::cuda(1)?);
        assert!(is_exact::<f32>(device)?);
        device.set_tf32(true);
        assert!(!is_exact::<f32>(device)? && is_exact::<f64>(device)? && is_exact::<f32>(other)?);
        device.set_tf32(false);
        assert!(is_exact::<f32>(device)?);
        Ok(())
    });
}
