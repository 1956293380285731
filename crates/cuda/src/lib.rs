//! The CUDA side of [ndspace](https://docs.rs/ndspace): the driver gate, device and pinned memory,
//! and kernels. Depend on `ndspace`, whose `Device` is the interface for users.
//!
//! Nothing here looks for a library until [`Gpu::open`] or [`list`] is called. Building needs no
//! toolkit, since the kernels are committed as PTX.
//!
//! # Order
//!
//! 1. All work on a GPU goes to its one compute stream. So bytes that the host has released can
//!    be handed out again at once: their next use is queued behind their last.
//! 2. Only uploads use a second stream. An event holds one behind the last use of the bytes that it
//!    overwrites, and the call returns when another event says that the copy is over. That use is
//!    known for a ring's bytes, and is otherwise taken to be the end of the compute stream.
//! 3. No call returns while the device may still use the caller's host memory, pinned or not.
//! 4. A block goes back to the driver only after the compute stream has drained.
//! 5. [`Gpu::launch_batched`] may hold a launch back, until the next use of the GPU at the latest.
//!
//! # Adding a kernel
//!
//! An element-wise op needs none: add its formula to `ndspace-ops` and do step 2.
//!
//! 1. Write `kernels/NAME.cu`, with `kernels/softmax.cu` as a pattern. It is compiled once for
//!    each type on its `// Types:` line, as `T`, with `kernels/common.cuh` already included.
//!    `packs.cuh` helps with work element by element, and `lanes.cuh` with work along an axis.
//! 2. Run `.ci/cuda generate`, and commit what it writes to `ptx/` and `kernels/formulas.cuh`.
//! 3. Launch the kernel by its name from a call's `CudaKernel`, in `crates/array/src/backend/`.
//!    The sizes of the arguments are checked against the PTX.
//! 4. Add a case to `examples/gpu_cases/`, which compares the device with the CPU. Both
//!    `.ci/cuda test` and the `gpu_check` example run it. A line in `tests/cuda/launches.rs` checks
//!    that the kernel fills the chip.
//!
//! The simulated driver runs the committed PTX, and stops at a bad access or a race; its rules are
//! in `simulator/README.md`. `.ci/cuda exec COMMAND` runs any command on it. Tests that need it go
//! in `tests/cuda/`.

mod batch;
mod blas;
mod blas_library;
mod blas_paths;
mod driver;
mod fault;
mod formula;
mod gate;
mod gpu;
mod jit;
mod launch;
mod listing;
mod memory;
mod releases;
mod transfer;

pub use batch::{BatchedTensor, TensorBatch};
pub use blas::{Gemm, Stack};
pub use formula::formula_code;
pub use gpu::{Gpu, GpuScratch};
pub use launch::{KernelArgument, LaunchGrid, MOST_ARGUMENTS, THREADS};
pub use listing::{Listing, list};
pub use memory::Address;
