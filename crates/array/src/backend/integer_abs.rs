//! The absolute value of signed integers.

use ndspace_arena::Result;

use super::{
    CpuKernel, Input, Output, PlainView, ScratchView,
    strided::{Repeats, RunInputs, for_each_run_unordered},
};
use crate::storage::ElementsMut;

/// `x` has any layout, and is on the CPU. A GPU composes the op.
pub(crate) struct IntegerAbsCall<'a> {
    pub(crate) x: PlainView<'a>,
    pub(crate) out: Output<'a>,
}

impl CpuKernel for IntegerAbsCall<'_> {
    fn run(self, _: ScratchView<'_>) -> Result<()> {
        let kernel = &mut |inputs: &RunInputs<'_>, out: ElementsMut<'_>| {
            with_one_of!([I32 i32, I64 i64], out.dtype(), T => {
                let x = inputs.values::<T>(0, out.len());
                out.write_each(|i| x[i].wrapping_abs());
            });
        };
        for_each_run_unordered(&[Input::View(self.x)], Repeats::Expanded, self.out, kernel);
        Ok(())
    }
}

#[cfg(feature = "cuda")]
impl super::CudaKernel for IntegerAbsCall<'_> {
    fn queue(self, cuda: super::cuda::Cuda, _: ScratchView<'_>) -> Result<()> {
        Err(cuda.needs_host())
    }
}
