//! Views between this crate's arrays and `ndarray`'s, without a copy.

use ndarray::{ArrayView, ArrayViewMut, Axis, Dimension, ShapeBuilder, StrideShape};
use ndspace_arena::{Result, Scope, raw::Home};
use ndspace_ops::Element;

use crate::{
    Array, bail,
    geometry::{Layout, Shape},
    storage::Storage,
};

const FITS: &str = "a layout stays inside its buffer";

impl<'s, T: Element> Array<'s, T> {
    /// An array over the elements of an `ndarray` view, whose results go to `scope`.
    ///
    /// Nothing is copied until the array is written to, detached or leveraged, and the view's
    /// elements never change. The view may be transposed, reversed or broadcast. One with gaps is
    /// an error, since somebody else may be writing to them: see
    /// [`from_ndarray_part_in`](Self::from_ndarray_part_in).
    ///
    /// ```
    /// # use ndspace_arena::{Config, Workspace};
    /// # use ndspace_array::Array;
    /// let theirs = ndarray::array![[1.0f32, 2.0], [3.0, 4.0]];
    /// let scope = Workspace::new(&Config::learning())?.enter();
    /// let sums = Array::from_ndarray_in(theirs.t(), &scope)?.sum_axis(1)?;
    /// assert_eq!(sums.as_ndarray::<ndarray::Ix1>()?, ndarray::array![4.0, 6.0]);
    /// # Ok::<(), ndspace_arena::Error>(())
    /// ```
    #[track_caller]
    pub fn from_ndarray_in<D: Dimension>(
        view: ArrayView<'s, T, D>,
        scope: &'s Scope,
    ) -> Result<Self> {
        Self::borrow_part("from_ndarray_in", &view, view.clone(), scope)
    }

    /// As [`from_ndarray_in`](Self::from_ndarray_in), for a `part` with gaps or overlaps, such as
    /// a column or a window. The array borrows all of `whole`, which must contain the part and have
    /// no gaps itself, so nobody can write between the elements.
    ///
    /// ```
    /// # use ndspace_arena::{Config, Workspace};
    /// # use ndspace_array::Array;
    /// let mut theirs = ndarray::array![[1.0f32, 2.0], [3.0, 4.0]];
    /// let scope = Workspace::new(&Config::learning())?.enter();
    /// let column = Array::from_ndarray_part_in(theirs.column(1), theirs.view(), &scope)?;
    /// assert_eq!(column.sum()?, 6.0);
    /// # Ok::<(), ndspace_arena::Error>(())
    /// ```
    ///
    /// ```compile_fail,E0502
    /// # use ndspace_arena::{Config, Workspace};
    /// # use ndspace_array::Array;
    /// # let mut theirs = ndarray::array![[1.0f32, 2.0], [3.0, 4.0]];
    /// # let scope = Workspace::new(&Config::learning())?.enter();
    /// let (mut left, right) = theirs.view_mut().split_at(ndarray::Axis(1), 1);
    /// let column = Array::from_ndarray_part_in(right.view(), theirs.view(), &scope)?;
    /// left.fill(0.0); // the gaps are not free to be written
    /// # Ok::<(), ndspace_arena::Error>(())
    /// ```
    #[track_caller]
    pub fn from_ndarray_part_in<D: Dimension, E: Dimension>(
        part: ArrayView<'_, T, D>,
        whole: ArrayView<'s, T, E>,
        scope: &'s Scope,
    ) -> Result<Self> {
        Self::borrow_part("from_ndarray_part_in", &part, whole, scope)
    }

