//! Padding, rolling and squeezing.

use ndspace_arena::Result;
use ndspace_ops::Element;

use crate::{Array, MAX_RANK, backend::roll::RollCall, bail, context::OpContext};

/// Shorter rows do not repay the two copies that [`RollCall`] makes of each.
const SHORT_ROW_BYTES: usize = 32;

impl<T: Element> Array<'_, T> {
    /// This array within a border of `value`. `widths` has `[before, after]` for each axis, in the
    /// order of the axes.
    ///
    /// ```
    /// # use {ndspace_arena::*, ndspace_array::*};
    /// let x = Array::from_slice([2, 1], &[1, 2])?;
    /// assert_eq!(x.pad([[0, 0], [2, 0]], 9)?.to_vec()?, [9, 9, 1, 9, 9, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn pad(&self, widths: impl AsRef<[[usize; 2]]>, value: T) -> Result<Self> {
        let (widths, mut dims) = (widths.as_ref(), [0; MAX_RANK]);
        check_widths(self.shape(), widths)?;
        for ((dim, &len), &[before, after]) in dims.iter_mut().zip(self.shape()).zip(widths) {
            *dim = len.saturating_add(before).saturating_add(after);
        }
        let mut padded = OpContext::of("pad", self).full(&dims[..self.ndim()], value)?;
        let mut inside = padded.view_mut()?;
        for (axis, (&len, &[before, _])) in self.shape().iter().zip(widths).enumerate() {
            inside = inside.slice(axis, before..before + len)?;
        }
        inside.assign(self)?;
        Ok(padded)
    }

    /// The elements moved `shift` places along `axis`. Those that leave at one end come back at the
    /// other, and a negative shift moves them towards the front.
    #[track_caller]
    pub fn roll(&self, axis: usize, shift: isize) -> Result<Self> {
        let context = OpContext::of("roll", self);
        let len = self.dims().axis(context.op, axis)?;
        if self.is_empty() {
            return Ok(self.clone());
        }
        let [_, _, inner] = self.dims().split(axis, axis + 1);
        let places = shift.rem_euclid(len as isize) as usize;
        let (width, shift) = (len * inner, places * inner);
        if !self.is_contiguous() || width * size_of::<T>() < SHORT_ROW_BYTES {
            let cut = len - places;
            let parts = [self.slice(axis, cut..)?, self.slice(axis, ..cut)?];
            return Self::concat_as(context.op, axis, &parts);
        }
        context.compute(self.dims(), |out| {
            let x = self.as_view();
            context.run(RollCall {
                x,
                width,
                shift,
                out,
            })
        })
    }

    /// A view without `axis`. It is an error unless that axis has length 1.
    pub fn squeeze(&self, axis: usize) -> Result<Self> {
        let len = self.dims().axis("squeeze", axis)?;
        if len != 1 {
            bail!(
                Shape,
                "squeeze: axis {axis} of shape {:?} has length {len}, not 1; use `index` to choose an element",
                self.shape()
            );
        }
        self.index(axis, 0)
    }
}

/// Checks that [`Array::pad`] has a pair of widths for each axis.
pub fn check_widths(shape: &[usize], widths: &[[usize; 2]]) -> Result<()> {
    if widths.len() != shape.len() {
        bail!(
            Shape,
            "pad: shape {shape:?} needs {} pairs of widths, not {widths:?}; give [0, 0] to leave an axis alone",
            shape.len()
        );
    }
    Ok(())
}
