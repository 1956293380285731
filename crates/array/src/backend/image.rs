//! The image kernels that every device provides.

use ndspace_arena::Result;
use ndspace_ops::{ConvPass, Convolution, Float, PoolPass, Window};

use super::Output;
use crate::{Array, site::Site};

/// Each method is the function of the same name in `ndspace-ops`. The caller has checked shapes,
/// settings and devices. Arrays are contiguous, outputs are new, and working space comes from `site`.
pub(crate) trait ImageBackend {
    fn conv2d<T: Float>(
        &self,
        site: &Site<'_>,
        conv: &Convolution,
        pass: ConvPass,
        operands: [&Array<'_, T>; 2],
        bias: Option<&Array<'_, T>>,
        out: Output<'_, T>,
    ) -> Result<()>;

    fn pool2d<T: Float>(
        &self,
        site: &Site<'_>,
        window: &Window,
        pass: PoolPass,
        from: &Array<'_, T>,
        out: Output<'_, T>,
        winners: Option<Output<'_, u32>>,
    ) -> Result<()>;

    fn max_pool2d_grad<T: Float>(
        &self,
        window: &Window,
        dy: &Array<'_, T>,
        winners: &Array<'_, u32>,
        dx: Output<'_, T>,
    ) -> Result<()>;

    fn centred_dots<T: Float>(
        &self,
        x: &Array<'_, T>,
        plane: usize,
        centres: &Array<'_, T>,
        factor: Option<&Array<'_, T>>,
        out: Output<'_, T>,
    ) -> Result<()>;

    fn centred_affine<T: Float>(
        &self,
        x: &Array<'_, T>,
        plane: usize,
        channels: [&Array<'_, T>; 3],
        extra: Option<[&Array<'_, T>; 2]>,
        out: Output<'_, T>,
    ) -> Result<()>;
}
