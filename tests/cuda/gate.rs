//! When the driver is reached, and what is said when it cannot be used.
#![allow(unsafe_code)]

use std::{env, ffi::CStr, mem::transmute};

use ndspace::prelude::*;

use crate::support::*;

/// Whether a process made the dynamic loader search for any of NVIDIA's libraries.
fn looks_for_cuda(process: Process, body: impl FnOnce() -> Result<()>) -> Option<bool> {
    let log = process.set("LD_DEBUG", "libs").run(body)?;
    let searches: Vec<_> = log
        .lines()
        .filter(|line| line.contains("find library="))
        .collect();
    assert!(!searches.is_empty(), "the loader does not log its searches");
    Some(searches.iter().any(|line| {
        ["cuda", "cublas", "nvidia"]
            .iter()
            .any(|name| line.contains(name))
    }))
}

fn use_everything(device: &Device) -> Result<()> {
    let mut trainer = Trainer::new(device, 1)?;
    trainer.epoch(0, |loss| loss.item().map(drop))?;
    let pinned = Workspace::named("pinned", &Config::strict(64).on(device.pinned()))?;
    device.synchronize()?;
    println!(
        "{device:?} {} {pinned:?} {}",
        trainer.workspace.stats(),
        device.uses_cublas()
    );
    Ok(())
}

#[test]
fn cpu_mode_never_looks_for_a_library_and_so_takes_no_gpu_memory() {
    let looked = looks_for_cuda(with_cublas(), || use_everything(&Device::parse("CPU")?));
    assert_ne!(looked, Some(true));
}

#[test]
fn no_global_initialiser_reaches_the_driver() {
    assert_ne!(looks_for_cuda(with_cublas(), || Ok(())), Some(true));
}

#[test]
fn the_search_for_a_library_would_be_seen() {
    let looked = looks_for_cuda(with_cublas(), || use_everything(&Device::parse("auto")?));
    assert_ne!(looked, Some(false));
}

#[test]
fn a_variable_that_hides_every_gpu_is_obeyed_without_a_search() {
    for value in ["", "-1"] {
        let looked = looks_for_cuda(with_cublas().set("CUDA_VISIBLE_DEVICES", value), || {
            unavailable(&["CUDA_VISIBLE_DEVICES", "hides"])?;
            fails(Device::list(), ErrorKind::Device, &["hides"]);
            use_everything(&Device::auto())
        });
        assert_ne!(looked, Some(true));
    }
}

#[test]
fn the_variable_may_be_set_after_start_up() {
    for value in ["", "-1"] {
        let looked = looks_for_cuda(with_cublas().set("LATER", value), || {
            use_everything(&Device::cpu())?;
            // SAFETY: the only other thread is the test harness's, which waits.
            unsafe { env::set_var("CUDA_VISIBLE_DEVICES", value) };
            unavailable(&["hides"])
        });
        assert_ne!(looked, Some(true));
    }
}

#[test]
fn hiding_is_not_remembered() {
    simulated().set("CUDA_VISIBLE_DEVICES", "").run(|| {
        assert!(Device::auto().is_cpu());
        // SAFETY: the only other thread is the test harness's, which waits.
        unsafe { env::remove_var("CUDA_VISIBLE_DEVICES") };
        assert_eq!(Device::auto().to_string(), "cuda:0");
        Ok(())
    });
}

#[test]
fn each_cause_is_named() {
    for (variable, value, facts) in [
        ("SIM_DEVICES", "0", &["finds no GPU"][..]),
        ("SIM_VERSION", "11080", &["too old", "11.8", "12.0"]),
        ("SIM_CAPABILITY", "52", &["5.2", "6.0"]),
        ("SIM_INIT", "802", &["not ready", "fabricmanager"]),
        ("SIM_INIT", "803", &["does not match", "803"]),
        ("SIM_INIT", "123456", &["123456"]),
    ] {
        simulated().set(variable, value).run(|| unavailable(facts));
    }
}

#[test]
fn a_library_that_lacks_a_function_is_too_old() {
    let process = Process::with_libraries(&[prepared("NDSPACE_SIMULATOR", "ancient")]);
    process.run(|| unavailable(&["too old", "cuDriverGetVersion"]));
}

