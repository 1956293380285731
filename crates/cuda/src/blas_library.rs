//! Starting the first cuBLAS that works on a GPU.
#![allow(unsafe_code)]

use std::{
    path::{Path, PathBuf},
    ptr,
    sync::{Mutex, MutexGuard, atomic::Ordering},
};

use ndspace_arena::{Error, ErrorKind, Result};

use crate::{
    blas_paths::{self, VARIABLE},
    driver::{self, BlasHandle, Code, Cublas, MathMode, Missing, Property},
    gpu::{Gpu, lock},
};

const ALLOCATION_FAILED: Code = 3;

/// A cuBLAS that has started on one GPU.
pub(crate) struct Blas {
    pub(crate) library: Cublas,
    path: PathBuf,
    handle: Mutex<BlasHandle>,
}

impl Blas {
    /// The context must be current. A library that fails does not hide the next one.
    fn find(gpu: &Gpu) -> Result<Self, String> {
        let mut failures = Vec::new();
        for path in blas_paths::candidates()? {
            let failure = match load(&path).map(|library| Self::start(gpu, library, &path)) {
                Ok(Ok(blas)) => return Ok(blas),
                Ok(Err(why)) => why,
                Err(Missing::Symbol(name)) => format!("it lacks {name}"),
                Err(Missing::Library(why)) if is_absent(&path, &why) => continue,
                Err(Missing::Library(why)) => format!("it cannot be loaded ({why})"),
            };
            failures.push(format!("{}: {failure}", path.display()));
        }
        if failures.is_empty() {
            failures.push("it is neither on the library path nor in a Python environment".into());
        }
        Err(format!(
            "{}; install a cuBLAS for CUDA {}, or set {VARIABLE} to its path",
            failures.join("; "),
            newest_version(gpu)
        ))
    }

    fn start(gpu: &Gpu, library: Cublas, path: &Path) -> Result<Self, String> {
        let check = |status| match status {
            0 => Ok(()),
            _ => Err(format!("it failed to start, with {}", describe(status))),
        };
        let (mut version, mut handle) = (0, ptr::null_mut());
        // SAFETY: the pointer is to a live integer.
        check(unsafe { (library.cublasGetProperty)(Property::MAJOR_VERSION, &mut version) })?;
        if version > newest_version(gpu) {
            return Err(format!(
                "version {version} is too new for this driver or GPU"
            ));
        }
        // SAFETY: the context is current, and the pointer is to a live handle.
        check(unsafe { (library.cublasCreate_v2)(&mut handle) })?;
        // SAFETY: neither the stream nor the scratch is ever freed, and the handle is not used
        // after it is destroyed.
        unsafe {
            // Setting the stream forgets the scratch, so it comes first.
            let furnished = check((library.cublasSetStream_v2)(handle, gpu.stream.cast()));
            let furnished = furnished.and_then(|()| {
                // What NVIDIA advises. Products on one stream never overlap, so they share it.
                let bytes = if gpu.capability.0 >= 9 { 32 } else { 4 } << 20;
                let scratch = (gpu.card().allocate(bytes))
                    .map_err(|_| format!("the GPU has no room for its {bytes} bytes of scratch"))?;
                check((library.cublasSetWorkspace_v2)(
                    handle,
                    scratch.pointer(),
                    bytes,
                ))
            });
            furnished.inspect_err(|_| _ = (library.cublasDestroy_v2)(handle))?;
        }
        Ok(Self {
            library,
            path: path.into(),
            handle: Mutex::new(handle),
        })
    }

    /// The handle, with the precision that the user chose.
    pub(crate) fn handle(&self, gpu: &Gpu) -> Result<MutexGuard<'_, BlasHandle>> {
        let handle = lock(&self.handle);
        let mode = match gpu.tf32.load(Ordering::Relaxed) {
            true => MathMode::CUBLAS_TF32_TENSOR_OP_MATH,
            false => MathMode::CUBLAS_DEFAULT_MATH,
        };
        // SAFETY: the handle is live, and the lock makes it ours.
        gpu.check_blas(unsafe { (self.library.cublasSetMathMode)(*handle, mode) })?;
        Ok(handle)
    }
}

fn load(path: &Path) -> Result<Cublas, Missing> {
    // Otherwise the loader may pair it with another version's from the library path, or find none.
    if let Some(companion) = blas_paths::companion(path) {
        _ = driver::open(&companion);
    }
    Cublas::of(driver::open(path)?)
}

/// Whether the loader's complaint says only that it has no file of that name.
fn is_absent(path: &Path, complaint: &str) -> bool {
    let name = format!("{}:", path.display());
    blas_paths::is_bare(path) && (cfg!(windows) || complaint.starts_with(&name))
}

/// The newest major version that can run here. CUDA 13 dropped the GPUs before Turing.
fn newest_version(gpu: &Gpu) -> i32 {
    match gpu.capability < (7, 5) {
        true => 12,
        false => gpu.loaded.version / 1000,
    }
}

fn describe(status: Code) -> String {
    let name = match status {
        1 => "NOT_INITIALIZED",
        ALLOCATION_FAILED => "ALLOC_FAILED",
        7 => "INVALID_VALUE",
        8 => "ARCH_MISMATCH",
        13 => "EXECUTION_FAILED",
        14 => "INTERNAL_ERROR",
        15 => "NOT_SUPPORTED",
        _ => return format!("status {status}"),
    };
    format!("CUBLAS_STATUS_{name} ({status})")
}

impl Gpu {
    /// cuBLAS, or why there is none. The first call decides for good, so that a run's products
    /// all round alike.
    pub(crate) fn blas(&self) -> Result<Result<&Blas, &String>> {
        if let Some(decided) = self.blas.get() {
            return Ok(decided.as_ref());
        }
        let (current, mut is_first) = (self.bind()?, false);
        let decided = self.blas.get_or_init(|| {
            is_first = true;
            Blas::find(self)
        });
        drop(current);
        if is_first
            && !blas_paths::is_turned_off()
            && let Err(reason) = decided
        {
            tracing::warn!(device = %self, reason, "matmul does not use cuBLAS");
        }
        Ok(decided.as_ref())
    }

    /// The cuBLAS that computes products, or why there is none. The first call loads it.
    pub fn cublas(&self) -> Result<&Path> {
        let blas = self.blas()?.map_err(|reason| {
            let message = format!("{self} does not use cuBLAS: {reason}");
            Error::new(ErrorKind::Device, message)
        })?;
        Ok(&blas.path)
    }

    /// Lets cuBLAS round the factors of later `f32` products to TF32.
    pub fn set_tf32(&self, allowed: bool) {
        self.tf32.store(allowed, Ordering::Relaxed);
    }

    pub(crate) fn check_blas(&self, status: Code) -> Result<()> {
        let kind = match status {
            0 => return Ok(()),
            ALLOCATION_FAILED => ErrorKind::OutOfMemory,
            _ => ErrorKind::Device,
        };
        let message = format!(
            "{self}: cuBLAS failed with {}; set {VARIABLE}=0 to do without it",
            describe(status)
        );
        Err(Error::new(kind, message))
    }
}
