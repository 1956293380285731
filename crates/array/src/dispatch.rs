//! The one way from an op to a kernel.

use ndspace_arena::Result;

use crate::{
    backend::{CpuKernel, KernelCall, ScratchSize, ScratchView},
    context::OpContext,
    geometry::Shape,
    storage::{Fresh, unreadable},
};

impl<'s> OpContext<'s> {
    /// Carries out `call` on this op's device, with scratch from its home.
    ///
    /// All memory is taken before the kernel starts, while no lock is held, and the call's views
    /// borrow their arrays. So an allocation may drop any other array.
    #[inline(always)]
    pub(crate) fn run(&self, call: impl KernelCall) -> Result<()> {
        if !self.device.is_cpu() {
            return self.clone().run_on_gpu(call);
        }
        self.with_scratch(
            CpuKernel::scratch(&call),
            #[inline(always)]
            |scratch| call.run(scratch),
        )
    }

    /// It is not inlined, so that the CPU's way through an op stays short.
    #[inline(never)]
    #[cfg_attr(not(feature = "cuda"), expect(unused_variables))]
    fn run_on_gpu(self, call: impl KernelCall) -> Result<()> {
        #[cfg(feature = "cuda")]
        if let Some(cuda) = self.device.gpu().map(crate::backend::cuda::Cuda) {
            let size = crate::backend::CudaKernel::scratch(&call, cuda)?;
            return self.with_scratch(size, |scratch| call.queue(cuda, scratch));
        }
        Err(unreadable(self.device.heap()))
    }

    #[inline(always)]
    fn with_scratch(
        &self,
        size: ScratchSize,
        kernel: impl FnOnce(ScratchView<'_>) -> Result<()>,
    ) -> Result<()> {
        if size.len == 0 {
            return kernel(ScratchView(None));
        }
        (self.allocate_scratch(size)?).lend(size.dtype, |room| kernel(ScratchView(Some(room))))
    }

    fn allocate_scratch(&self, ScratchSize { dtype, len }: ScratchSize) -> Result<Fresh<'s>> {
        self.allocate(&Shape::new(self.op, &[len])?, dtype)
    }
}
