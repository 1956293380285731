//! Constructors. Those ending in `_in` take a scope; the others use the CPU's heap.

use ndspace_arena::{Result, Scope, raw::Home};
use ndspace_ops::Element;

use crate::{
    Array, Device,
    backend::{Input, elementwise::CopyCall, logic::ClosureCall},
    context::OpContext,
    geometry::Shape,
    ops::flat,
    storage::ElementsMut,
};

impl<T: Element> Array<'static, T> {
    /// Zeros, on the heap.
    #[track_caller]
    pub fn zeros(shape: impl AsRef<[usize]>) -> Result<Self> {
        OpContext::heap("zeros").full(shape.as_ref(), T::ZERO)
    }

    /// Ones, on the heap.
    #[track_caller]
    pub fn ones(shape: impl AsRef<[usize]>) -> Result<Self> {
        OpContext::heap("ones").full(shape.as_ref(), T::ONE)
    }

    /// `value` everywhere, on the heap.
    #[doc(alias = "from_elem")]
    #[track_caller]
    pub fn full(shape: impl AsRef<[usize]>, value: T) -> Result<Self> {
        OpContext::heap("full").full(shape.as_ref(), value)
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
        OpContext::heap("from_slice").copy_of(shape.as_ref(), values)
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
        OpContext::heap("from_fn").generate(shape.as_ref(), value)
    }
}

impl<'s, T: Element> Array<'s, T> {
    /// Zeros, in `scope`.
    #[track_caller]
    pub fn zeros_in(shape: impl AsRef<[usize]>, scope: &'s Scope) -> Result<Self> {
        OpContext::scope("zeros_in", scope).full(shape.as_ref(), T::ZERO)
    }

    /// Ones, in `scope`.
    #[track_caller]
    pub fn ones_in(shape: impl AsRef<[usize]>, scope: &'s Scope) -> Result<Self> {
        OpContext::scope("ones_in", scope).full(shape.as_ref(), T::ONE)
    }

    /// `value` everywhere, in `scope`.
    #[track_caller]
    pub fn full_in(shape: impl AsRef<[usize]>, value: T, scope: &'s Scope) -> Result<Self> {
        OpContext::scope("full_in", scope).full(shape.as_ref(), value)
    }

    /// A copy of `values`, taken in row-major order, in `scope`.
    #[track_caller]
    pub fn from_slice_in(
        shape: impl AsRef<[usize]>,
        values: &[T],
        scope: &'s Scope,
    ) -> Result<Self> {
        OpContext::scope("from_slice_in", scope).copy_of(shape.as_ref(), values)
    }

    /// `value(i)` for each row-major position `i`, in order, in `scope`.
    #[track_caller]
    pub fn from_fn_in(
        shape: impl AsRef<[usize]>,
        value: impl FnMut(usize) -> T,
        scope: &'s Scope,
    ) -> Result<Self> {
        OpContext::scope("from_fn_in", scope).generate(shape.as_ref(), value)
    }

    /// Zeros of this array's shape, in its home and on its device.
    #[track_caller]
    pub fn zeros_like(&self) -> Result<Self> {
        self.new_zeros(self.shape())
    }

    /// Zeros of another shape, in this array's home and on its device.
    #[track_caller]
    pub fn new_zeros(&self, shape: impl AsRef<[usize]>) -> Result<Self> {
        OpContext::at("zeros", self.home, self.device()).full(shape.as_ref(), T::ZERO)
    }
}

impl<'s> OpContext<'s> {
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
        let shape = Shape::new(self.op, shape)?;
        if let Some(small) = flat::full(self, &shape, value) {
            return small;
        }
        self.compute(&shape, |out| {
            let from = Input::number(&value);
            self.run(CopyCall { from, out })
        })
    }

    /// Calls `value` on the host, once per position and in order.
    pub(crate) fn generate<T: Element>(
        &self,
        shape: &[usize],
        mut value: impl FnMut(usize) -> T,
    ) -> Result<Array<'s, T>> {
        self.compute(&Shape::new(self.op, shape)?, |out| {
            if !self.device.is_cpu() {
                return self.upload_in_parts(&mut value, out.buffer);
            }
            self.run(ClosureCall {
                inputs: &[],
                kernel: &mut |_, all| all.write_each(&mut value),
                out,
            })
        })
    }

    /// `value` is the user's code, so it runs between calls, under none of the GPU's locks.
    #[inline(never)]
    fn upload_in_parts<T: Element>(
        &self,
        value: &mut dyn FnMut(usize) -> T,
        mut to: ElementsMut<'_>,
    ) -> Result<()> {
        const PART: usize = 4096;
        let (count, mut part) = (to.len(), [T::ZERO; PART]);
        for done in (0..count).step_by(PART) {
            let part = &mut part[..PART.min(count - done)];
            for (i, slot) in part.iter_mut().enumerate() {
                *slot = value(done + i);
            }
            self.upload(part, to.part(done..done + part.len()))?;
        }
        Ok(())
    }

    fn copy_of<T: Element>(&self, shape: &[usize], values: &[T]) -> Result<Array<'s, T>> {
        let shape = Shape::holding(self.op, shape, values.len())?;
        self.compute(&shape, |out| self.upload(values, out.buffer))
    }
}
