//! Copies of adjacent elements between a device and the host. For the CPU they are plain copies.

use ndspace_arena::Result;

use super::{CpuKernel, ScratchView};
use crate::storage::{Elements, ElementsMut};

/// From the device to the host. It waits for the device's queued work.
pub(crate) struct DownloadCall<'a> {
    pub(crate) from: Elements<'a>,
    pub(crate) to: ElementsMut<'a>,
}

impl CpuKernel for DownloadCall<'_> {
    #[inline(always)]
    fn run(self, _: ScratchView<'_>) -> Result<()> {
        self.to.copy_from(self.from);
        Ok(())
    }
}

/// From the host to the device.
pub(crate) struct UploadCall<'a> {
    pub(crate) from: Elements<'a>,
    pub(crate) to: ElementsMut<'a>,
    /// Copies beside the work of other threads, and waits for that copy alone. Only for a new
    /// buffer of a ring, whose last use the GPU knows.
    #[cfg_attr(not(feature = "cuda"), expect(dead_code))]
    pub(crate) on_second_stream: bool,
}

impl CpuKernel for UploadCall<'_> {
    #[inline(always)]
    fn run(self, _: ScratchView<'_>) -> Result<()> {
        self.to.copy_from(self.from);
        Ok(())
    }
}

#[cfg(feature = "cuda")]
mod cuda {
    use super::*;
    use crate::backend::cuda::{Cuda, CudaKernel, address};

    impl CudaKernel for DownloadCall<'_> {
        fn queue(self, cuda: Cuda, _: ScratchView<'_>) -> Result<()> {
            let Self { from, to } = self;
            assert!((from.len(), from.dtype()) == (to.len(), to.dtype()));
            cuda.read(address(from), to)
        }
    }

    impl CudaKernel for UploadCall<'_> {
        fn queue(self, cuda: Cuda, _: ScratchView<'_>) -> Result<()> {
            cuda.write(self.from, self.to, self.on_second_stream)
        }
    }
}
