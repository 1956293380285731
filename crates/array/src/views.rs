//! Views: arrays that share a buffer under another shape.

use std::ops::RangeBounds;

use ndspace_arena::Result;
use ndspace_ops::Element;

use crate::{
    Array, bail,
    context::OpContext,
    geometry::{Layout, Shape},
};

impl<'s, T: Element> Array<'s, T> {
    /// A view with the axes in reverse order: the transpose of a matrix.
    #[must_use]
    pub fn t(&self) -> Self {
        self.view(self.layout.reversed_axes())
    }

    /// A view with axes `a` and `b` exchanged.
    #[doc(alias = "transpose")]
    pub fn swap_axes(&self, a: usize, b: usize) -> Result<Self> {
        Ok(self.view(self.layout.swap_axes("swap_axes", a, b)?))
    }

    /// A view whose axis `i` is this array's axis `order[i]`.
    #[doc(alias = "permuted_axes")]
    pub fn permute(&self, order: impl AsRef<[usize]>) -> Result<Self> {
        Ok(self.view(self.layout.permute("permute", order.as_ref())?))
    }

    /// A view of `range` along `axis`. As with Rust's slices, a range past the end is an error.
    ///
    /// ```
    /// # use {ndspace_arena::*, ndspace_array::*};
    /// let x = Array::from_fn([2, 3], |i| i as i32)?;
    /// assert_eq!(x.slice(1, 1..)?.to_vec()?, [1, 2, 4, 5]);
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias("narrow", "slice_axis"))]
    pub fn slice(&self, axis: usize, range: impl RangeBounds<usize>) -> Result<Self> {
        self.slice_step(axis, range, 1)
    }

    /// A view of every `step`th element of `range` along `axis`. A negative step starts from the
    /// range's last element, so `slice_step(0, .., -1)` is NumPy's `[::-1]`.
    pub fn slice_step(
        &self,
        axis: usize,
        range: impl RangeBounds<usize>,
        step: isize,
    ) -> Result<Self> {
        Ok(self.view(self.layout.slice("slice", axis, range, step)?))
    }

    /// A view of the elements at `index` along `axis`, without that axis.
    ///
    /// `index(axis, 0)` removes an axis of length 1.
    #[doc(alias("index_axis", "remove_axis", "squeeze"))]
    pub fn index(&self, axis: usize, index: usize) -> Result<Self> {
        Ok(self.view(self.layout.index("index", axis, index)?))
    }

    /// A view with a new axis of length 1 at `axis`.
    #[doc(alias("unsqueeze", "expand_dims"))]
    pub fn insert_axis(&self, axis: usize) -> Result<Self> {
        Ok(self.view(self.layout.insert_axis("insert_axis", axis)?))
    }

    /// A view that repeats the elements to fill `shape`, by NumPy's rule.
    #[doc(alias = "expand")]
    pub fn broadcast_to(&self, shape: impl AsRef<[usize]>) -> Result<Self> {
        let op = "broadcast_to";
        Ok(self.view(
            self.layout
                .broadcast_to(op, &Shape::new(op, shape.as_ref())?)?,
        ))
    }

    /// The same elements in row-major order under another shape: a view if the strides allow it,
    /// else a copy in this array's home.
    ///
    /// ```
    /// # use {ndspace_arena::*, ndspace_array::*};
    /// let x = Array::from_fn([2, 3], |i| i as i32)?;
    /// assert_eq!(x.t().reshape([x.len()])?.to_vec()?, [0, 3, 1, 4, 2, 5]);
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias("flatten", "to_shape"))]
    #[track_caller]
    pub fn reshape(&self, shape: impl AsRef<[usize]>) -> Result<Self> {
        let shape = Shape::new("reshape", shape.as_ref())?;
        if shape.size() != self.len() {
            bail!(
                Shape,
                "reshape: shape {:?} has {} elements, but {shape:?} has {}",
                self.shape(),
                self.len(),
                shape.size()
            );
        }
        match self.layout.reshape(&shape) {
            Some(layout) => Ok(self.view(layout)),
            None => Ok(Self {
                layout: Layout::row_major(&shape),
                ..self.copy_to(&OpContext::of("reshape", self))?
            }),
        }
    }
}
