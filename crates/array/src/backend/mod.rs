//! Kernel calls, and how the CPU and a GPU carry them out.
//!
//! A call is a value that holds [`PlainView`]s and settings. Each module here declares one family
//! of calls, with their [`CpuKernel`]. Their `CudaKernel` is beside it if it is short, and otherwise
//! in the module of the same name in `cuda`. An op hands its call to `OpContext::run`, which takes
//! the scratch that the call asks for and starts it on its device.
//!
//! Nothing here knows an array, allocates, or calls an op. Nothing is generic either, so the loops
//! are compiled in this crate, and at its optimisation level.
//!
//! The op has checked shapes, settings and devices. Views are contiguous and outputs new, unless a
//! call takes an [`Input`] or says otherwise. `dims` sees an operand as `[outer, axis, inner]`.
//! A GPU only queues the work, and reports an error in the data at the next read.

#[macro_use]
mod by_type;
#[cfg(feature = "cuda")]
#[macro_use]
pub(crate) mod cuda;
mod lanes;
mod strided;
mod strided_reduce;
mod view;

pub(crate) mod along_axis;
pub(crate) mod attention;
pub(crate) mod bit_mask;
pub(crate) mod concat;
pub(crate) mod conv;
pub(crate) mod cumsum;
pub(crate) mod elementwise;
pub(crate) mod fuse;
pub(crate) mod gather;
pub(crate) mod integer_abs;
pub(crate) mod logic;
pub(crate) mod matmul;
pub(crate) mod multinomial;
pub(crate) mod norm;
pub(crate) mod optim;
pub(crate) mod pool;
pub(crate) mod reduce;
pub(crate) mod roll;
pub(crate) mod rotary;
pub(crate) mod softmax;
pub(crate) mod sort;
pub(crate) mod tiled_loss;
pub(crate) mod transfer;

use ndspace_arena::Result;

#[cfg(feature = "cuda")]
pub(crate) use cuda::CudaKernel;
pub(crate) use view::{Input, Output, PlainView, ScratchSize, ScratchView};

/// A call that both devices can take, so that a new one cannot forget either.
pub(crate) trait KernelCall: CpuKernel + CudaKernel {}

impl<C: CpuKernel + CudaKernel> KernelCall for C {}

/// How the CPU carries out a call.
pub(crate) trait CpuKernel {
    /// The working space that `run` needs.
    #[inline(always)]
    fn scratch(&self) -> ScratchSize {
        ScratchSize::NONE
    }

    fn run(self, scratch: ScratchView<'_>) -> Result<()>;
}

/// Without the `cuda` feature, a call needs only its CPU side.
#[cfg(not(feature = "cuda"))]
pub(crate) trait CudaKernel {}

#[cfg(not(feature = "cuda"))]
impl<C> CudaKernel for C {}