    /// Only the address and the geometry of `part` are used. Its elements are read through `whole`.
    #[track_caller]
    fn borrow_part<D: Dimension, E: Dimension>(
        op: &'static str,
        part: &ArrayView<'_, T, D>,
        whole: ArrayView<'s, T, E>,
        scope: &'s Scope,
    ) -> Result<Self> {
        let (shape, home) = (Shape::new(op, part.shape())?, Home::of(scope));
        let (values, layout) = if shape.size() == 0 {
            (&[][..], Layout::row_major(&shape))
        } else {
            let values = gapless_values(op, whole)?;
            let distance = part.as_ptr().addr().checked_sub(values.as_ptr().addr());
            let offset = distance.filter(|bytes| bytes.is_multiple_of(size_of::<T>()));
            let layout = offset.and_then(|bytes| {
                Layout::borrowed(&shape, part.strides(), bytes / size_of::<T>(), values.len())
            });
            let Some(layout) = layout else {
                bail!(
                    Shape,
                    "{op}: the part of shape {shape:?} reaches outside the {} elements of the \
                     whole; pass the array that the part was taken from",
                    values.len()
                );
            };
            (values, layout)
        };
        Ok(Self {
            storage: Storage::borrow(values, home, op)?,
            home,
            layout,
        })
    }

    /// The elements of an array on the CPU as an `ndarray` view, with any strides.
    ///
    /// `D` is `Ix2` or the like, or `IxDyn`, which allocates above four axes.
    pub fn as_ndarray<D: Dimension>(&self) -> Result<ArrayView<'_, T, D>> {
        let (shape, lowest) = describe("as_ndarray", &self.layout)?;
        Ok(ArrayView::from_shape(shape, &self.storage.host()?[lowest..]).expect(FITS))
    }

    /// As [`as_ndarray`](Self::as_ndarray), for writing. A shared or broadcast array is copied
    /// first.
    #[track_caller]
    pub fn as_ndarray_mut<D: Dimension>(&mut self) -> Result<ArrayViewMut<'_, T, D>> {
        let op = "as_ndarray_mut";
        self.as_ndarray::<D>()?;
        let (writer, layout) = self.writer(op)?;
        let (shape, lowest) = describe(op, layout)?;
        Ok(ArrayViewMut::from_shape(shape, &mut writer.host()?[lowest..]).expect(FITS))
    }
}

/// The run of memory that `view` covers, unless it leaves some of it out.
fn gapless_values<'s, T, D: Dimension>(op: &str, mut view: ArrayView<'s, T, D>) -> Result<&'s [T]> {
    let shape = view.raw_dim();
    for axis in 0..view.ndim() {
        if view.strides()[axis] == 0 && view.shape()[axis] > 1 {
            view.collapse_axis(Axis(axis), 0);
        }
    }
    let Some(values) = view.to_slice_memory_order() else {
        bail!(
            Shape,
            "{op}: shape {:?} with strides {:?} has gaps or overlaps; pass it to \
             `from_ndarray_part_in` as the part, with all of its array as the whole, or copy it \
             with `as_standard_layout`",
            shape.slice(),
            view.strides()
        );
    };
    Ok(values)
}

/// A layout in `ndarray`'s terms, which count from the lowest position, and that position.
fn describe<D: Dimension>(op: &str, layout: &Layout) -> Result<(StrideShape<D>, usize)> {
    let dims = layout.shape();
    if let Some(rank) = D::NDIM.filter(|&rank| rank != dims.len()) {
        bail!(
            Shape,
            "{op}: shape {dims:?} does not have {rank} axes; ask for Ix{} or IxDyn",
            dims.len()
        );
    }
    let (mut shape, mut strides) = (D::zeros(dims.len()), D::zeros(dims.len()));
    let mut lowest = layout.offset();
    for (axis, (&dim, &stride)) in dims.iter().zip(layout.strides()).enumerate() {
        shape[axis] = dim;
        if dim > 1 && dims.size() > 0 {
            // `ndarray` takes a negative stride in two's complement.
            strides[axis] = stride as usize;
            lowest -= (dim - 1) * stride.min(0).unsigned_abs();
        }
    }
    Ok(match dims.size() {
        0 => (shape.into(), 0),
        _ => (shape.strides(strides), lowest),
    })
}
