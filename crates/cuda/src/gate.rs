//! The one way to the driver, which opens on the first request for a GPU.
#![allow(unsafe_code)]

use std::{env, process, sync::OnceLock};

use ndspace_arena::{Error, ErrorKind, Result};

use crate::{
    Gpu,
    driver::{Code, Driver, Missing, OUT_OF_MEMORY},
};

const VARIABLE: &str = "CUDA_VISIBLE_DEVICES";
/// The committed PTX is version 8.0, which came with CUDA 12.0.
const OLDEST_DRIVER: i32 = 12_000;
const UPDATE: &str = "install an NVIDIA driver for CUDA 12.0 or later";

static GATE: OnceLock<Result<Loaded, String>> = OnceLock::new();

/// An initialised driver with at least one device.
pub(crate) struct Loaded {
    pub(crate) driver: Driver,
    pub(crate) version: i32,
    /// A place for each visible device, filled when it is chosen.
    pub(crate) gpus: Box<[OnceLock<Gpu>]>,
    process: u32,
}

/// The driver, or the cause for which there is none.
pub(crate) fn open() -> Result<&'static Loaded, String> {
    // Not remembered: the driver has not seen the variable yet, so it may still change.
    if GATE.get().is_none()
        && let Some(visible) = visible_devices()
        && (visible.trim().is_empty() || visible.trim().starts_with('-'))
    {
        return Err(format!(
            "{VARIABLE}={visible:?} hides every GPU; unset it to use one"
        ));
    }
    let loaded = GATE.get_or_init(load).as_ref()?;
    loaded.check_process()?;
    Ok(loaded)
}

/// The driver, if an earlier request has loaded it.
#[inline]
pub(crate) fn loaded() -> Option<&'static Loaded> {
    GATE.get()?.as_ref().ok()
}

fn visible_devices() -> Option<String> {
    Some(env::var_os(VARIABLE)?.to_string_lossy().into_owned())
}

/// Names the variable, if it could be why a device is missing.
pub(crate) fn visibility_hint() -> String {
    visible_devices().map_or_else(String::new, |visible| {
        format!(" under {VARIABLE}={visible:?}")
    })
}

fn load() -> Result<Loaded, String> {
    let driver = Driver::load().map_err(|missing| match missing {
        Missing::Library(_) => format!("no driver was found (libcuda or nvcuda); {UPDATE}"),
        Missing::Symbol(name) => format!("the driver is too old: it lacks {name}; {UPDATE}"),
    })?;
    let check = |code| match code {
        0 => Ok(()),
        _ => Err(explain(&driver, code)),
    };
    let (mut version, mut count) = (0, 0);
    // SAFETY: the pointers are to live integers.
    unsafe {
        check((driver.cuInit)(0))?;
        check((driver.cuDriverGetVersion)(&mut version))?;
        check((driver.cuDeviceGetCount)(&mut count))?;
    }
    if version < OLDEST_DRIVER {
        let (major, minor) = (version / 1000, version % 1000 / 10);
        return Err(format!(
            "the driver is too old: it supports CUDA {major}.{minor}; {UPDATE}"
        ));
    }
    if count <= 0 {
        return Err(no_device());
    }
    tracing::debug!(version, count, "loaded the CUDA driver");
    Ok(Loaded {
        driver,
        version,
        gpus: (0..count).map(|_| OnceLock::new()).collect(),
        process: process::id(),
    })
}

fn no_device() -> String {
    format!(
        "the driver finds no GPU{}; check `nvidia-smi`",
        visibility_hint()
    )
}

fn explain(driver: &Driver, code: Code) -> String {
    let cause = match code {
        34 => {
            "the libcuda that was found is the toolkit's stub library; take its `stubs` directory off the library path"
        }
        100 => return no_device(),
        222 => {
            return format!(
                "the driver is too old ({}); {UPDATE}",
                driver.describe(code)
            );
        }
        OUT_OF_MEMORY => "out of memory; drop arrays or use a smaller workspace",
        3 => "the driver cannot start, as happens in a process forked after it was used",
        46 => "the GPU is busy or reserved by another process",
        803 | 804 => {
            "libcuda does not match the kernel's driver; reboot after an update, or reinstall it"
        }
        218 => "the driver cannot compile our kernels; update it",
        221 => {
            "the driver's compiler, libnvidia-ptxjitcompiler, is missing; reinstall the driver, or pass that library into the container"
        }
        223 => "compiling kernels is turned off; unset CUDA_DISABLE_PTX_JIT",
        802 => "the system is not ready; on a machine with NVSwitch, start nvidia-fabricmanager",
        701 => {
            "the kernel needs more registers than this GPU has, and did not start; other ops still work"
        }
        700 | 702 | 710 | 714..=719 => {
            "a kernel failed, and the process must restart to use this GPU again"
        }
        _ => "the driver reported a failure",
    };
    format!("{cause} ({})", driver.describe(code))
}

impl Loaded {
    /// A forked child inherits handles that mean nothing in it.
    pub(crate) fn check_process(&self) -> Result<(), String> {
        if process::id() == self.process {
            return Ok(());
        }
        Err(format!(
            "this process was forked after process {} had started CUDA; fork first, or start the child with exec",
            self.process
        ))
    }

    /// Turns the code of a call on a device into a result.
    #[inline]
    pub(crate) fn check(&self, ordinal: u32, call: &str, code: Code) -> Result<()> {
        let kind = match code {
            0 => return Ok(()),
            OUT_OF_MEMORY => ErrorKind::OutOfMemory,
            _ => ErrorKind::Device,
        };
        let cause = explain(&self.driver, code);
        Err(Error::new(kind, format!("cuda:{ordinal}: {call}: {cause}")))
    }
}

pub(crate) fn unavailable(ordinal: u32, cause: String) -> Error {
    Error::new(
        ErrorKind::Device,
        format!("cuda:{ordinal} is not available: {cause}"),
    )
}
