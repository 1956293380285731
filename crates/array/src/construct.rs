//! Constructors. Those ending in `_in` take a scope; the others use the CPU's heap.

use ndspace_arena::{Result, Scope, raw::Home};
use ndspace_ops::Element;

use crate::{
    Array, Device,
    backend::{Backend, Host, Input, dispatch},
    bail,
    geometry::Shape,
    site::Site,
};

impl<T: Element> Array<'static, T> {
    /// Zeros, on the heap.
    #[track_caller]
    pub fn zeros(shape: impl AsRef<[usize]>) -> Result<Self> {
        Site::heap("zeros").full(shape.as_ref(), T::ZERO)
    }

    /// Ones, on the heap.
    #[track_caller]
    pub fn ones(shape: impl AsRef<[usize]>) -> Result<Self> {
        Site::heap("ones").full(shape.as_ref(), T::ONE)
    }

    /// `value` everywhere, on the heap.
    #[doc(alias = "from_elem")]
    #[track_caller]
    pub fn full(shape: impl AsRef<[usize]>, value: T) -> Result<Self> {
        Site::heap("full").full(shape.as_ref(), value)
    }

    /// A copy of `values`, taken in row-major order, on the heap.
    ///
    /// ```
    /// # use {ndspace_arena::*, ndspace_array::*};
    /// let rows = vec![[1.0f32, 2.0], [3.0, 4.0], [5.0, 6.0]];
    /// let x = Array::from_slice([rows.len(), 2], rows.as_flattened())?;
    /// assert_eq!(x.get([2, 0])?, 5.0);
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias("from_vec", "from_shape_vec"))]
    #[track_caller]
    pub fn from_slice(shape: impl AsRef<[usize]>, values: &[T]) -> Result<Self> {
        Site::heap("from_slice").copy_of(shape.as_ref(), values)
    }

    /// `value(i)` for each row-major position `i`, in order, on the heap.
    ///
    /// ```
    /// # use {ndspace_arena::*, ndspace_array::*};
    /// let linspace = Array::from_fn([5], |i| i as f64 / 4.0)?;
    /// let eye = Array::from_fn([3, 3], |i| f32::from(i / 3 == i % 3))?;
    /// assert_eq!((linspace.max()?, eye.sum()?), (1.0, 3.0));
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias("arange", "linspace", "eye", "from_shape_fn"))]
    #[track_caller]
    pub fn from_fn(shape: impl AsRef<[usize]>, value: impl FnMut(usize) -> T) -> Result<Self> {
        Site::heap("from_fn").generate(shape.as_ref(), value)
    }
}

impl<'s, T: Element> Array<'s, T> {
    /// Zeros, in `scope`.
    #[track_caller]
    pub fn zeros_in(shape: impl AsRef<[usize]>, scope: &'s Scope) -> Result<Self> {
        Site::scope("zeros_in", scope).full(shape.as_ref(), T::ZERO)
    }

    /// Ones, in `scope`.
    #[track_caller]
    pub fn ones_in(shape: impl AsRef<[usize]>, scope: &'s Scope) -> Result<Self> {
        Site::scope("ones_in", scope).full(shape.as_ref(), T::ONE)
    }

    /// `value` everywhere, in `scope`.
    #[track_caller]
    pub fn full_in(shape: impl AsRef<[usize]>, value: T, scope: &'s Scope) -> Result<Self> {
        Site::scope("full_in", scope).full(shape.as_ref(), value)
    }

    /// A copy of `values`, taken in row-major order, in `scope`.
    #[track_caller]
    pub fn from_slice_in(
        shape: impl AsRef<[usize]>,
        values: &[T],
        scope: &'s Scope,
    ) -> Result<Self> {
        Site::scope("from_slice_in", scope).copy_of(shape.as_ref(), values)
    }

    /// `value(i)` for each row-major position `i`, in order, in `scope`.
    #[track_caller]
    pub fn from_fn_in(
        shape: impl AsRef<[usize]>,
        value: impl FnMut(usize) -> T,
        scope: &'s Scope,
    ) -> Result<Self> {
        Site::scope("from_fn_in", scope).generate(shape.as_ref(), value)
    }

    /// Zeros of this array's shape, in its home and on its device.
    #[track_caller]
    pub fn zeros_like(&self) -> Result<Self> {
        self.new_zeros(self.shape())
    }

    /// Zeros of another shape, in this array's home and on its device.
    #[track_caller]
    pub fn new_zeros(&self, shape: impl AsRef<[usize]>) -> Result<Self> {
        Site::at("zeros", self.home, self.device()).full(shape.as_ref(), T::ZERO)
    }
}

impl<'s> Site<'s> {
    #[track_caller]
    pub(crate) fn heap(op: &'static str) -> Self {
        Self::at(op, Home::HEAP, Device::cpu())
    }

    #[inline]
    #[track_caller]
    pub(crate) fn scope(op: &'static str, scope: &'s Scope) -> Self {
        Self::at(op, Home::of(scope), Device::cpu())
    }

    pub(crate) fn full<T: Element>(&self, shape: &[usize], value: T) -> Result<Array<'s, T>> {
        self.compute(&Shape::new(self.op, shape)?, |out| {
            if self.device.is_cpu() {
                return Host.generate(|_| value, out);
            }
            dispatch!(self.device, copy(Input::Scalar(value), out))
        })
    }

    pub(crate) fn generate<T: Element>(
        &self,
        shape: &[usize],
        value: impl FnMut(usize) -> T,
    ) -> Result<Array<'s, T>> {
        self.compute(&Shape::new(self.op, shape)?, |out| {
            dispatch!(self.device, generate(value, out))
        })
    }

    fn copy_of<T: Element>(&self, shape: &[usize], values: &[T]) -> Result<Array<'s, T>> {
        let shape = Shape::new(self.op, shape)?;
        if shape.size() != values.len() {
            bail!(
                Shape,
                "{}: shape {shape:?} holds {} elements, but {} were given",
                self.op,
                shape.size(),
                values.len()
            );
        }
        self.compute(&shape, |out| dispatch!(self.device, write(values, out)))
    }
}
