//! The functions of the driver and of cuBLAS that we call. Only this module names cudarc.
//!
//! cudarc's own wrappers panic on a missing symbol, and return a closed enum, for which a newer
//! driver's code would be undefined behaviour. So each library's symbols are resolved at once, with
//! plain integer codes, and the compiler checks every signature against cudarc's.
//!
//! We open the libraries ourselves, since cudarc has no loader once another crate links it to them.
#![allow(unsafe_code, non_snake_case)]

use std::{
    error::Error,
    ffi::{CStr, c_char, c_int, c_uint, c_void},
    path::Path,
    sync::OnceLock,
};

use cudarc::{cublas::sys as blas, driver::sys as cu};
use libloading::Library;

pub(crate) use blas::{
    cublasHandle_t as BlasHandle, cublasMath_t as MathMode, cublasOperation_t as Transpose,
    libraryPropertyType as Property,
};
pub(crate) use cu::{
    CUcontext as Context, CUdevice_attribute as Attribute, CUevent as Event,
    CUfunction as Function, CUjit_option as JitOption, CUmodule as Module, CUstream as Stream,
};

/// What a call returns. Zero is success.
pub(crate) type Code = c_uint;

pub(crate) const OUT_OF_MEMORY: Code = 2;
pub(crate) const NOT_READY: Code = 600;

/// Why a library cannot be used.
#[derive(Clone)]
pub(crate) enum Missing {
    /// With the loader's complaint.
    Library(String),
    Symbol(&'static str),
}

/// Loads one of NVIDIA's libraries for good.
pub(crate) fn open(path: &Path) -> Result<&'static Library, Missing> {
    // SAFETY: a library of such a name, or one that the user named, is trusted to be NVIDIA's.
    match unsafe { Library::new(path.as_os_str()) } {
        Ok(library) => Ok(Box::leak(Box::new(library))),
        Err(error) => Err(Missing::Library(
            error.source().unwrap_or(&error).to_string(),
        )),
    }
}

macro_rules! library {
    ($table:ident from $sys:ident, $status:ty; $($name:ident($($parameter:ty),*);)*) => {
        pub(crate) struct $table {
            $(pub(crate) $name: unsafe extern "C" fn($($parameter),*) -> Code,)*
        }

        $(const _: unsafe fn($($parameter),*) -> $status = $sys::$name;)*

        impl $table {
            pub(crate) fn of(library: &'static Library) -> Result<Self, Missing> {
                // SAFETY: each symbol has the type that is checked above.
                unsafe {
                    Ok(Self {$(
                        $name: *library
                            .get(stringify!($name))
                            .map_err(|_| Missing::Symbol(stringify!($name)))?,
                    )*})
                }
            }
        }
    };
}

library! { Driver from cu, cu::CUresult;
    cuInit(c_uint);
    cuDriverGetVersion(*mut c_int);
    cuDeviceGetCount(*mut c_int);
    cuDeviceGet(*mut c_int, c_int);
    cuDeviceGetName(*mut c_char, c_int, c_int);
    cuDeviceGetPCIBusId(*mut c_char, c_int, c_int);
    cuDeviceGetAttribute(*mut c_int, Attribute, c_int);
    cuDeviceTotalMem_v2(*mut usize, c_int);
    cuDevicePrimaryCtxRetain(*mut Context, c_int);
    cuDevicePrimaryCtxRelease_v2(c_int);
    cuCtxPushCurrent_v2(Context);
    cuCtxPopCurrent_v2(*mut Context);
    cuMemGetInfo_v2(*mut usize, *mut usize);
    cuMemAlloc_v2(*mut u64, usize);
    cuMemFree_v2(u64);
    cuMemHostAlloc(*mut *mut c_void, usize, c_uint);
    cuMemFreeHost(*mut c_void);
    cuMemcpyHtoDAsync_v2(u64, *const c_void, usize, Stream);
    cuMemcpyDtoHAsync_v2(*mut c_void, u64, usize, Stream);
    cuMemsetD8Async(u64, u8, usize, Stream);
    cuStreamCreate(*mut Stream, c_uint);
    cuStreamSynchronize(Stream);
    cuStreamWaitEvent(Stream, Event, c_uint);
    cuEventCreate(*mut Event, c_uint);
    cuEventRecord(Event, Stream);
    cuEventQuery(Event);
    cuEventSynchronize(Event);
    cuModuleLoadDataEx(*mut Module, *const c_void, c_uint, *mut JitOption, *mut *mut c_void);
    cuModuleGetFunction(*mut Function, Module, *const c_char);
    cuLaunchKernel(
        Function, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, Stream,
        *mut *mut c_void, *mut *mut c_void
    );
}

library! { Cublas from blas, blas::cublasStatus_t;
    cublasGetProperty(Property, *mut c_int);
    cublasCreate_v2(*mut BlasHandle);
    cublasDestroy_v2(BlasHandle);
    cublasSetMathMode(BlasHandle, MathMode);
    cublasSetStream_v2(BlasHandle, blas::cudaStream_t);
    cublasSetWorkspace_v2(BlasHandle, *mut c_void, usize);
    cublasSgemmStridedBatched(
        BlasHandle, Transpose, Transpose, c_int, c_int, c_int, *const f32, *const f32, c_int, i64,
        *const f32, c_int, i64, *const f32, *mut f32, c_int, i64, c_int
    );
    cublasDgemmStridedBatched(
        BlasHandle, Transpose, Transpose, c_int, c_int, c_int, *const f64, *const f64, c_int, i64,
        *const f64, c_int, i64, *const f64, *mut f64, c_int, i64, c_int
    );
}

/// The driver's library, which is looked for once.
fn driver_library() -> Result<&'static Library, Missing> {
    static LIBRARY: OnceLock<Result<&Library, Missing>> = OnceLock::new();
    let find = || match cfg!(windows) {
        true => open("nvcuda.dll".as_ref()),
        false => open("libcuda.so".as_ref()).or_else(|_| open("libcuda.so.1".as_ref())),
    };
    LIBRARY.get_or_init(find).clone()
}

impl Driver {
    pub(crate) fn load() -> Result<Self, Missing> {
        Self::of(driver_library()?)
    }

    /// The code with the driver's name for it, if it has one.
    pub(crate) fn describe(&self, code: Code) -> String {
        type GetName = unsafe extern "C" fn(Code, *mut *const c_char) -> Code;
        let mut name = std::ptr::null();
        // SAFETY: the function takes any code, and on success points to a static string.
        unsafe {
            match driver_library().map(|library| library.get::<GetName>("cuGetErrorName")) {
                Ok(Ok(get)) if get(code, &mut name) == 0 && !name.is_null() => {
                    format!("{} ({code})", CStr::from_ptr(name).to_string_lossy())
                }
                _ => format!("CUDA error {code}"),
            }
        }
    }
}
