//! Rotating the elements along an axis.

use ndspace_arena::Result;

use super::{CpuKernel, Output, PlainView, ScratchView};

/// Moves the last `shift` elements of each row of `width` to its front. `x` is not empty.
pub(crate) struct RollCall<'a> {
    pub(crate) x: PlainView<'a>,
    pub(crate) width: usize,
    pub(crate) shift: usize,
    pub(crate) out: Output<'a>,
}

impl CpuKernel for RollCall<'_> {
    fn run(self, _: ScratchView<'_>) -> Result<()> {
        let (x, shift, mut out) = (self.x.elements(), self.shift, self.out.buffer);
        for start in (0..x.len()).step_by(self.width) {
            let end = start + self.width;
            out.part(start..start + shift)
                .copy_from(x.part(end - shift..end));
            out.part(start + shift..end)
                .copy_from(x.part(start..end - shift));
        }
        Ok(())
    }
}

#[cfg(feature = "cuda")]
mod cuda {
    use super::*;
    use crate::backend::cuda::{Cuda, CudaKernel, LaunchGrid, moved_as};

    impl CudaKernel for RollCall<'_> {
        fn queue(self, cuda: Cuda, _: ScratchView<'_>) -> Result<()> {
            let Self {
                x,
                width,
                shift,
                out,
            } = self;
            let parameters = parameters![x.len(), width, shift, x, out];
            let grid = LaunchGrid::each(x.len());
            cuda.launch("roll", moved_as(x.dtype()), grid, parameters)
        }
    }
}
