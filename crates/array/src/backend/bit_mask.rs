//! Masks of one bit an element, laid out as `ndspace-ops` says.

use ndspace_arena::Result;
use ndspace_ops as ops;

use super::{CpuKernel, Output, PlainView, ScratchView};

/// The ReLU of `x`, or without one, of what `y` holds. `mask` gets the elements that are at most 0.
pub(crate) struct ReluCall<'a> {
    pub(crate) x: Option<PlainView<'a>>,
    pub(crate) y: Output<'a>,
    pub(crate) mask: Output<'a>,
}

impl CpuKernel for ReluCall<'_> {
    fn run(self, _: ScratchView<'_>) -> Result<()> {
        let Self { x, y, mask } = self;
        let (mask, receipt) = mask.buffer.slots();
        with_float!(y.dtype(), T => y.elements().write(|y| {
            let (y, mask) = ops::relu_with_mask::<T>(x.map(|x| x.values()), y, mask);
            receipt.accept(mask);
            y
        }));
        Ok(())
    }
}

/// `x`, or without one, what `y` holds, with 0 where `mask` is set.
pub(crate) struct ZeroMaskedCall<'a> {
    pub(crate) x: Option<PlainView<'a>>,
    pub(crate) y: Output<'a>,
    pub(crate) mask: PlainView<'a>,
}

impl CpuKernel for ZeroMaskedCall<'_> {
    fn run(self, _: ScratchView<'_>) -> Result<()> {
        let Self { x, y, mask } = self;
        with_float!(y.dtype(), T => y.elements().write(|y| {
            ops::zero_masked::<T>(x.map(|x| x.values()), y, mask.values())
        }));
        Ok(())
    }
}

pub(crate) struct PackMaskCall<'a> {
    pub(crate) values: PlainView<'a>,
    pub(crate) mask: Output<'a>,
}

impl CpuKernel for PackMaskCall<'_> {
    fn run(self, _: ScratchView<'_>) -> Result<()> {
        let Self { values, mask } = self;
        mask.fill(|mask| ops::pack_mask(values.values(), mask));
        Ok(())
    }
}

pub(crate) struct UnpackMaskCall<'a> {
    pub(crate) mask: PlainView<'a>,
    pub(crate) values: Output<'a>,
}

impl CpuKernel for UnpackMaskCall<'_> {
    fn run(self, _: ScratchView<'_>) -> Result<()> {
        let Self { mask, values } = self;
        values.fill(|values| ops::unpack_mask(mask.values(), values));
        Ok(())
    }
}

#[cfg(feature = "cuda")]
mod cuda {
    use ndspace_ops::DType;

    use super::*;
    use crate::backend::cuda::{Cuda, CudaKernel, LaunchGrid};

    impl CudaKernel for ReluCall<'_> {
        fn queue(self, cuda: Cuda, _: ScratchView<'_>) -> Result<()> {
            let Self { x, y, mask } = self;
            let (dtype, grid) = (y.dtype(), LaunchGrid::each(mask.len()));
            cuda.launch(
                "relu_with_mask",
                dtype,
                grid,
                parameters![y.len(), x, y, mask],
            )
        }
    }

    impl CudaKernel for ZeroMaskedCall<'_> {
        fn queue(self, cuda: Cuda, _: ScratchView<'_>) -> Result<()> {
            let Self { x, y, mask } = self;
            let (dtype, grid) = (y.dtype(), LaunchGrid::each(mask.len()));
            cuda.launch("zero_masked", dtype, grid, parameters![y.len(), x, y, mask])
        }
    }

    impl CudaKernel for PackMaskCall<'_> {
        fn queue(self, cuda: Cuda, _: ScratchView<'_>) -> Result<()> {
            let Self { values, mask } = self;
            let grid = LaunchGrid::each(mask.len());
            cuda.launch(
                "pack_mask",
                DType::Bool,
                grid,
                parameters![values.len(), values, mask],
            )
        }
    }

    impl CudaKernel for UnpackMaskCall<'_> {
        fn queue(self, cuda: Cuda, _: ScratchView<'_>) -> Result<()> {
            let Self { mask, values } = self;
            let grid = LaunchGrid::each(values.len());
            cuda.launch(
                "unpack_mask",
                DType::Bool,
                grid,
                parameters![values.len(), mask, values],
            )
        }
    }
}