#[test]
fn only_the_chosen_gpu_gets_a_context() {
    simulated().run(|| {
        let listed: Vec<_> = Device::list()?.iter().map(ToString::to_string).collect();
        assert_eq!(listed[1], "cuda:1: Simulated GPU 1, 1024 of 1024 MiB free");
        fails(
            Device::parse("cuda:2"),
            ErrorKind::Device,
            &["cuda:2", "no such device", "cuda:1"],
        );
        assert_eq!((listed.len(), count("contexts")), (2, 0));

        let device = Device::parse(" CuDa:1 ")?;
        use_everything(&device)?;
        let _workspace = Workspace::new(&Config::strict(100 << 20).on(&device))?;
        let free: Vec<_> = Device::list()?
            .iter()
            .map(|gpu| gpu.free_bytes.unwrap() >> 20)
            .collect();
        assert_eq!((free, count("contexts")), (vec![1024, 923], 0b10));
        Ok(())
    });
}

#[test]
fn a_forked_process_is_refused() {
    simulated().run(|| {
        let x = Array::full([4], 1.0f32)?.to_device(&Device::cuda(0)?)?;
        let refused =
            |result: Result<()>| result.is_err_and(|error| error.to_string().contains("forked"));
        let mut status = -1;
        // SAFETY: no other thread holds a lock at the fork, and the child ends without unwinding.
        unsafe {
            if libc::fork() == 0 {
                let all = refused(Device::cuda(0).map(drop))
                    && refused(x.sum().map(drop))
                    && refused(x.exp().map(drop));
                drop(x);
                libc::_exit(i32::from(!(all && Device::auto().is_cpu())));
            }
            libc::wait(&mut status);
        }
        assert_eq!((status, x.sum()?), (0, 4.0));
        Ok(())
    });
}

#[test]
fn a_gpu_that_cannot_load_the_kernels_is_not_chosen() {
    for (code, cause) in [
        ("218", "cannot compile"),
        ("221", "ptxjitcompiler"),
        ("222", "too old"),
        ("223", "CUDA_DISABLE_PTX_JIT"),
    ] {
        simulated().set("SIM_JIT", code).run(|| {
            unavailable(&["cuda:0", code, cause, "ptxas fatal: simulated failure"])?;
            assert_eq!((count("contexts"), count("live_blocks")), (0, 0));
            Ok(())
        });
    }
}

#[test]
fn only_a_kernel_that_has_failed_calls_for_a_restart() {
    for (code, is_fatal) in [("700", true), ("701", false), ("719", true)] {
        simulated().set("SIM_LAUNCH", code).run(|| {
            let x = Array::full([4], 2.0f32)?.to_device(&Device::cuda(0)?)?;
            let error = x.square().unwrap_err().to_string();
            assert!(error.contains(code), "{error}");
            assert_eq!(error.contains("restart"), is_fatal, "{error}");
            if !is_fatal {
                // SAFETY: the only other thread is the test harness's, which waits.
                unsafe { env::remove_var("SIM_LAUNCH") };
                assert_eq!(x.square()?.sum()?, 16.0);
            }
            Ok(())
        });
    }
}

#[test]
fn the_thread_keeps_the_context_of_another_library() {
    with_cublas().run(|| {
        // SAFETY: each function is declared as the driver does, and gets a live handle.
        unsafe {
            let driver = libc::dlopen(c"libcuda.so".as_ptr(), libc::RTLD_LAZY);
            let symbol = |name: &CStr| libc::dlsym(driver, name.as_ptr());
            let get: extern "C" fn(&mut usize) -> u32 = transmute(symbol(c"cuCtxGetCurrent"));
            let push: extern "C" fn(usize) -> u32 = transmute(symbol(c"cuCtxPushCurrent_v2"));
            let retain: extern "C" fn(&mut usize, i32) -> u32 =
                transmute(symbol(c"cuDevicePrimaryCtxRetain"));

            let (mut theirs, mut current) = (0, 1);
            use_everything(&Device::cuda(0)?)?;
            assert_eq!((get(&mut current), current), (0, 0));
            assert_eq!((retain(&mut theirs, 1), push(theirs)), (0, 0));
            use_everything(&Device::cuda(0)?)?;
            Device::list()?;
            assert_eq!((get(&mut current), current), (0, theirs));
        }
        Ok(())
    });
}
