//! Hands launches and copies to the driver.
//!
//! The driver cannot check what a kernel does with an address. So every `unsafe` block here rests
//! on the `CudaKernel`s in `backend`, which alone can reach it, and on these facts:
//!
//! - Their parameters follow the kernel's in `crates/cuda/kernels`. The sizes are checked.
//! - The op has checked shapes and devices, and a layout stays inside its buffer.
//! - A kernel fills each new output that it is given.
//! - A buffer may be dropped while a kernel is queued on it, since its next use, or its release,
//!   comes later in the same stream.
#![allow(unsafe_code)]

use std::{mem::MaybeUninit, slice};

use ndspace_arena::{Error, Result};
use ndspace_cuda::{BatchedTensor, Gemm, Gpu, KernelArgument, MOST_ARGUMENTS};
use ndspace_ops::DType;

use super::{Address, Cuda, LaunchGrid, Parameter};
use crate::storage::{Elements, ElementsMut, unreadable};

impl Cuda {
    /// Queues the kernel `name`, as compiled for `dtype`.
    pub(in crate::backend) fn launch(
        self,
        name: &'static str,
        dtype: DType,
        grid: LaunchGrid,
        parameters: &[Parameter<'_>],
    ) -> Result<()> {
        let mut arguments = [KernelArgument::of(&()); MOST_ARGUMENTS];
        let arguments = &mut arguments[..parameters.len()];
        for (argument, parameter) in arguments.iter_mut().zip(parameters) {
            *argument = match parameter {
                Parameter::Word { word, size } => KernelArgument::of(&word.0[..*size]),
                Parameter::Borrowed(argument) => *argument,
            };
        }
        // SAFETY: see the module.
        unsafe { self.0.launch(name, dtype, grid, arguments) }
    }

    /// As [`launch`](Self::launch), for a kernel whose calls in a row can share a launch.
    pub(super) fn launch_batched(
        self,
        name: &'static str,
        dtype: DType,
        tensor: BatchedTensor,
    ) -> Result<()> {
        // SAFETY: see the module.
        unsafe { self.0.launch_batched(name, dtype, tensor) }
    }

    /// Queues products on cuBLAS, which overwrite `out` or are added to it.
    pub(in crate::backend) fn gemm(
        self,
        dtype: DType,
        gemm: Gemm,
        out: Address,
        accumulate: bool,
    ) -> Result<()> {
        // SAFETY: see the module.
        unsafe { self.0.gemm(dtype, gemm, out, accumulate) }
    }

    /// Fills `to`, on the host, with the elements that lie at `from` once the queued work is done.
    pub(in crate::backend) fn read(self, from: Address, to: ElementsMut<'_>) -> Result<()> {
        assert!(to.is_on_host());
        let bytes = to.len() * to.dtype().size();
        // SAFETY: see the module. A read stores nothing but those elements, and all of them or fails.
        unsafe {
            let to = slice::from_raw_parts_mut(to.into_start().cast::<MaybeUninit<u8>>(), bytes);
            self.0.read(from, to)
        }
    }

    /// Copies `from`, on the host, to this GPU: in the queue's order, or on the second stream.
    pub(in crate::backend) fn write(
        self,
        from: Elements<'_>,
        to: ElementsMut<'_>,
        on_second_stream: bool,
    ) -> Result<()> {
        assert!((from.len(), from.dtype()) == (to.len(), to.dtype()));
        let copy = if on_second_stream {
            Gpu::upload
        } else {
            Gpu::write
        };
        // SAFETY: these bytes fill `to`.
        unsafe { copy(self.0, host_bytes(from), target(to)) }
    }

    /// The error of a call that only the CPU can carry out.
    pub(in crate::backend) fn needs_host(self) -> Error {
        unreadable(self.0.memory())
    }
}

/// As [`address`](super::address), for a kernel to write.
pub(in crate::backend) fn target(elements: ElementsMut<'_>) -> Address {
    assert!(!elements.is_on_host(), "the op checks devices");
    match elements.len() {
        0 => Address::NULL,
        // SAFETY: see the module.
        _ => Address::of(unsafe { elements.into_start() }),
    }
}

pub(super) fn host_bytes(elements: Elements<'_>) -> &[u8] {
    assert!(elements.is_on_host());
    // SAFETY: the elements are initialised host memory, and have no padding.
    unsafe { slice::from_raw_parts(elements.start(), elements.bytes()) }
}
