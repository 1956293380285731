//! Picking and adding with an index for each element.

use ndspace_arena::Result;
use ndspace_ops::{Element, Number};

use crate::{
    Array,
    backend::along_axis::{GatherAlongCall, ScatterAlongCall},
    bail,
    context::OpContext,
    geometry::Shape,
};

impl<'s, T: Element> Array<'s, T> {
    /// For each of `indices`, the element at that index along `axis`, and at its own place along the
    /// others. The result has the shape of `indices`, which is this array's except along `axis`.
    ///
    /// ```
    /// # use {ndspace_arena::*, ndspace_array::*};
    /// let values = Array::from_slice([2, 3], &[1, 2, 3, 4, 5, 6])?;
    /// let actions = Array::from_slice([2, 1], &[2, 0])?;
    /// assert_eq!(values.gather(1, &actions)?.to_vec()?, [3, 4]);
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias("take_along_axis", "take_along_dim"))]
    #[track_caller]
    pub fn gather(&self, axis: usize, indices: &Array<'s, u32>) -> Result<Self> {
        let context = OpContext::of("gather", self).and(indices)?;
        let picks = count_picks(context.op, self.dims(), axis, indices.dims())?;
        let (x, indices) = (self.dense(&context)?, indices.dense(&context)?);
        let mut picked = context.full(indices.shape(), T::ZERO)?;
        context.run(GatherAlongCall {
            x: x.as_view(),
            dims: x.dims().split(axis, axis + 1),
            picks,
            indices: indices.as_view(),
            out: picked.dense_output(context.op)?,
        })?;
        Ok(picked)
    }
}

impl<'s, T: Number> Array<'s, T> {
    /// A copy of this array, with each of `values` added to the element that [`gather`](Self::gather)
    /// would read for it. `values` broadcasts to the shape of `indices`. Values with the same index
    /// are added in their order, on every device.
    ///
    /// ```
    /// # use {ndspace_arena::*, ndspace_array::*};
    /// let labels = Array::from_slice([4], &[2, 0, 2, 2])?;
    /// let counts = Array::<u32>::zeros([3])?.scatter_add(0, &labels, &Array::ones([])?)?;
    /// assert_eq!(counts.to_vec()?, [1, 0, 3]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn scatter_add(
        &self,
        axis: usize,
        indices: &Array<'s, u32>,
        values: &Self,
    ) -> Result<Self> {
        let context = OpContext::of("scatter_add", self)
            .and(indices)?
            .and(values)?;
        let mut values = values.view(values.layout.broadcast_to(context.op, indices.dims())?);
        values.home = context.home;
        let mut sums = self.copy_to(&context)?;
        scatter_along(&mut sums, axis, indices, &values)?;
        Ok(sums)
    }
}

/// [`Array::scatter_add`] in place, for `x` of the shape of `indices`. A bad index does not stop the
/// others from being added.
#[track_caller]
pub fn scatter_along<'s, T: Number>(
    out: &mut Array<'_, T>,
    axis: usize,
    indices: &Array<'s, u32>,
    x: &Array<'s, T>,
) -> Result<()> {
    let context = OpContext::of("scatter_add", x).and(indices)?;
    context.admit(out)?;
    let picks = count_picks(context.op, out.dims(), axis, indices.dims())?;
    if x.dims() != indices.dims() {
        bail!(
            Shape,
            "scatter_add: the indices have shape {:?}, but the values {:?}",
            indices.shape(),
            x.shape()
        );
    }
    let dims = out.dims().split(axis, axis + 1);
    let (x, indices) = (x.dense(&context)?, indices.dense(&context)?);
    context.run(ScatterAlongCall {
        x: x.as_view(),
        dims,
        picks,
        indices: indices.as_view(),
        out: out.dense_output(context.op)?,
    })
}

/// The length of `indices` along `axis`, if its other axes are those of `shape`.
fn count_picks(op: &str, shape: &Shape, axis: usize, indices: &Shape) -> Result<usize> {
    let others = shape.replace(op, axis, &[0])?;
    if indices.rank() != shape.rank() || indices.replace(op, axis, &[0])? != others {
        bail!(
            Shape,
            "{op}: indices of shape {indices:?} must match shape {shape:?} except along axis {axis}; \
             use `insert_axis`, `broadcast_to` or `slice`"
        );
    }
    Ok(indices[axis])
}
