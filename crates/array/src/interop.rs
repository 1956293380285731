//! Views between this crate's arrays and `ndarray`'s, without a copy.

use ndarray::{ArrayView, ArrayViewMut, Axis, Dimension, ShapeBuilder, StrideShape};
use ndspace_arena::{Result, Scope, raw::Home};
use ndspace_ops::Element;

use crate::{
    Array, MAX_RANK, bail,
    geometry::{Layout, Shape},
    storage::Storage,
};

const FITS: &str = "a layout stays inside its buffer";

impl<'s, T: Element> Array<'s, T> {
    /// An array over the elements of an `ndarray` view, whose results go to `scope`.
    ///
    /// Nothing is copied until the array is written to, detached or leveraged, and the view's
    /// elements never change. The view may be transposed, reversed or broadcast. One with gaps is
    /// an error, since somebody else may be writing to them: pass the whole, and slice the array.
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
        mut view: ArrayView<'s, T, D>,
        scope: &'s Scope,
    ) -> Result<Self> {
        let (op, home) = ("from_ndarray_in", Home::of(scope));
        let shape = Shape::new(op, view.shape())?;
        let (values, layout) = if shape.size() == 0 {
            (&[][..], Layout::row_major(&shape))
        } else {
            for axis in 0..view.ndim() {
                if view.strides()[axis] == 0 {
                    view.collapse_axis(Axis(axis), 0);
                }
            }
            let Some(values) = view.to_slice_memory_order() else {
                bail!(
                    Shape,
                    "{op}: shape {shape:?} with strides {:?} has gaps or overlaps; pass the whole \
                     array and slice the result, or copy it with `as_standard_layout`",
                    view.strides()
                );
            };
            let layout = gapless_layout(op, view.shape(), view.strides())?;
            (values, layout.broadcast_to(op, &shape)?)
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

/// The layout with these strides, which cover a run of memory once, from the start of that run.
fn gapless_layout(op: &str, dims: &[usize], strides: &[isize]) -> Result<Layout> {
    let rank = dims.len();
    let mut outer_first: [usize; MAX_RANK] = std::array::from_fn(|axis| axis);
    outer_first[..rank].sort_unstable_by_key(|&axis| !strides[axis].unsigned_abs());
    let (mut stored, mut order) = ([0; MAX_RANK], [0; MAX_RANK]);
    for (place, &axis) in outer_first[..rank].iter().enumerate() {
        (stored[place], order[axis]) = (dims[axis], place);
    }
    let forward =
        Layout::row_major(&Shape::new(op, &stored[..rank])?).permute(op, &order[..rank])?;
    (0..rank)
        .filter(|&axis| strides[axis] < 0)
        .try_fold(forward, |layout, axis| layout.slice(op, axis, .., -1))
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
