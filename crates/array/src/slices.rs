//! Copies between a part of a contiguous array, on any device, and a slice.

use ndspace_arena::Result;
use ndspace_ops::Element;

use crate::Array;
#[cfg(feature = "cuda")]
use crate::backend::Cuda;

/// Fills `to` with the elements of `x` from number `first` on, in row-major order.
///
/// # Panics
/// If `x` has too few.
pub fn read_range<T: Element>(x: &Array<'_, T>, first: usize, to: &mut [T]) -> Result<()> {
    if !x.is_contiguous() {
        return read_range(&x.contiguous()?, first, to);
    }
    #[cfg(feature = "cuda")]
    if let Some(gpu) = x.device().gpu() {
        return Cuda(gpu).read_range(x, first, to);
    }
    to.copy_from_slice(&x.as_slice()?[first..][..to.len()]);
    Ok(())
}

/// Overwrites the elements of `x` from number `first` on, in row-major order.
///
/// # Panics
/// If `x` has too few.
#[track_caller]
pub fn write_range<T: Element>(x: &mut Array<'_, T>, first: usize, values: &[T]) -> Result<()> {
    #[cfg(feature = "cuda")]
    if let Some(gpu) = x.device().gpu() {
        return Cuda(gpu).write_range(x, first, values);
    }
    x.as_slice_mut()?[first..][..values.len()].copy_from_slice(values);
    Ok(())
}
