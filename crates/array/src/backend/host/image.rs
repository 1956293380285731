//! The image kernels on the CPU.

use ndspace_arena::Result;
use ndspace_ops as ops;
use ndspace_ops::{ConvPass, Convolution, Float, PoolPass, Window};

use super::Host;
use crate::{
    Array,
    backend::{ImageBackend, Output},
    geometry::Shape,
    site::Site,
    storage::Fresh,
};

impl ImageBackend for Host {
    fn conv2d<T: Float>(
        &self,
        site: &Site<'_>,
        conv: &Convolution,
        pass: ConvPass,
        [a, b]: [&Array<'_, T>; 2],
        bias: Option<&Array<'_, T>>,
        out: Output<'_, T>,
    ) -> Result<()> {
        let mut scratch = scratch(site, &out, ops::conv2d_scratch::<T>(conv, pass))?;
        let (operands, bias) = (
            [a.as_slice()?, b.as_slice()?],
            bias.map(Array::as_slice).transpose()?,
        );
        // SAFETY: the kernel fills its output.
        let out = unsafe { out.writer.host_uninit() }?;
        ops::conv2d(conv, pass, operands, bias, out, scratch.host_scratch()?);
        Ok(())
    }

    fn pool2d<T: Float>(
        &self,
        site: &Site<'_>,
        window: &Window,
        pass: PoolPass,
        from: &Array<'_, T>,
        out: Output<'_, T>,
        winners: Option<Output<'_, u32>>,
    ) -> Result<()> {
        if from.is_empty() {
            return Ok(());
        }
        let mut scratch = scratch(site, &out, ops::pool2d_scratch::<T>(window, pass))?;
        // SAFETY: the kernel fills its outputs.
        let (out, winners) = unsafe {
            let winners = winners.map(|winners| winners.writer.host_uninit());
            (out.writer.host_uninit()?, winners.transpose()?)
        };
        ops::pool2d(
            window,
            pass,
            from.as_slice()?,
            out,
            winners,
            scratch.host_scratch()?,
        );
        Ok(())
    }

    fn max_pool2d_grad<T: Float>(
        &self,
        window: &Window,
        dy: &Array<'_, T>,
        winners: &Array<'_, u32>,
        dx: Output<'_, T>,
    ) -> Result<()> {
        // SAFETY: the kernel fills its output.
        let dx = unsafe { dx.writer.host_uninit() }?;
        ops::max_pool2d_grad(window, dy.as_slice()?, winners.as_slice()?, dx);
        Ok(())
    }

    fn centred_dots<T: Float>(
        &self,
        x: &Array<'_, T>,
        plane: usize,
        centres: &Array<'_, T>,
        factor: Option<&Array<'_, T>>,
        out: Output<'_, T>,
    ) -> Result<()> {
        let factor = factor.map(Array::as_slice).transpose()?;
        // SAFETY: the kernel fills its output.
        let out = unsafe { out.writer.host_uninit() }?;
        ops::centred_dots(x.as_slice()?, plane, centres.as_slice()?, factor, out);
        Ok(())
    }

    fn centred_affine<T: Float>(
        &self,
        x: &Array<'_, T>,
        plane: usize,
        [centres, scales, shifts]: [&Array<'_, T>; 3],
        extra: Option<[&Array<'_, T>; 2]>,
        out: Output<'_, T>,
    ) -> Result<()> {
        let channels = [centres.as_slice()?, scales.as_slice()?, shifts.as_slice()?];
        let extra = match extra {
            Some([term, weights]) => Some([term.as_slice()?, weights.as_slice()?]),
            None => None,
        };
        // SAFETY: the kernel fills its output.
        let out = unsafe { out.writer.host_uninit() }?;
        ops::centred_affine(x.as_slice()?, plane, channels, extra, out);
        Ok(())
    }
}

/// Working space of `len` elements for a kernel that fills `out`. It needs none if that is empty.
fn scratch<'s, T: Float>(site: &Site<'s>, out: &Output<'_, T>, len: usize) -> Result<Fresh<'s, T>> {
    let len = if out.layout.shape().size() == 0 {
        0
    } else {
        len
    };
    site.allocate(&Shape::new(site.op, &[len])?)
}
