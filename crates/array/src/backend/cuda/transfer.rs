//! Moving elements between the host and a GPU.

use std::{borrow::Cow, mem::MaybeUninit, slice};

use ndspace_arena::{Result, raw::Home};
use ndspace_ops::Element;

use super::{Cuda, start, target};
use crate::{Array, backend::Output, site::Site};

impl Cuda {
    /// Fills a new array on this GPU from the second stream, and waits for that alone.
    pub(crate) fn upload<T: Element>(&self, values: &[T], out: Output<'_, T>) -> Result<()> {
        assert_eq!(out.layout.range(), Some(0..values.len()));
        // SAFETY: the values fill the output.
        unsafe { self.0.upload(values, target(out)) }
    }

    /// Fills a new array on the CPU from `x`, which is on this GPU.
    pub(crate) fn download<T: Element>(&self, x: &Array<'_, T>, out: Output<'_, T>) -> Result<()> {
        assert_eq!(out.layout.range(), Some(0..x.len()));
        let x = dense(x)?;
        // SAFETY: `x` is contiguous and as long as the output, which a read fills or fails.
        unsafe { self.0.read(start(&x), out.writer.host_uninit()?) }
    }

    /// Fills `to` from the contiguous array `x`, starting at element `first`.
    pub(crate) fn read_range<T: Element>(
        &self,
        x: &Array<'_, T>,
        first: usize,
        to: &mut [T],
    ) -> Result<()> {
        assert!(x.is_contiguous() && first <= x.len() && to.len() <= x.len() - first);
        // SAFETY: `x` has these elements, and a read writes nothing but them to its output.
        unsafe {
            let to = slice::from_raw_parts_mut(to.as_mut_ptr().cast::<MaybeUninit<T>>(), to.len());
            self.0.read(start(x).offset::<T>(first), to)
        }
    }

    /// Overwrites a part of the contiguous array `x`, starting at element `first`.
    #[track_caller]
    pub(crate) fn write_range<T: Element>(
        &self,
        x: &mut Array<'_, T>,
        first: usize,
        values: &[T],
    ) -> Result<()> {
        assert!(first <= x.len() && values.len() <= x.len() - first);
        let out = x.dense_output("write")?;
        // SAFETY: the output is an existing array, so it need not be filled, and the part is inside it.
        unsafe { self.0.write(values, target(out).offset::<T>(first)) }
    }

    pub(super) fn read_in_parts<T: Element>(
        &self,
        x: &Array<'_, T>,
        mut visit: impl FnMut(&[T]),
    ) -> Result<()> {
        const PART: usize = 1 << 20;
        let x = dense(x)?;
        let mut part = Vec::with_capacity(x.len().min(PART));
        for done in (0..x.len()).step_by(PART) {
            let len = PART.min(x.len() - done);
            part.clear();
            // SAFETY: `x` is contiguous and has these elements, and a read fills its output or fails.
            unsafe {
                self.0.read(
                    start(&x).offset::<T>(done),
                    &mut part.spare_capacity_mut()[..len],
                )?;
                part.set_len(len);
            }
            visit(&part);
        }
        Ok(())
    }

    /// `value` is the user's code, so it runs under none of the GPU's locks.
    pub(super) fn write_in_parts<T: Element>(
        &self,
        mut value: impl FnMut(usize) -> T,
        out: Output<'_, T>,
    ) -> Result<()> {
        const PART: usize = 4096;
        let (count, mut part) = (out.layout.shape().size(), [T::ZERO; PART]);
        // SAFETY: the loop fills the output. If `value` panics, the output is dropped.
        let to = unsafe { target(out) };
        for done in (0..count).step_by(PART) {
            let part = &mut part[..PART.min(count - done)];
            for (i, slot) in part.iter_mut().enumerate() {
                *slot = value(done + i);
            }
            // SAFETY: the part ends inside the output.
            unsafe { self.0.write(part, to.offset::<T>(done)) }?;
        }
        Ok(())
    }
}

/// `x`, or a row-major copy on its device's heap, so that a read takes nothing from a workspace.
fn dense<'a, 's, T: Element>(x: &'a Array<'s, T>) -> Result<Cow<'a, Array<'s, T>>> {
    x.dense(&Site::at("read", Home::HEAP, x.device()))
}
