//! The functions of the driver and of cuBLAS that we call. Only this module names cudarc.
//!
//! cudarc's own wrappers panic on a missing symbol, and return a closed enum, for which a newer
//! driver's code would be undefined behaviour. So each library's symbols are resolved at once, with
//! plain integer codes, and the compiler checks every signature against cudarc's.
#![allow(unsafe_code, non_snake_case)]

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};

use cudarc::{cublas::sys as blas, driver::sys as cu};

pub(crate) use blas::{cublasHandle_t as BlasHandle, cublasOperation_t as Transpose};
pub(crate) use cu::{
    CUcontext as Context, CUdevice_attribute as Attribute, CUevent as Event,
    CUfunction as Function, CUmodule as Module, CUstream as Stream,
};

/// What a call returns. Zero is success.
pub(crate) type Code = c_uint;

pub(crate) const OUT_OF_MEMORY: Code = 2;
pub(crate) const NOT_READY: Code = 600;

/// Why a library cannot be used.
pub(crate) enum Missing {
    Library,
    Symbol(&'static str),
}

macro_rules! library {
    ($table:ident from $sys:ident, $status:ty; $($name:ident($($parameter:ty),*);)*) => {
        pub(crate) struct $table {
            $(pub(crate) $name: unsafe extern "C" fn($($parameter),*) -> Code,)*
        }

        $(const _: unsafe fn($($parameter),*) -> $status = $sys::$name;)*

        impl $table {
            pub(crate) fn load() -> Result<Self, Missing> {
                // SAFETY: a library of this name is trusted to be NVIDIA's. It is never unloaded,
                // and each symbol has the type that is checked above.
                unsafe {
                    if !$sys::is_culib_present() {
                        return Err(Missing::Library);
                    }
                    let library = $sys::culib();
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
    cuCtxSetCurrent(Context);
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
    cuModuleLoadData(*mut Module, *const c_void);
    cuModuleGetFunction(*mut Function, Module, *const c_char);
    cuLaunchKernel(
        Function, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, Stream,
        *mut *mut c_void, *mut *mut c_void
    );
}

library! { Cublas from blas, blas::cublasStatus_t;
    cublasCreate_v2(*mut BlasHandle);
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

impl Driver {
    /// The code with the driver's name for it, if it has one.
    pub(crate) fn describe(&self, code: Code) -> String {
        type GetName = unsafe extern "C" fn(Code, *mut *const c_char) -> Code;
        let mut name = std::ptr::null();
        // SAFETY: `self` shows that the library is loaded. The function takes any code, and on
        // success points to a static string.
        unsafe {
            match cu::culib().get::<GetName>("cuGetErrorName") {
                Ok(get) if get(code, &mut name) == 0 && !name.is_null() => {
                    format!("{} ({code})", CStr::from_ptr(name).to_string_lossy())
                }
                _ => format!("CUDA error {code}"),
            }
        }
    }
}
